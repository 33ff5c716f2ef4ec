"""Saved states of the training loop, from which a killed run resumes."""

import io
import os
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import torch
import xxhash
from numpy.typing import NDArray

from whyrec.training.data.loaded import Dataset
from whyrec.training.dataset import Interactions, Inventory
from whyrec.training.progress import say
from whyrec.training.tensors.task import Task

FORMAT_VERSION = 2
FOLDER = "checkpoints"
RUN_FILE = "run.json"
"""Says which inputs the checkpoints beside it belong to, and how far that run read the log."""
RESUME_SECONDS = 2 * 86_400
"""A run that began longer ago than this is not worth training without the feedback since."""
_CHECKSUM_BYTES = 16

Position = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    """The file that holds one fit's state: a checksum, followed by what `torch.save` wrote."""

    path: Path

    @classmethod
    def of(cls, artifacts: Path, task: Task, description: str) -> "Checkpoint":
        """Name a checkpoint by a hash of the task and `description`, which holds the settings.

        So a fit never resumes from the state of a different fit.
        """
        tables = [task.rows, *((task.valid.history, task.valid.targets) if task.valid else ())]
        weighting = f"{task.fade} {task.dislike_strength} {task.repeats}"
        name = _digest(f"{weighting} {description}", task.inventory, tables)
        return cls(artifacts / FOLDER / f"{name}.pt")

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, or None if there is none. A damaged file is removed."""
        try:
            with self.path.open("rb") as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except FileNotFoundError:
            return None
        if checksum != xxhash.xxh3_128_digest(content):
            say(f"The checkpoint {self.path} is damaged, so this fit starts from its beginning.")
            self.path.unlink(missing_ok=True)
            return None
        state: dict[str, Any] = torch.load(io.BytesIO(content), "cpu", weights_only=True)
        return state

    def save(self, state: dict[str, Any]) -> None:
        """Replace the saved state. If the disk is full, say so and keep the earlier state."""
        buffer = io.BytesIO()  # Writing to a file itself, torch would hide the cause of a failure.
        torch.save(state, buffer)
        _replace(self.path, xxhash.xxh3_128_digest(buffer.getbuffer()), buffer.getbuffer())


def read_resumably(
    artifacts: Path, description: str, read: Callable[[Position | None], tuple[Dataset, Position]]
) -> tuple[Dataset, Position]:
    """Read a run's data so that the checkpoints of an interrupted run still apply, if they can.

    `read` loads the files and the event log up to a position, or all of it if that is None or can
    no longer be read. It returns the data and the position that it reached.
    `description` holds the run's settings.

    New feedback would change the data, so a retry reads only as far as the interrupted run did.
    If the data differs even so, as it does once a user is deleted, the checkpoints are removed.
    """

    def inputs(dataset: Dataset) -> str:
        tables = [table for table in (dataset.rows, dataset.valid) if table is not None]
        return _digest(description, dataset.inventory, tables)

    interrupted = _interrupted_run(artifacts)
    dataset, position = read(interrupted.get("position"))
    if position == interrupted.get("position"):
        if inputs(dataset) == interrupted["inputs"]:
            say("Resuming an interrupted run. Feedback sent since it began is left for the next.")
            return dataset, position
        del dataset
        dataset, position = read(None)
    run = {"inputs": inputs(dataset), "position": position, "began": time.time()}
    if run["inputs"] != _recorded_run(artifacts).get("inputs"):
        clear_checkpoints(artifacts)
    _replace(artifacts / FOLDER / RUN_FILE, orjson.dumps(run))
    return dataset, position


def clear_checkpoints(artifacts: Path) -> None:
    """Remove every checkpoint in an artifacts folder."""
    shutil.rmtree(artifacts / FOLDER, ignore_errors=True)


def _recorded_run(artifacts: Path) -> dict[str, Any]:
    with suppress(OSError, orjson.JSONDecodeError):
        return dict(orjson.loads((artifacts / FOLDER / RUN_FILE).read_bytes()))
    return {}


def _interrupted_run(artifacts: Path) -> dict[str, Any]:
    """The record of a recent run that left a checkpoint. Empty if there is none."""
    run = _recorded_run(artifacts)
    is_recent = time.time() - run.get("began", 0) < RESUME_SECONDS
    return run if is_recent and any((artifacts / FOLDER).glob("*.pt")) else {}


def _digest(description: str, inventory: Inventory, tables: Iterable[Interactions]) -> str:
    digest = xxhash.xxh3_128(f"{FORMAT_VERSION} {inventory.n_users} {description}".encode())
    graph = inventory.graph
    arrays: list[NDArray[Any]] = [inventory.hidden, graph.offsets, graph.tails, graph.relations]
    arrays += [getattr(table, field.name) for table in tables for field in fields(table)]
    for array in arrays:
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _replace(path: Path, *pieces: bytes | memoryview) -> None:
    """Write a file whole or not at all. A run can finish without it, so a failure is no error."""
    draft = path.with_suffix(".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        say(f"No checkpoint was saved in {path.parent}: {error.strerror}. Training continues.")
