"""Training one model, with the leader handing each fit to the other ranks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whyrec.training.learning.checkpoints import Checkpoint
from whyrec.training.learning.loop import Curve, Run, fit, seed_torch
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.model_settings import ModelName, ModelSettings
from whyrec.training.models import kgat, ripple, sigformer
from whyrec.training.models.base import Model
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.task import Task

MODELS: dict[ModelName, Callable[[Any, Feedback, Facts], Model[Any]]] = {
    "kgat": kgat.build,
    "ripple": ripple.build,
    "sigformer": sigformer.build,
}
"""For each model, the function that builds it from its settings, the feedback and the facts."""


@dataclass(frozen=True)
class Trained:
    """A model with its best weights, and its learning curve."""

    model: Model[Any]
    curve: Curve


@dataclass(frozen=True)
class _Job:
    """One fit, as the leader sends it to the other ranks."""

    name: ModelName
    settings: ModelSettings
    last_epoch: int | None
    task: Task | None
    """None when it is the same as the previous job's."""


NO_JOB: _Job | None = None


class Trainer:
    """Trains models on a process group. Given an artifacts folder, it keeps checkpoints there."""

    def __init__(
        self,
        group: ProcessGroup,
        seed: int,
        artifacts: Path | None = None,
        checkpoint_seconds: float = 30,
    ) -> None:
        self.group, self.seed = group, seed
        self._artifacts, self._checkpoint_seconds = artifacts, checkpoint_seconds
        self._last_task: Task | None = None

    def train(
        self, name: ModelName, settings: ModelSettings, task: Task, last_epoch: int | None = None
    ) -> Trained:
        """Train the named model on the task. Call this on the leader, with no setting left open.

        With `last_epoch`, training stops after that epoch of the full schedule.
        """
        # `replace` leaves the cached tensors behind, which belong to this rank's device.
        sent = None if task is self._last_task else replace(task, valid=None)
        self._last_task = task
        job = self.group.from_leader(_Job(name, settings, last_epoch, sent))
        checkpoint = None
        if self._artifacts is not None:
            description = f"{name} {settings!r} {last_epoch} {self.seed} {self.group.size}"
            checkpoint = Checkpoint.of(self._artifacts, task, description)
        return self._run(job, task, checkpoint)

    def follow(self) -> None:
        """On the other ranks: take part in each fit until the leader calls `shut_down`."""
        while (job := self.group.from_leader(NO_JOB)) is not None:
            if job.task is not None:
                self._last_task = replace(job.task, device=self.group.device)
            assert self._last_task is not None
            self._run(job, self._last_task, None)

    def shut_down(self) -> None:
        """On the leader: tell the other ranks that there are no more fits."""
        self.group.from_leader(NO_JOB)

    def _run(self, job: _Job, task: Task, checkpoint: Checkpoint | None) -> Trained:
        inventory, settings, seed = task.inventory, job.settings, self.seed
        seed += 1000 * list(MODELS).index(job.name)
        seed_torch(seed)
        facts = Facts.of(
            inventory.graph,
            inventory.n_items,
            settings.min_entity_degree,
            task.device,
            settings.step_facts,
        )
        model = MODELS[job.name](settings, task.feedback, facts).to(task.device)
        run = Run(self.group, seed, job.name, checkpoint, self._checkpoint_seconds, job.last_epoch)
        return Trained(model, fit(model, task.feedback, task.validation, run))
