import json

import pytest
from typer.testing import CliRunner

from whyrec.cli import build_cli
from whyrec.errors import UnknownItemError


@pytest.fixture
def explain(tmp_path, make_films):
    make_films(tmp_path)

    def run(*arguments, **env):
        arguments = ["explain", *arguments, "--artifacts", str(tmp_path)]
        env = {"COLUMNS": "200", "WHYREC_REDIS_URL": None, **env}
        return CliRunner().invoke(build_cli(), arguments, env=env, catch_exceptions=False)

    return run


def test_paths_print_as_a_tree(explain):
    lines = [line.rstrip() for line in explain("ann/1", "runner").stdout.splitlines()]

    assert lines[0] == "Blade Runner (1982) for user ann/1: score 1.250"
    assert lines[5:8] == [
        "│   └── -like-> Alien (1979)  attention 1",
        "│       └── -directed_by-> Ridley Scott  attention 0.5",
        "│           └── <-directed_by- Blade Runner (1982)  attention 0.5",
    ]
    assert "├── +1.250  Alien (1979) [like]" in lines
    assert "└── +0.250  directed_by: Ridley Scott" in lines
    assert any("<-like- 3 people" in line for line in lines)


def test_json_with_templates_from_the_environment(explain, tmp_path):
    templates = tmp_path / "templates.toml"
    templates.write_text('[sentences]\nlike = "Because of {item}"')

    result = explain("ann/1", "runner", "--json", "--paths", "1", WHYREC_TEMPLATES=str(templates))

    [path] = json.loads(result.stdout)["paths"]
    assert path["text"] == "Because of Alien (1979), also directed by Ridley Scott."


def test_a_title_cannot_drive_the_terminal(explain):
    output = explain("ann/1", "a/b?#").stdout

    assert "\x1b" not in output
    assert r"<b>Bold</b> [red] \x1b[2J" in output


def test_unknown_ids(explain):
    stranger = explain("nobody", "runner")
    assert "no history" in stranger.stderr
    assert "no path" in stranger.stdout
    with pytest.raises(UnknownItemError, match="nothing"):
        explain("ann/1", "nothing")
