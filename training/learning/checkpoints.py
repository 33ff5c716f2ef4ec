"""Saved states of the training loop, from which a killed run goes on."""

import shutil
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash

from whyrec.training.tensors.task import Task

FORMAT_VERSION = 1
FOLDER = "checkpoints"


@dataclass(frozen=True)
class Checkpoint:
    """One fit's file. Its name is a hash of all that the fit depends on, so none is ever stale."""

    path: Path

    @classmethod
    def of(cls, artifacts: Path, task: Task, description: str) -> "Checkpoint":
        digest = xxhash.xxh3_128(
            f"{FORMAT_VERSION} {task.fade} {task.repeats} {description}".encode()
        )
        graph = task.inventory.graph
        arrays = [task.inventory.hidden, graph.offsets, graph.tails, graph.relations]
        tables = [task.rows, *((task.valid.history, task.valid.targets) if task.valid else ())]
        arrays += [getattr(table, field.name) for table in tables for field in fields(table)]
        digest.update(str(task.inventory.n_users).encode())
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return cls(artifacts / FOLDER / f"{digest.hexdigest()}.pt")

    def load(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        state: dict[str, Any] = torch.load(self.path, map_location="cpu", weights_only=True)
        return state

    def save(self, state: dict[str, Any]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".partial")
        torch.save(state, draft)
        draft.replace(self.path)


def clear_checkpoints(artifacts: Path) -> None:
    shutil.rmtree(artifacts / FOLDER, ignore_errors=True)
