import pytest

from tests.support.bundles import plain_model
from tests.support.graphs import artifacts_with_paths

MARKUP = '<img src="x" onerror="document.title=1"><b>Bold</b> [red] \x1b[2J'
TITLES = {
    "alien": "Alien (1979)",
    "runner": "Blade Runner (1982)",
    "a/b?#": MARKUP,
    "amelie": "Amélie (2001)",
    "deli": "Delicatessen (1991)",
    "lone": "Unconnected" + "x" * 120,
}


@pytest.fixture(scope="session")
def film_titles():
    return TITLES


@pytest.fixture(scope="session")
def make_films():
    """Writes a model of two tastes: the first three films, and the next two."""

    def make(folder):
        keys = [[1, 0], [1, 0.1], [0.8, 0], [0, 1], [0.1, 1], [0.2, 0.2]]
        facts = [(item, "directed_by", "Ridley Scott") for item in ("alien", "runner")]
        facts += [(item, "directed_by", "Jean-Pierre Jeunet") for item in ("amelie", "deli")]
        facts += [(item, "<i>tag</i>", MARKUP) for item in ("alien", "a/b?#")]
        feedback = [(f"fan{n}", item, "like") for n in range(3) for item in ("alien", "runner")]
        feedback += [("ann/1", "alien", "like"), ("bo", "amelie", "like")]
        return artifacts_with_paths(
            folder, TITLES, feedback, facts, titles=TITLES, model=plain_model(keys)
        )

    return make
