"""Training one model, with the leader handing each fit to the other ranks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whyrec.training.learning.checkpoints import Checkpoint
from whyrec.training.learning.loop import Curve, Run, fit, seed_torch
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.model_settings import ModelName, ModelSettings
from whyrec.training.models.base import Model
from whyrec.training.models.kgat import KGAT
from whyrec.training.models.ripple import Ripple
from whyrec.training.models.sigformer import SIGformer
from whyrec.training.tensors.facts import Facts
from whyrec.training.tensors.task import Task

MODELS: dict[ModelName, type[Model[Any]]] = {"kgat": KGAT, "ripple": Ripple, "sigformer": SIGformer}


@dataclass(frozen=True)
class Trained:
    model: Model[Any]
    curve: Curve


@dataclass(frozen=True)
class _Order:
    name: ModelName
    settings: ModelSettings
    last_epoch: int | None
    task: Task | None
    """None when it is the last order's."""


NO_ORDER: _Order | None = None


class Trainer:
    """With an artifacts folder, fits are checkpointed there."""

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
        """On the leader. Every setting must have been chosen."""
        # `replace` leaves the cached tensors behind, which belong to this rank's device.
        sent = None if task is self._last_task else replace(task, valid=None)
        self._last_task = task
        order = self.group.from_leader(_Order(name, settings, last_epoch, sent))
        checkpoint = None
        if self._artifacts is not None:
            description = f"{name} {settings!r} {last_epoch} {self.seed} {self.group.size}"
            checkpoint = Checkpoint.of(self._artifacts, task, description)
        return self._carry_out(order, task, checkpoint)

    def follow(self) -> None:
        """On the other ranks: take part in each fit until the leader dismisses them."""
        while (order := self.group.from_leader(NO_ORDER)) is not None:
            if order.task is not None:
                self._last_task = replace(order.task, device=self.group.device)
            assert self._last_task is not None
            self._carry_out(order, self._last_task, None)

    def shut_down(self) -> None:
        self.group.from_leader(NO_ORDER)

    def _carry_out(self, order: _Order, task: Task, checkpoint: Checkpoint | None) -> Trained:
        inventory, settings, seed = task.inventory, order.settings, self.seed
        seed += 1000 * list(MODELS).index(order.name)
        seed_torch(seed)
        facts = Facts.of(
            inventory.graph,
            inventory.n_items,
            settings.min_entity_degree,
            task.device,
            settings.step_facts,
        )
        model = MODELS[order.name](settings, task.feedback, facts).to(task.device)
        run = Run(
            self.group, seed, order.name, checkpoint, self._checkpoint_seconds, order.last_epoch
        )
        return Trained(model, fit(model, task.feedback, task.validation, run))
