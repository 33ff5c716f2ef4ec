"""One URL in an object store, paired with the local path that holds its copy."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from whyrec.errors import SettingsError, WhyrecError


class TransferError(WhyrecError):
    """The object store did not answer, or refused."""


def without_secrets(url: str) -> str:
    """The URL without its user, password and query, so that it can be shown and stored."""
    scheme, _, rest = url.partition("://")
    if scheme in ("s3", "gs", "file") and ":" not in rest.partition("/")[0]:
        return url  # Here `@` and `?` are parts of a file's name or of a pattern.
    rest = re.sub(r"(?s)\?\w+=.*", "", rest) if re.match(r"[^@]*\?password=", rest) else rest
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


def open_file_system(url: str) -> tuple[Any, str]:
    """The fsspec file system that a URL names, and the URL's path within it."""
    shown = without_secrets(url).rstrip("/")
    try:
        import fsspec

        files, root = fsspec.url_to_fs(url, use_listings_cache=False)
    except ImportError as error:
        fix = "In the whyrec checkout, run: pip install '.[s3]'"
        raise SettingsError(
            f"{shown} needs the s3 extra. {fix}"
            if url.startswith("s3") or error.name == "fsspec"
            else f"{shown} cannot be opened: {error}"
        ) from None
    except Exception as error:
        raise SettingsError(f"{shown} cannot be opened: {error}") from None
    return files, root


class Bucket:
    """Methods take a path under `local`, and act on the object at the same place under the URL."""

    def __init__(self, url: str, scratch: Path) -> None:
        self.url = without_secrets(url).rstrip("/")
        self._files, root = open_file_system(url)
        self._root = root.rstrip("/")
        # Readers and writers tell a file's format by its name.
        self.local = scratch / (PurePosixPath(self._root).name.lstrip(".") or "root")

    def reworded(self, message: str) -> str:
        """A message about the local copy, as one about the URL."""
        return message.replace(str(self.local), self.url)

    def listing(self, folder: Path, kind: str = "file") -> list[Path]:
        """What lies directly in a folder, of the kind `file` or `directory`."""
        found = []
        with self._failing(folder, "list"), suppress(FileNotFoundError):
            found = self._files.ls(self._key(folder), detail=True)
        keys = {entry["name"].rstrip("/") for entry in found if entry["type"] == kind}
        names = {key.rpartition("/")[2] for key in keys - {self._key(folder)}}
        return [folder / name for name in sorted(names - {"", ".", ".."})]

    def read(self, path: Path) -> bytes | None:
        with self._failing(path, "read"), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(self._key(path)))
        return None

    def modified(self, path: Path) -> float:
        with self._failing(path, "read"):
            return float(self._files.modified(self._key(path)).timestamp())

    def get(self, path: Path, target: Path | None = None) -> None:
        target = target or path
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._failing(path, "read"):
            self._files.get_file(self._key(path), str(target))

    def put(self, path: Path, source: Path | None = None, *, mode: str = "overwrite") -> None:
        """With the mode `create`, raises FileExistsError if the object is there already."""
        with self._failing(path, "write"):
            if not self._files.async_impl:  # Object stores have no folders; SFTP and the like do.
                self._files.makedirs(self._key(path).rpartition("/")[0], exist_ok=True)
            try:
                self._files.put_file(str(source or path), self._key(path), mode=mode)
            except OSError as error:
                # s3fs recognises a failed condition only in the words of AWS itself.
                is_taken = mode == "create" and error.errno == errno.EINVAL
                if is_taken and self._files.exists(self._key(path)):
                    raise FileExistsError(path) from error
                raise

    def remove(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with self._failing(path, "remove"), suppress(FileNotFoundError):
                self._files.rm_file(self._key(path))

    def check_writable(self) -> None:
        """Fail now, and not after hours of training."""
        self.local.mkdir()
        probe = self.local / f".writable-{os.urandom(4).hex()}"
        probe.touch()
        try:
            self.put(probe)
        except TransferError as error:
            raise TransferError(str(error).replace(f"/{probe.name}", "", 1)) from None
        self.remove([probe])
        probe.unlink()

    def _key(self, path: Path) -> str:
        return "/".join([self._root, *path.relative_to(self.local).parts])

    @contextmanager
    def _failing(self, path: Path, verb: str) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise
        except Exception as error:  # Each of fsspec's back ends raises its own library's errors.
            cause = str(error).rstrip(".") or type(error).__name__
            raise TransferError(f"Cannot {verb} {self.reworded(str(path))}: {cause}.") from error
