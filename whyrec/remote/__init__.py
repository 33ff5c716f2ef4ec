"""Lets a command take a URL, such as s3://bucket/prefix, where it takes a path.

Each context manager yields a local path. A path comes back as it is; a URL is copied to and from
a temporary folder. Declare the option as `str`, since `Path` drops one of a URL's slashes.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from whyrec.errors import SettingsError, WhyrecError

if TYPE_CHECKING:
    from whyrec.remote.bucket import Bucket

POLL_SECONDS = 2.0
_URL = re.compile(r"\w[\w+:]+://")


def is_url(location: str | Path) -> bool:
    return bool(_URL.match(str(location))) and not str(location).startswith("file://")


@contextmanager
def fetched(location: str | Path) -> Iterator[Path]:
    """An input file, or the files that lie directly in an input folder."""
    # Under torchrun, only rank 0 reads the data and writes the model.
    if not is_url(location) or _is_follower():
        yield _path(location)
        return
    with _bucket(location) as bucket:
        bucket.fetch_input()
        yield bucket.local


@contextmanager
def delivered(location: str | Path) -> Iterator[Path]:
    """An output file, uploaded if the block ends normally."""
    if not is_url(location):
        yield _path(location)
        return
    with _bucket(location) as bucket:
        yield bucket.local
        bucket.put(bucket.local)


@contextmanager
def for_reading(artifacts: str | Path) -> Iterator[Path]:
    """The current version and the live archive."""
    if not is_url(artifacts):
        yield _path(artifacts)
        return
    from whyrec.remote.artifacts import RemoteArtifacts

    with _bucket(artifacts) as bucket:
        RemoteArtifacts(bucket).follow()
        yield bucket.local


@contextmanager
def for_managing(artifacts: str | Path, version: str | None = None) -> Iterator[Path]:
    """Every manifest, and one whole version. A switch or a removal is then made at the URL too."""
    if not is_url(artifacts):
        yield _path(artifacts)
        return
    from whyrec.remote.artifacts import RemoteArtifacts

    with _bucket(artifacts) as bucket:
        copy = RemoteArtifacts(bucket)
        copy.pull_listing(version)
        yield bucket.local
        copy.push_versions()


@contextmanager
def for_training(artifacts: str | Path) -> Iterator[Path]:
    """What a run needs of earlier runs. What it writes is uploaded, the pointer last."""
    if not is_url(artifacts) or _is_follower():
        yield _path(artifacts)
        return
    from whyrec.remote.artifacts import RemoteArtifacts

    with _bucket(artifacts) as bucket:
        bucket.check_writable()
        copy = RemoteArtifacts(bucket)
        copy.pull_training_state()

        def save_progress() -> None:
            with suppress(WhyrecError, OSError):  # The last upload reports a lasting failure.
                copy.push_progress()

        try:
            with _repeating(save_progress):
                yield bucket.local
        finally:
            copy.push_run()  # Also after an error: a model that the gate refused is kept.


@contextmanager
def for_serving(
    artifacts: str | Path, *, has_redis: bool, wait: bool, on_error: Callable[[str], object]
) -> Iterator[Path]:
    """A copy that keeps following the pointer. With `wait`, a failed first copy is no error."""
    if not is_url(artifacts):
        yield _path(artifacts)
        return
    if not has_redis:
        raise SettingsError(
            "Serving from a URL needs WHYREC_REDIS_URL. Without Redis, feedback is kept in the "
            "artifacts folder, and would be lost with this temporary copy of it."
        )
    from whyrec.remote.artifacts import RemoteArtifacts

    with _bucket(artifacts) as bucket:
        copy, last_cause = RemoteArtifacts(bucket), None

        def follow() -> None:
            nonlocal last_cause
            cause = None
            try:
                copy.follow()
            except Exception as error:
                cause = bucket.reworded(str(error))
                if cause != last_cause:
                    on_error(cause)
            last_cause = cause

        (follow if wait else copy.follow)()
        with _repeating(follow, wait_for_last=False):
            yield bucket.local


def _path(location: str | Path) -> Path:
    return Path(str(location).removeprefix("file://")).expanduser()


def _is_follower() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK") != "0"


@contextmanager
def _bucket(url: str | Path) -> Iterator["Bucket"]:
    from whyrec.remote.bucket import Bucket

    with TemporaryDirectory(prefix="whyrec-", ignore_cleanup_errors=True) as scratch:
        bucket = Bucket(str(url), Path(scratch))
        try:
            yield bucket
        except WhyrecError as error:
            error.args = (bucket.reworded(str(error)),)
            raise


@contextmanager
def _repeating(chore: Callable[[], None], *, wait_for_last: bool = True) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(POLL_SECONDS):
            chore()

    thread = threading.Thread(target=repeat, name="object-store", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(None if wait_for_last else 1)
