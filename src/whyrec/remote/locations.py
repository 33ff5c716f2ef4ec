"""What each kind of command copies from a URL before it starts, and back when it ends."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeAlias

from whyrec.errors import SettingsError, WhyrecError
from whyrec.remote.bucket import Bucket

if TYPE_CHECKING:
    from whyrec.remote.artifacts import RemoteArtifacts

P = ParamSpec("P")
Transfer: TypeAlias = Callable[Concatenate[Bucket, P], Iterator[None]]
Opener: TypeAlias = Callable[Concatenate[str | Path, P], AbstractContextManager[Path]]

POLL_SECONDS = 2.0
_URL = re.compile(r"(?!file://)\w[\w+:]+://")


def _opener(*, only_on_rank_0: bool = False) -> Callable[[Transfer[P]], Opener[P]]:
    """Make a transfer, which yields once, into a context manager that takes a path or a URL.

    Under torchrun, only rank 0 reads the data and writes the model.
    """

    def decorate(transfer: Transfer[P]) -> Opener[P]:
        @contextmanager
        def opened(location: str | Path, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[Path]:
            if not _URL.match(str(location)) or (only_on_rank_0 and _is_follower()):
                yield Path(str(location).removeprefix("file://")).expanduser()
                return
            with TemporaryDirectory(prefix="whyrec-", ignore_cleanup_errors=True) as scratch:
                bucket = Bucket(str(location), Path(scratch))
                try:
                    with contextmanager(transfer)(bucket, *args, **kwargs):
                        yield bucket.local
                except WhyrecError as error:
                    error.args = (bucket.reworded(str(error)),)
                    raise

        return opened

    return decorate


@_opener()
def delivered(bucket: Bucket) -> Iterator[None]:
    """An output file, uploaded if the block ends normally."""
    yield
    bucket.put(bucket.local)


@_opener()
def for_reading(bucket: Bucket) -> Iterator[None]:
    """The current version and the live archive."""
    _artifacts(bucket).follow()
    yield


@_opener()
def for_managing(bucket: Bucket, version: str | None = None) -> Iterator[None]:
    """Every manifest, and one whole version. A switch or a removal is then made at the URL too."""
    copy = _artifacts(bucket)
    copy.pull_listing(version)
    yield
    copy.push_versions()


@_opener(only_on_rank_0=True)
def for_training(bucket: Bucket) -> Iterator[None]:
    """What a run needs of earlier runs. What it writes is uploaded, the pointer last."""
    bucket.check_writable()
    copy = _artifacts(bucket)
    copy.pull_training_state()

    def save_progress() -> None:
        with suppress(WhyrecError, OSError):  # The last upload reports a lasting failure.
            copy.push_progress()

    try:
        with _repeating(save_progress):
            yield
    finally:
        copy.push_run()  # Also after an error: a model that the gate refused is kept.


@_opener()
def for_serving(
    bucket: Bucket, *, has_redis: bool, wait: bool, on_error: Callable[[str], object]
) -> Iterator[None]:
    """A copy that keeps following the pointer. With `wait`, a failed first copy is no error."""
    if not has_redis:
        raise SettingsError(
            "Serving from a URL needs WHYREC_REDIS_URL. Without Redis, feedback is kept in the "
            "artifacts folder, and would be lost with this temporary copy of it."
        )
    copy, last_cause = _artifacts(bucket), None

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
        yield


def _artifacts(bucket: Bucket) -> "RemoteArtifacts":
    from whyrec.remote.artifacts import RemoteArtifacts  # Too slow an import for `--help`.

    return RemoteArtifacts(bucket)


def _is_follower() -> bool:
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK") != "0"


@contextmanager
def _repeating(step: Callable[[], None], *, wait_for_last: bool = True) -> Iterator[None]:
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(POLL_SECONDS):
            step()

    thread = threading.Thread(target=repeat, name="object-store", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(None if wait_for_last else 1)
