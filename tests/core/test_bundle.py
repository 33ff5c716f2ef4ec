import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.support.catalogues import clustered_bundle, indexed
from whyrec.cli import build_cli
from whyrec.errors import BundleError
from whyrec.storage.bundle import Bundle
from whyrec.vocabulary import Vocabulary


@pytest.mark.parametrize(
    "command", [["recommend", "u1", "--explain", "--filter", "size:1..9"], ["explain", "u1", "i5"]]
)
def test_a_command_for_one_answer_refuses_any_damaged_file_that_it_opens(tmp_path, command):
    bundle, cli = indexed(clustered_bundle(tmp_path, 60, 5)), build_cli()
    command = [*command, "--json", "--artifacts", str(tmp_path)]
    sound, unread = CliRunner().invoke(cli, command).stdout, set()
    for name in bundle.manifest.checksums:
        path = bundle.folder / name
        content = path.read_bytes()
        path.write_bytes(b"Opening this as an array fails.")
        result = CliRunner().invoke(cli, command)
        if result.exception is None:
            assert result.stdout == sound
            unread.add(name)
        else:
            assert isinstance(result.exception, BundleError)
            assert f"{name}: its checksum" in str(result.exception)
        with pytest.raises(BundleError, match=name):
            Bundle(bundle.folder)
        path.write_bytes(content)
    assert "fact_regression.coefficients.npy" in unread
    assert not unread & {"vectors.keys.npy", "histories.items.npy", "items.json", "graph.tails.npy"}


def test_scanning_finds_the_rows_that_the_index_does():
    vocabulary = Vocabulary(["b", "", "a"], n_scans=4)
    for _ in ("scanning", "indexed"):
        assert list(map(vocabulary.index, ["a", "b", "", "c"])) == [2, 0, 1, None]


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (["versions"], {"numpy"}),
        (["explain", "u1", "i5", "--json"], {"faiss", "rich.console"}),
    ],
)
def test_a_command_imports_only_what_it_uses(tmp_path, command, unused):
    clustered_bundle(tmp_path / "artifacts", 60, 5)
    python = [sys.executable, "-X", "importtime", "-m", "whyrec", *command]
    log = subprocess.run(python, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & unused
