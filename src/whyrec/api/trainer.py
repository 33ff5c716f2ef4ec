"""`whyrec.train`: a training run from Python.

The run takes place in a process of its own. So it changes no random seed or thread count of the
caller's, its memory is returned when it ends, and torch never shares a process with FAISS, which
on macOS it cannot.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whyrec import remote
from whyrec.api.model import Model
from whyrec.errors import SettingsError, TrainingError, WhyrecError, needing_train_extra


def train(
    interactions: Any,
    items: Any = None,
    kg: Any = None,
    out: str | Path | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    *,
    models: str | Sequence[str] | None = None,
    recipe: str | None = None,
    config: str | Path | None = None,
    device: str = "auto",
    force: bool = False,
    verbose: bool = True,
    **reading: Any,
) -> Model:
    """Train a model, as `whyrec train` does, and return it. This needs the `train` extra.

    Each table is a path, a URL, or a pandas, Polars or Arrow frame.

    Args:
        interactions: Who did what with which item, or a folder that holds all the tables.
        items: The items' titles and other columns.
        kg: Facts, as `head`, `relation` and `tail`.
        out: The artifacts folder to publish to. Without it the model is temporary, and is kept
            only by `Model.save`.
        seed: Seeds the split and the models.
        settings: Training settings, as `--set` takes them: `{"kgat.depth": 2}`.
        models, recipe, config, device, force: As the flags of the same names.
        verbose: Print what was read, and the run's progress, to stderr.
        reading: How to read the tables, such as `columns={"user": "CustomerNo"}`,
            `event_names={"wishlist": "cart"}` or `like_threshold=4`.

    Raises:
        DataError: A table is unusable or ambiguous.
        SettingsError: An argument holds a bad value.
        PromotionError: `out` has a serving model, and the new one must not replace it.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise SettingsError(f"device must be auto, cpu or cuda, not {device!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed <= 2**31):
        raise SettingsError(f"seed must be a whole number from 0 to {2**31}, not {seed!r}.")
    assignments = [f"{key}={_as_text(value)}" for key, value in _flattened(settings or {})]
    arguments = {
        "data": interactions,
        "reading": {"items": items, "kg": kg, **reading},
        "settings": {
            "recipe": recipe,
            "config": config and Path(config),
            "assignments": assignments,
            "models": None if models is None else _as_text(models),
        },
        "job": {"seed": int(seed), "device": device, "force": force},
    }
    if out is not None:
        version = _run_apart(arguments | {"out": out}, dict(os.environ), verbose)
        return Model(remote.for_reading(out), version=version)
    # A temporary model must not read or change the live data of a real service.
    environment = {name: text for name, text in os.environ.items() if "WHYREC_REDIS" not in name}
    scratch = TemporaryDirectory(prefix="whyrec-")
    try:
        _run_apart(arguments | {"out": scratch.name}, environment, verbose)
    except BaseException:
        scratch.cleanup()
        raise
    return Model(_removed_afterwards(scratch), use_redis=False)


@contextmanager
def _removed_afterwards(scratch: "TemporaryDirectory[str]") -> Iterator[Path]:
    with scratch as folder:
        yield Path(folder)


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value


def _as_text(value: Any) -> str:
    return (",".join(value) or "none") if isinstance(value, list | tuple) else str(value)


def _run_apart(arguments: dict[str, Any], environment: dict[str, str], verbose: bool) -> str:
    """Call `_run` in a new process, and return the version that it published."""
    try:
        message = pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise SettingsError(f"An argument is not a frame or a plain value: {error}") from None
    with TemporaryDirectory(prefix="whyrec-") as scratch:
        outcome_file, lines = Path(scratch) / "outcome", []
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, outcome_file],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment | {"PYTHONIOENCODING": "utf-8"},
        ) as process:
            assert process.stdin is not None
            assert process.stdout is not None
            try:
                with suppress(BrokenPipeError), process.stdin:
                    process.stdin.write(message)
                del message
                for line in process.stdout:  # A notebook shows only what passes through sys.stderr.
                    lines.append(line.decode(errors="replace"))
                    sys.stderr.write(lines[-1] if verbose else "")
            except BaseException:
                process.terminate()
                raise
        if not outcome_file.exists():
            raise TrainingError(
                f"Training stopped with exit status {process.returncode}.\n{''.join(lines[-30:])}"
            )
        outcome: str | Exception = pickle.loads(outcome_file.read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _run(
    data: Any, out: str, reading: dict[str, Any], settings: dict[str, Any], job: dict[str, Any]
) -> str:
    with needing_train_extra():
        from whyrec.training.data.options import ReadOptions
        from whyrec.training.recipes import resolve_settings

        options, resolved = ReadOptions.of(reading), resolve_settings(**settings)
        from whyrec.training.pipeline import Job, run_training

        manifest = run_training(Job(data, out, options, **job), resolved)
    assert manifest is not None
    return manifest.version


if __name__ == "__main__":
    result: str | Exception
    try:
        result = _run(**pickle.load(sys.stdin.buffer))
    except (WhyrecError, OSError) as failure:
        result = failure
    Path(sys.argv[1]).write_bytes(pickle.dumps(result))
