"""One training run, from files to a published bundle."""

from collections import ChainMap
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import numpy as np

from training.assembly import fact_regression
from training.calibration import calibrate
from training.checkpoints import clear_checkpoints
from training.data.load import load_dataset
from training.data.options import ReadOptions
from training.data.split import split_dataset
from training.dataset import Dataset, Holdout, Split
from training.export import add_indices, write_bundle
from training.fitting import Fitted, fit_task, refit
from training.live import read_live
from training.progress import say
from training.report import assess
from training.settings import Settings
from training.task import Task
from training.team import Team, join_team, pick_device
from training.trainer import Trainer
from whyrec.errors import DataError
from whyrec.lists.click import Calibration
from whyrec.storage import versions
from whyrec.storage.manifest import Manifest

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@dataclass(frozen=True)
class Job:
    """How a run is carried out, apart from the settings of its models."""

    data: Path
    artifacts: Path
    reading: ReadOptions
    seed: int = 0
    device: str = "auto"
    force: bool = False


def run_training(job: Job, settings: Settings) -> Manifest | None:
    """The manifest of the published bundle; None on every rank but the leader."""
    with join_team(pick_device(job.device)) as team:
        trainer = Trainer(team, job.seed, job.artifacts, settings.checkpoint_seconds)
        if not team.leads:
            trainer.follow()
            return None
        live_rows, live_position = read_live(job.artifacts)
        dataset = load_dataset(job.data, job.reading, live_rows)
        say(dataset.summary.text())
        split = split_for_training(dataset, job.reading, job.seed)
        job.artifacts.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=job.artifacts).close()  # A read-only folder fails now, not at the end.
        notes = [split.method, *describe_inputs(dataset, split, settings)]
        say("\n".join([*notes, f"Training on {team.device}."]))
        judged = fit_task(task_of(dataset, split, team), settings, trainer)
        served = judged
        if split.refit is not None and split.valid is not None:
            say("Fitting again on every row, with the chosen settings.")
            served = refit(judged, replace(judged.task, rows=split.refit, valid=None), trainer)
        trainer.dismiss()

    say("Evaluating and exporting.")
    calibration = calibrate_fit(judged, split, job.reading)
    assessment = assess(judged, split, notes, calibration)
    manifest = Manifest(
        version=versions.new_version(),
        created=datetime.now(UTC),
        recipe=settings.recipe,
        seed=job.seed,
        world_size=team.size,
        blend=served.scorer.blend,
        settings=judged.choices.settings.model_dump(mode="json"),
        reading=job.reading.model_dump(mode="json"),
        counts=_counts(served.task),
        metrics=assessment.headline,
        notes=notes,
        event_names=dict(
            ChainMap(job.reading.event_names, *(f.event_names for f in dataset.summary.files))
        ),
        live=live_position,
    )
    parts = {**_served_parts(served), "calibration": calibration}
    inventory = replace(dataset.inventory, graph=served.learned.graph)
    with versions.staged(job.artifacts, manifest.version) as folder:
        assessment.write(folder, manifest)
        write_bundle(folder, manifest, inventory, served.task.rows, parts)
        # The index builder is another process, and needs this memory.
        del assessment, judged, served, parts, dataset, split, trainer
        add_indices(folder)
    clear_checkpoints(job.artifacts)
    versions.publish(job.artifacts, manifest.version, force=job.force)
    return manifest


def split_for_training(dataset: Dataset, reading: ReadOptions, seed: int) -> Split:
    """The split, with sampled negatives kept only as held-out examples for the click model."""
    split = split_dataset(dataset, np.random.default_rng(seed))
    if not split.train.is_like.any():
        raise DataError("The training rows hold no like, so there is nothing to learn from.")
    if reading.negatives != "sampled":
        return split
    valid, test = (
        holdout and Holdout(holdout.history[holdout.history.is_like], holdout.targets)
        for holdout in (split.valid, split.test)
    )
    everything = None if split.refit is None else split.refit[split.refit.is_like]
    return replace(
        split, train=split.train[split.train.is_like], valid=valid, test=test, refit=everything
    )


def task_of(dataset: Dataset, split: Split, team: Team) -> Task:
    return Task(dataset.inventory, split.train, split.valid, dataset.repeats, team.device)


def describe_inputs(dataset: Dataset, split: Split, settings: Settings) -> list[str]:
    """What each model has to work with."""
    n_likes = int(split.train.is_like.sum())
    n_negative, n_facts = len(split.train) - n_likes, len(dataset.inventory.graph.tails) // 2
    facts, likes = f"{n_facts:,} facts", f"{n_likes:,} likes"
    notes = {
        "kgat": f"KGAT has {likes} and {facts}."
        if n_facts
        else f"KGAT has {likes} and no facts, so it attends over feedback alone.",
        "ripple": f"Ripple attention has {likes} and {facts}."
        if n_facts
        else f"Ripple attention has {likes} and no facts, so its ripples follow co-liked items.",
        "sigformer": f"SIGformer has {likes} and {n_negative:,} negative edges."
        if n_negative
        else f"SIGformer has {likes} and no negative edges, so its graph is unsigned.",
    }
    return [notes[name] for name in settings.models]


def calibrate_fit(fitted: Fitted, split: Split, reading: ReadOptions) -> Calibration:
    sampled = reading.negatives == "sampled"
    alone = fitted.choices.settings.ripple.objective == "click"
    return calibrate(fitted.scorer, fitted.learned.ripples, split.valid, sampled, alone)


def _served_parts(fitted: Fitted) -> "dict[str, DataclassInstance]":
    vectors, learned = fitted.scorer.vectors, fitted.learned
    parts: dict[str, DataclassInstance] = {
        "vectors": vectors,
        "fact_regression": fact_regression(learned.ridge, vectors),
    }
    return parts if learned.ripples is None else {**parts, "ripples": learned.ripples}


def _counts(task: Task) -> dict[str, int]:
    return {
        "users": task.inventory.n_users,
        "items": task.inventory.n_items,
        "interactions": len(task.rows),
        "likes": int(task.rows.is_like.sum()),
        "entities": len(task.inventory.entity_ids),
        "facts": len(task.inventory.graph.tails) // 2,
    }
