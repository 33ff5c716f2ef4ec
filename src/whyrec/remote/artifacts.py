"""Keeps a local artifacts folder and its original in an object store in step.

An object store has no rename and no lock, so order takes their place. A version exists once its
manifest does, which is uploaded last and removed first. The pointer moves only after the version
and the live archive are there. Each state of the archive has the next number in its name and is
never overwritten, so that two runs cannot drop each other's feedback.
"""

import hashlib
import os
import re
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from whyrec.errors import BundleError
from whyrec.remote.bucket import Bucket, TransferError
from whyrec.storage import versions
from whyrec.storage.copies import COPY_MARK
from whyrec.storage.manifest import MANIFEST, read_manifest, verify_files

RETRY_SECONDS = 60
"""How long a replica waits before it downloads a damaged version again."""
_ARCHIVE_NAME = re.compile(r"archive(?:-(\d+))?\.sqlite")
_VERSION_NAME = re.compile(r"\w[\w.-]*")


class RemoteArtifacts:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket, self._local = bucket, bucket.local
        self._archive = self._local / "live" / "archive.sqlite"
        self._checkpoints = self._local / "checkpoints"
        self._archive_number = -1
        self._uploaded: set[bytes] = set()
        """The digests of the archives that this run has tried to upload."""
        self._pointer: str | None = None
        self._pulled: dict[Path, str] = {}
        """The local folders of the versions that came from the URL."""
        self._pushed: dict[Path, int] = {}
        """Each file's time of change when it last equalled the original."""
        self._archive_seen: int | None = None
        self._damaged: tuple[str, float, BundleError] | None = None

    def follow(self) -> None:
        """Copy the archive and the current version, if new, and only then switch to it."""
        version = self._read_pointer()
        self._pull_archive(is_read_only=True)
        if version is None and self._pointer is None:
            self._pull_manifests()  # So that the error of whoever opens it can name a version.
        if version is None or version == self._pointer:
            return
        if self._damaged and version == self._damaged[0] and time.monotonic() < self._damaged[1]:
            raise self._damaged[2].with_traceback(None)
        try:
            self._pull_version(version)
        except BundleError as error:
            self._damaged = version, time.monotonic() + RETRY_SECONDS, error
            raise
        versions.switch_to(self._local, version)
        # Workers are still serving the version before.
        for folder in self._local.glob("versions/*/"):
            if folder.name not in (version, self._pointer):
                shutil.rmtree(folder)
        self._pointer = version

    def pull_listing(self, whole_version: str | None = None) -> None:
        self._pull_pointer()
        self._pull_manifests()
        if whole_version and versions.version_folder(self._local, whole_version) in self._pulled:
            self._pull_version(whole_version)

    def pull_training_state(self) -> None:
        if (version := self._pull_pointer()) and self._pull_manifest(version):
            for path in self._bucket.listing(versions.version_folder(self._local, version)):
                if versions.is_history_file(path.name):  # For the promotion check.
                    self._bucket.get(path)
        self._pull_archive(is_read_only=False)
        for path in self._bucket.listing(self._checkpoints):
            self._bucket.get(path)
            self._pushed[path] = path.stat().st_mtime_ns

    def push_progress(self) -> None:
        """The checkpoints, and the archive once it is at rest: replicas need it before a trim."""
        seen, self._archive_seen = self._archive_seen, _changed_at(self._archive)
        if seen == self._archive_seen:
            self._push_archive()
        self._push_checkpoints()

    def push_run(self) -> None:
        self._push_archive()
        self.push_versions()
        self._push_checkpoints()
        self._bucket.remove(
            path for path in self._pushed if path.parent == self._checkpoints and not path.exists()
        )

    def push_versions(self) -> None:
        """Repeat at the URL what was added, switched and removed here."""
        for folder in self._local.glob("versions/[!.]*/"):
            if folder not in self._pulled:
                for path in sorted(folder.iterdir(), key=lambda path: path.name == MANIFEST):
                    self._bucket.put(path)
        pointer = self._local / versions.POINTER
        if _changed_at(pointer) != self._pushed.get(pointer):
            self._bucket.put(pointer)
        for copy, version in self._pulled.items():
            if not copy.exists() and version != self._read_pointer():
                files = self._bucket.listing(versions.version_folder(self._local, version))
                self._bucket.remove(sorted(files, key=lambda path: path.name != MANIFEST))

    def _read_pointer(self) -> str | None:
        pointer = self._local / versions.POINTER
        if (content := self._bucket.read(pointer)) is None:
            return None
        return content.decode(errors="replace").strip()

    def _pull_pointer(self) -> str | None:
        if (version := self._read_pointer()) is None or not _VERSION_NAME.fullmatch(version):
            return None
        self._local.mkdir(exist_ok=True)
        versions.switch_to(self._local, version)
        pointer = self._local / versions.POINTER
        os.utime(pointer, (0, 0))  # Any later switch shows, even one to the same version.
        self._pushed[pointer] = 0
        return version

    def _pull_manifests(self) -> None:
        """An unfinished upload becomes what an unfinished run leaves, for `prune` to judge."""
        for folder in self._bucket.listing(self._local / "versions", "directory"):
            if not self._pull_manifest(folder.name) and (files := self._bucket.listing(folder)):
                partial = folder.with_name(f".{folder.name}.partial")
                partial.mkdir(parents=True, exist_ok=True)
                os.utime(partial, (0, max(map(self._bucket.modified, files))))
                self._pulled[partial] = folder.name

    def _pull_manifest(self, version: str) -> bool:
        folder = versions.version_folder(self._local, version)
        if (content := self._bucket.read(folder / MANIFEST)) is not None:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / MANIFEST).write_bytes(content)
            self._pulled[folder] = version
        return content is not None

    def _pull_version(self, version: str) -> None:
        if not _VERSION_NAME.fullmatch(version):
            raise BundleError(
                f"{self._local / versions.POINTER} names no version. Run: whyrec versions use"
            )
        folder = versions.version_folder(self._local, version)
        with suppress(BundleError):
            return verify_files(folder, read_manifest(folder))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(folder.with_name(f".{version}.partial"), ignore_errors=True)
        with versions.staged(self._local, version) as draft:
            for path in self._bucket.listing(folder):
                self._bucket.get(path, draft / path.name)
            try:
                verify_files(draft, read_manifest(draft))
            except BundleError as error:
                raise BundleError(str(error).replace(str(draft), str(folder))) from None

    def _archives(self) -> dict[int, Path]:
        """By number. The archive of a folder that was copied to the URL has none, and is first."""
        paths = self._bucket.listing(self._archive.parent)
        matches = {path: _ARCHIVE_NAME.fullmatch(path.name) for path in paths}
        return {int(match[1] or 0): path for path, match in matches.items() if match}

    def _pull_archive(self, *, is_read_only: bool) -> None:
        if is_read_only:  # Erasing from a copy erases nothing, and must not be reported as done.
            self._archive.parent.mkdir(parents=True, exist_ok=True)
            self._archive.with_name(COPY_MARK).touch()
        archives = self._archives()
        if (number := max(archives, default=-1)) <= self._archive_number:
            return
        download = self._archive.with_name("download")
        self._bucket.get(archives[number], download)
        # Workers hold the file open, so it is rewritten under SQLite's lock and not replaced.
        _copy_database(download, self._archive)
        download.unlink()
        self._archive_number = number
        self._pushed[self._archive] = self._archive.stat().st_mtime_ns

    def _push_archive(self) -> None:
        changed_at = _changed_at(self._archive)
        if changed_at is None or changed_at == self._pushed.get(self._archive):
            return
        if self._newest_archive_is_ours():
            number = max(self._archive_number, 0) + 1
            upload = self._archive.with_name(f"archive-{number:06}.sqlite")
            _copy_database(self._archive, upload)
            self._uploaded.add(_digest(upload))
            try:
                self._bucket.put(upload, mode="create")
            except FileExistsError:
                pass  # A rival's, or ours if the reply was lost and the request was sent again.
            else:
                self._archive_number = number
            finally:
                upload.unlink()
        if not self._newest_archive_is_ours():
            raise TransferError(
                f"Another run has changed the live archive in {self._local} since this one began, "
                "so this model was not published. No feedback was lost. Train again."
            )
        self._pushed[self._archive] = changed_at
        # The earlier ones may hold the events of users who have since been deleted.
        archives = self._archives().items()
        self._bucket.remove(path for earlier, path in archives if earlier < self._archive_number)

    def _newest_archive_is_ours(self) -> bool:
        """Whether it is the one this run began with, or one that it sent, confirmed or not."""
        archives = self._archives()
        if (newest := max(archives, default=-1)) > self._archive_number and self._uploaded:
            download = self._archive.with_name("download")
            self._bucket.get(archives[newest], download)
            if _digest(download) in self._uploaded:
                self._archive_number = newest
            download.unlink()
        return newest == self._archive_number

    def _push_checkpoints(self) -> None:
        for path in self._checkpoints.glob("*"):
            changed_at = None if path.suffix == ".partial" else _changed_at(path)
            if changed_at and changed_at != self._pushed.get(path):
                # A link keeps one state of a file that training may replace during the upload.
                held = self._local / ".checkpoint"
                held.unlink(missing_ok=True)
                held.hardlink_to(path)
                self._bucket.put(path, held)
                self._pushed[path] = changed_at


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _changed_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def _copy_database(source: Path, target: Path) -> None:
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise TransferError(f"The live archive in {source.parent} is unusable: {error}.") from None
