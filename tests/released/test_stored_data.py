"""What a release stored must open whole in every later one.

Each archive here was written by the release that it is named for, and is never made again. It holds
an artifacts folder of simulated data, and in `answers.json` what that release's service answered.
The bundle has compressed indices and every optional part. Some events are in the live store and
some only in the archive; one user is deleted, and items are added, renamed and hidden.
"""

import json
import tarfile
from pathlib import Path

import pytest

from tests.support.cli import whyrec
from tests.support.shop import ok, running


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "artifacts", json.loads((tmp_path / "answers.json").read_bytes())


def within_rounding(answer):
    if isinstance(answer, dict):
        return {key: within_rounding(value) for key, value in answer.items()}
    if isinstance(answer, list):
        return list(map(within_rounding, answer))
    return pytest.approx(answer, abs=1e-4) if isinstance(answer, float) else answer


def comparable(answer):
    """What must not change: lists, scores and contributions, but not the wording of reasons.

    Before 0.3, the spectrum's share was part of SIGformer's, and `base` part of popularity's.
    """
    if isinstance(answer, list):
        return list(map(comparable, answer))
    if not isinstance(answer, dict):
        return answer
    added = ("facts", "rank", "excluded", "cutoff", "why_not")
    dropped = ("reason", "path", "paths", "note", *added) if "score" in answer else ()
    kept = {key: comparable(value) for key, value in answer.items() if key not in dropped}
    if "base" in (shares := kept.get("shares", {})):
        shares["sigformer"] += shares.pop("spectrum", 0)
        shares["popularity"] += shares.pop("base")
    return kept


def test_the_service_gives_the_answers_that_the_release_gave(stored):
    artifacts, exchanges = stored
    with running(artifacts) as http:
        for one in exchanges:
            answer = ok(http.request(one["method"], one["path"], json=one["body"]))
            assert comparable(answer) == within_rounding(comparable(one["answer"])), one["path"]


@pytest.mark.parametrize("user", ["u1", "u5", "new"])
def test_the_command_gives_the_lists_that_the_release_gave(stored, user):
    artifacts, exchanges = stored
    [before] = [one for one in exchanges if one["path"] == f"/recommend/{user}?k=5&explain=true"]
    result = whyrec("recommend", user, "-k", 5, "--explain", "--json", "--artifacts", artifacts)
    assert comparable(json.loads(result.stdout)) == within_rounding(comparable(before["answer"]))
