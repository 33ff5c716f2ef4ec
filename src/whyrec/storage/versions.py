"""The artifacts folder: immutable bundles under `versions/`, and a pointer to the one in use."""

import errno
import os
import re
import secrets
import shlex
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from pydantic import BaseModel

from whyrec.errors import BundleError
from whyrec.storage.manifest import Manifest, read_manifest, verify_files

if TYPE_CHECKING:
    from whyrec.storage.bundle import Bundle

POINTER = "CURRENT"
STALE_SECONDS = 6 * 3600
"""A partial folder that is untouched for this long belongs to no running job."""
_FULL_BYTES = 2**20
"""A disk with less free space than this counts as full."""
_VERSION_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")

Status = Literal["accepted", "refused", "unreadable"]


class Promotion(BaseModel):
    """What the promotion check found for a version. It is stored as the manifest's `promotion`."""

    serving: str | None = None
    """The version that was serving when this one was trained."""
    objections: list[str] = []
    """Why this one should not replace it, as sentences. Empty if the check passed."""
    forced: bool = False

    @property
    def is_refused(self) -> bool:
        return bool(self.objections) and not self.forced


class Listed(NamedTuple):
    """One version of an artifacts folder."""

    version: str
    is_current: bool
    manifest: Manifest | None
    """None when it cannot be read."""
    status: Status
    """`refused` if the promotion check refused it, and nobody is known to have served it since."""


def new_version() -> str:
    """Return a name for a new version: the time in UTC, and a random suffix."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def version_folder(artifacts: Path, version: str) -> Path:
    """Return the folder that holds a version's bundle."""
    return artifacts / "versions" / version


def is_history_file(name: str) -> bool:
    """Say whether a bundle's file is one that the next training compares its data with."""
    named = "users.json", "items.json", "outdated.json", "item_values.parquet"
    return name in named or name.startswith("histories.")


def pointed_at(artifacts: Path) -> str | None:
    """Return the version that the pointer names, or None if there is no pointer."""
    try:
        return (artifacts / POINTER).read_text("utf-8", "replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return None


def current_version(artifacts: Path) -> str:
    """Return the version that serves. If none does, raise a BundleError that says what to run."""
    if (version := pointed_at(artifacts)) is None:
        newest = list_versions(artifacts)[-1].version
        raise BundleError(
            f"No model in {artifacts} is in use. Run: {use_command(artifacts, newest)}"
        )
    return version


def open_current(artifacts: Path) -> "Bundle":
    """Verify the version that serves, and return its bundle."""
    from whyrec.storage.bundle import (
        Bundle,
    )  # It imports NumPy, which would slow `whyrec versions`.

    folder = version_folder(artifacts, current_version(artifacts))
    return Bundle(folder)


@contextmanager
def staged(artifacts: Path, version: str) -> Iterator[Path]:
    """Yield a folder to write a bundle into. It becomes a version only if the block ends normally.

    Otherwise it is removed. If the disk filled up, the error is an OSError that says so.
    """
    folder = version_folder(artifacts, f".{version}.partial")
    try:
        folder.mkdir(parents=True)
        yield folder
        for path in [*folder.iterdir(), folder]:
            _flush(path)
        folder.rename(version_folder(artifacts, version))
        _flush(folder.parent)
    except Exception as error:
        if not _is_out_of_space(error, artifacts):
            raise
        raise OSError(
            f"The disk that holds {artifacts} is full, or its quota is used up, so version "
            f"{version} was not saved. Earlier versions and all feedback are unchanged. Make room, "
            "for example with `whyrec versions prune`, and run the command again."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def switch_to(artifacts: Path, version: str) -> None:
    """Point the artifacts folder at a version, atomically."""
    draft = artifacts / f".{POINTER}.{secrets.token_hex(4)}"
    try:
        draft.write_text(f"{version}\n", "utf-8")
        _flush(draft)
        draft.replace(artifacts / POINTER)
    finally:
        draft.unlink(missing_ok=True)
    _flush(artifacts)


def list_versions(artifacts: Path) -> list[Listed]:
    """Return the versions, oldest first. A folder with no version raises a BundleError."""
    current = pointed_at(artifacts)
    manifests = {path.name: _readable_manifest(path) for path in artifacts.glob("versions/[!.]*/")}
    if not manifests:
        raise BundleError(
            f"There is no trained model in {artifacts}. "
            f"Run: whyrec train DATA --out {shlex.quote(str(artifacts))}"
        )
    checks = {name: Promotion(**one.promotion) for name, one in manifests.items() if one}
    served = {current, *(check.serving for check in checks.values())}

    def status(version: str) -> Status:
        if version not in checks:
            return "unreadable"
        return "refused" if checks[version].is_refused and version not in served else "accepted"

    listed = [Listed(name, name == current, one, status(name)) for name, one in manifests.items()]
    # Names sort by time only to the second.
    return sorted(
        listed, key=lambda one: (one.version[:15], str(one.manifest and one.manifest.created))
    )


def use(artifacts: Path, version: str) -> None:
    """Verify the files of any version, refused or not, and then switch to it."""
    known = [listed.version for listed in list_versions(artifacts)]
    if version not in known:
        raise BundleError(
            f"There is no version {version!r} in {artifacts}. The latest: {', '.join(known[-5:])}."
        )
    _verify(artifacts, version)
    switch_to(artifacts, version)


def use_command(artifacts: Path | str, version: str) -> str:
    """Return the shell command that switches to a version."""
    return shlex.join(["whyrec", "versions", "use", version, "--artifacts", str(artifacts)])


def prune(artifacts: Path, keep: int, erase: Collection[str] = ()) -> list[str]:
    """Remove old versions and what killed runs left behind, and return the removed names.

    The current version stays, and so do `keep` others: the newest accepted ones first, then
    refused ones, and never one in `erase`. If the current version is damaged, services are still
    running on an earlier one, so this raises a BundleError and removes no version.
    """
    removed = _remove_abandoned_partials(artifacts)
    others = [listed for listed in list_versions(artifacts) if not listed.is_current]
    if (current := pointed_at(artifacts)) is None:
        keep = max(keep, 1)
    else:
        try:
            _verify(artifacts, current)
        except BundleError as error:
            raise BundleError(
                f"No version was removed, because the current one cannot be served. {error}"
            ) from None
    # Folders with other names are the user's own.
    others = [listed for listed in reversed(others) if _VERSION_NAME.fullmatch(listed.version)]
    others.sort(key=lambda listed: ("accepted", "refused", "unreadable").index(listed.status))
    kept = [listed.version for listed in others if listed.version not in erase][:keep]
    for listed in reversed(others):
        # The pointer may have moved since the listing.
        if listed.version not in (*kept, pointed_at(artifacts)):
            leaving = version_folder(artifacts, f".{listed.version}.partial")
            shutil.rmtree(version_folder(artifacts, listed.version).rename(leaving))
            removed.append(listed.version)
    return removed


def _remove_abandoned_partials(artifacts: Path) -> list[str]:
    """Remove the partial folders that are stale, or that a whole later run has overtaken.

    The second kind may hold a user who has since been deleted, so it does not wait to be stale.
    """
    current = _readable_manifest(version_folder(artifacts, pointed_at(artifacts) or ""))

    def is_abandoned(folder: Path) -> bool:
        touched = max(path.stat().st_mtime for path in [folder, *folder.iterdir()])
        if current and folder.name[1:16] <= current.version[:15]:
            return touched < max(current.created.timestamp(), time.time() - STALE_SECONDS)
        return touched < time.time() - STALE_SECONDS

    stale = [folder for folder in artifacts.glob("versions/.*.partial/") if is_abandoned(folder)]
    for folder in stale:
        shutil.rmtree(folder)
    return [folder.name for folder in stale]


def _verify(artifacts: Path, version: str) -> None:
    folder = version_folder(artifacts, version)
    manifest = read_manifest(folder)
    if manifest.version != version:
        raise BundleError(f"{folder} holds version {manifest.version}. Give it that name.")
    verify_files(folder, manifest)


def _is_out_of_space(error: Exception, folder: Path) -> bool:
    """NumPy reports a short write with no error number, and the index builder only by exiting."""
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return type(error) is OSError or shutil.disk_usage(folder).free < _FULL_BYTES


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
