"""The artifacts folder: immutable bundles under `versions/`, and a pointer to the one in use."""

import os
import re
import secrets
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from whyrec.errors import BundleError, TrainingError
from whyrec.storage.manifest import Manifest, read_manifest, verify_files

if TYPE_CHECKING:
    from whyrec.storage.bundle import Bundle

POINTER = "CURRENT"
MIN_DATA_SHARE = 0.5
"""A model trained on less of the current one's interactions than this fails the sanity gate."""
MIN_SHARE_OF_POPULAR = 0.95
"""Where popularity is all there is to learn, chance puts a sound model a little below it."""
STALE_SECONDS = 6 * 3600
"""A partial folder that is untouched for this long belongs to no running job."""
_VERSION_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


class Listed(NamedTuple):
    version: str
    is_current: bool
    manifest: Manifest | None
    """None when it cannot be read."""


def new_version() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def version_folder(artifacts: Path, version: str) -> Path:
    return artifacts / "versions" / version


def current_version(artifacts: Path) -> str:
    if (version := _pointed_at(artifacts)) is None:
        listed = list_versions(artifacts)
        raise BundleError(
            f"No model in {artifacts} is in use. Run: {_use_command(artifacts, listed[-1].version)}"
        )
    return version


def open_current(artifacts: Path) -> "Bundle":
    from whyrec.storage.bundle import Bundle  # With it NumPy, which managing versions does without.

    folder = version_folder(artifacts, current_version(artifacts))
    return Bundle(folder)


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
    """Make a newly trained version the one that serves, unless it fails the sanity gate.

    The gate protects a model that is serving, so the first version always passes.
    """
    manifest = read_manifest(version_folder(artifacts, version))
    current = _pointed_at(artifacts)
    previous = None if current is None else _readable_manifest(version_folder(artifacts, current))
    if current and not force and (doubts := _doubts(manifest, previous)):
        raise TrainingError(
            f"The new model {version} was saved but not switched to: {', and '.join(doubts)}. "
            f"Check the data. To serve it anyway, run: {_use_command(artifacts, version)}"
        )
    switch_to(artifacts, version)


def list_versions(artifacts: Path) -> list[Listed]:
    """Oldest first. A folder with no version is an error."""
    current = _pointed_at(artifacts)
    listed = [
        Listed(folder.name, folder.name == current, _readable_manifest(folder))
        for folder in artifacts.glob("versions/[!.]*/")
    ]
    if not listed:
        raise BundleError(
            f"There is no trained model in {artifacts}. "
            f"Run: whyrec train DATA --out {shlex.quote(str(artifacts))}"
        )
    # Names sort by time only to the second.
    return sorted(
        listed, key=lambda one: (one.version[:15], str(one.manifest and one.manifest.created))
    )


def use(artifacts: Path, version: str) -> None:
    """Switch to an earlier or a refused version, once its files are verified."""
    known = [listed.version for listed in list_versions(artifacts)]
    if version not in known:
        raise BundleError(
            f"There is no version {version!r} in {artifacts}. The latest: {', '.join(known[-5:])}."
        )
    folder = version_folder(artifacts, version)
    verify_files(folder, read_manifest(folder))
    switch_to(artifacts, version)


def prune(artifacts: Path, keep: int) -> list[str]:
    """Remove all but the current version and the `keep` newest others, and killed runs' remains."""
    now = time.time()
    removed = [
        folder
        for folder in artifacts.glob("versions/.*.partial/")
        if all(now - path.stat().st_mtime > STALE_SECONDS for path in [folder, *folder.iterdir()])
    ]
    for folder in removed:
        shutil.rmtree(folder)
    names = [folder.name for folder in removed]
    others = [listed.version for listed in list_versions(artifacts) if not listed.is_current]
    for version in others[: max(len(others) - keep, 0)]:
        # Only whyrec's own folders go, and the pointer may have moved since they were listed.
        if _VERSION_NAME.fullmatch(version) and version != _pointed_at(artifacts):
            leaving = version_folder(artifacts, f".{version}.partial")
            shutil.rmtree(version_folder(artifacts, version).rename(leaving))
            names.append(version)
    return names


def _doubts(manifest: Manifest, previous: Manifest | None) -> list[str]:
    doubts = []
    ours, popular = (manifest.metrics.get(name, {}) for name in ("valid", "valid_popularity"))
    if ours.get("ndcg@20", 0) < MIN_SHARE_OF_POPULAR * popular.get("ndcg@20", 0):
        doubts.append(
            f"its NDCG@20 on validation, {ours.get('ndcg@20', 0):.4f}, is below that of "
            f"the popular list, {popular['ndcg@20']:.4f}"
        )
    n_now = manifest.counts.get("interactions", 0)
    n_before = 0 if previous is None else previous.counts.get("interactions", 0)
    if n_now < MIN_DATA_SHARE * n_before:
        doubts.append(
            f"it was trained on {n_now:,} interactions, against the current model's {n_before:,}"
        )
    return doubts


def _use_command(artifacts: Path, version: str) -> str:
    return shlex.join(["whyrec", "versions", "use", version, "--artifacts", str(artifacts)])


def _pointed_at(artifacts: Path) -> str | None:
    try:
        return (artifacts / POINTER).read_text("utf-8", "replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return None


def _readable_manifest(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder)
    except BundleError:
        return None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
