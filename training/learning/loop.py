"""The one training loop, for every model, recipe and number of processes."""

import copy
import math
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Adam

from whyrec.errors import TrainingError
from whyrec.training.learning.checkpoints import Checkpoint
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.model_settings import ModelSettings
from whyrec.training.models.base import Model
from whyrec.training.progress import progress_bar, say
from whyrec.training.tensors.feedback import Feedback, take_batch
from whyrec.training.tensors.validation import Validation


@dataclass
class Curve:
    """A learning curve: the loss in every epoch, and the validation quality at each of `epochs`."""

    epochs: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    quality: list[float] = field(default_factory=list)
    best_epoch: int = 0
    step_seconds: float = 0.0


@dataclass(frozen=True)
class Run:
    """How a fit is carried out, apart from what is fitted."""

    group: ProcessGroup
    seed: int
    label: str
    checkpoint: Checkpoint | None = None
    checkpoint_seconds: float = 30.0
    last_epoch: int | None = None
    """The epoch to stop after, when a model is fitted again on every row."""


def seed_torch(*numbers: int) -> None:
    """Seed torch's random generators, on the CPU and on a GPU in use, from these numbers."""
    # Not torch.manual_seed, which records a stack trace for each kind of device that is absent.
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def fit(model: Model[Any], feedback: Feedback, validation: Validation | None, run: Run) -> Curve:
    """Train the model until its epochs or its patience run out, and return the learning curve.

    The model is left with the weights that did best on `validation`, or the last without any.
    """
    settings, group = model.settings, run.group
    optimizer = _optimizer(model)
    state = group.from_leader(run.checkpoint.load() if run.checkpoint else None)
    curve, best, epoch = Curve(), None, 0
    if state is not None:
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        curve, best, epoch = Curve(**state["curve"]), state["best"], state["epoch"]
        if group.is_leader:
            say(f"{run.label}: resuming from the checkpoint at epoch {epoch}.")
    last_epoch = state["last_epoch"] if state else run.last_epoch or settings.epochs
    checked = None if validation is None else validation.for_search()
    saved_at = time.monotonic()
    with progress_bar(run.label, last_epoch, group.is_leader) as show:
        while epoch < last_epoch:
            started = time.perf_counter()
            loss = _train_epoch(model, optimizer, feedback, run, epoch)
            curve.step_seconds += time.perf_counter() - started
            curve.losses.append(loss)
            epoch += 1
            show(epoch)
            if epoch % settings.check_every == 0 or epoch == last_epoch:
                quality = group.from_leader(model.evaluate(feedback, checked) if checked else None)
                if _record(curve, epoch, quality):
                    best = copy.deepcopy(model.state_dict())
                elif epoch - curve.best_epoch >= settings.patience * settings.check_every:
                    last_epoch = epoch
            is_due = time.monotonic() - saved_at >= run.checkpoint_seconds
            if run.checkpoint and (
                is_due or (epoch == last_epoch and run.checkpoint.path.exists())
            ):
                saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
                progress = {"epoch": epoch, "last_epoch": last_epoch, "curve": asdict(curve)}
                run.checkpoint.save({**saved, **progress, "best": best})
                saved_at = time.monotonic()
    assert best is not None
    model.load_state_dict(best)
    seed_torch(run.seed)
    return curve


def _optimizer(model: Model[Any]) -> Adam:
    """Adam, with the weight matrices in a group of their own, which may learn more slowly."""
    settings, named = model.settings, dict(model.named_parameters())
    matrices = [named.pop(name) for name in list(named) if name.endswith(("matrices", "matrix"))]
    groups = [
        {"params": list(named.values()), "initial_lr": settings.learning_rate},
        {"params": matrices, "initial_lr": settings.learning_rate * settings.matrix_pace},
    ]
    return Adam(groups, betas=(0.9, settings.beta2), fused=True)


def _count_batches(settings: ModelSettings, feedback: Feedback) -> int:
    assert settings.step_edges is not None
    n_users = len(feedback.edges.filled_rows)
    if settings.batch_users is not None:
        return math.ceil(n_users / settings.batch_users)
    return min(math.ceil(len(feedback.edges) / settings.step_edges), n_users)


def _train_epoch(
    model: Model[Any], optimizer: Adam, feedback: Feedback, run: Run, epoch: int
) -> float:
    """Each step takes one batch of users per rank. Seeds depend on the epoch alone, so a resumed
    run repeats what the killed one would have done."""
    settings, group = model.settings, run.group
    seed_torch(run.seed, epoch)
    users = feedback.edges.filled_rows
    n_steps = math.ceil(_count_batches(settings, feedback) / group.size)
    batches = users[torch.randperm(len(users), device=users.device)].tensor_split(
        n_steps * group.size
    )
    seed_torch(run.seed, epoch, group.rank + 1)
    model.train()
    losses = []
    for step, rows in enumerate(batches[group.rank :: group.size]):
        done = (epoch + step / n_steps) / settings.epochs
        multiplier = (1 + math.cos(math.pi * done)) / 2 if settings.schedule == "cosine" else 1.0
        for parameters in optimizer.param_groups:
            parameters["lr"] = parameters["initial_lr"] * (multiplier * math.sqrt(group.size))
        batch = take_batch(feedback, rows.sort().values, settings.hidden_share)
        loss = model.ranking_loss(batch)
        (loss + model.graph_loss()).backward()
        losses.append(loss.detach())
        if group.size > 1:
            group.average([*(_gradient(parameter) for parameter in model.parameters()), losses[-1]])
        optimizer.step()
        optimizer.zero_grad()
    mean = float(torch.stack(losses).mean())
    if not math.isfinite(mean + float(model.nodes.detach().sum())):
        raise TrainingError(
            f"The loss of {run.label} stopped being finite in epoch {epoch + 1}, so nothing was "
            f"exported. Try a lower learning rate than {settings.learning_rate}."
        )
    return mean


def _gradient(parameter: Tensor) -> Tensor:
    """A parameter that this rank's batch did not reach may have been reached on another."""
    if parameter.grad is None:
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad


def _record(curve: Curve, epoch: int, quality: float | None) -> bool:
    """Add a point, and say whether it is the best so far."""
    is_best = quality is None or quality >= max(curve.quality, default=-math.inf)
    curve.epochs.append(epoch)
    if quality is not None:
        curve.quality.append(quality)
    if is_best:
        curve.best_epoch = epoch
    return is_best
