"""The artifacts folder: immutable bundles under `versions/`, and a pointer to the one that serves."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from whyrec.bundle import Bundle
from whyrec.errors import BundleError

POINTER = "CURRENT"


def new_version() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def version_folder(artifacts: Path, version: str) -> Path:
    return artifacts / "versions" / version


def current_version(artifacts: Path) -> str:
    try:
        return (artifacts / POINTER).read_text("utf-8", "replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        raise BundleError(
            f"There is no trained model in {artifacts}. Run: whyrec train DATA --out {artifacts}"
        ) from None


def open_current(artifacts: Path) -> Bundle:
    return Bundle(version_folder(artifacts, current_version(artifacts)))


@contextmanager
def staged(artifacts: Path, version: str) -> Iterator[Path]:
    """A folder to write a bundle into. It becomes a version only if the block ends normally."""
    folder = version_folder(artifacts, f".{version}.partial")
    folder.mkdir(parents=True)
    try:
        yield folder
        for path in [*folder.iterdir(), folder]:
            _flush(path)
        folder.rename(version_folder(artifacts, version))
        _flush(folder.parent)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def switch_to(artifacts: Path, version: str) -> None:
    """Point the artifacts folder at a version, atomically."""
    draft = artifacts / f".{POINTER}.{secrets.token_hex(4)}"
    draft.write_text(f"{version}\n", "utf-8")
    _flush(draft)
    draft.replace(artifacts / POINTER)
    _flush(artifacts)


def publish(artifacts: Path, version: str, *, force: bool = False) -> None:
    """Make a newly trained version the one that serves."""
    switch_to(artifacts, version)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
