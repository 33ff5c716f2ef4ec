"""One training run, from files to a published bundle."""

from collections import ChainMap
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile

from whyrec.storage import versions
from whyrec.storage.manifest import Manifest
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.data.summary import Summary
from whyrec.training.dataset import Split
from whyrec.training.export import add_indices, write_bundle
from whyrec.training.fitting.calibration import calibrate
from whyrec.training.fitting.fitted import Fitted, fit_task, refit
from whyrec.training.learning.checkpoints import clear_checkpoints
from whyrec.training.learning.process_group import join_process_group, pick_device
from whyrec.training.learning.trainer import Trainer
from whyrec.training.live import read_live
from whyrec.training.progress import say
from whyrec.training.report.assessment import assess
from whyrec.training.report.inputs import describe_inputs
from whyrec.training.settings import Settings
from whyrec.training.tensors.task import Task


@dataclass(frozen=True)
class Job:
    """How a run is carried out, apart from the settings of its models."""

    data: Path
    artifacts: Path
    reading: ReadOptions
    seed: int = 0
    device: str = "auto"
    force: bool = False


@dataclass(frozen=True)
class _Fit:
    """`judged` has not learned from the holdouts. `served` has, where whyrec made the split."""

    summary: Summary
    live_position: dict[str, int]
    split: Split
    notes: list[str]
    judged: Fitted
    served: Fitted
    world_size: int


def run_training(job: Job, settings: Settings) -> Manifest | None:
    """The manifest of the published bundle; None on every rank but the leader."""
    with ExitStack() as staging:
        # No fit outlives this call: the index builder is another process, and needs the memory.
        if (staged := _fit_and_stage(job, settings, staging)) is None:
            return None
        folder, manifest = staged
        add_indices(folder)
    clear_checkpoints(job.artifacts)
    versions.publish(job.artifacts, manifest.version, force=job.force)
    return manifest


def _fit_and_stage(
    job: Job, settings: Settings, staging: ExitStack
) -> tuple[Path, Manifest] | None:
    with join_process_group(pick_device(job.device)) as group:
        trainer = Trainer(group, job.seed, job.artifacts, settings.checkpoint_seconds)
        if not group.is_leader:
            trainer.follow()
            return None
        fit = _fit(job, settings, trainer)
        trainer.shut_down()
    return _stage(job, fit, staging)


def _fit(job: Job, settings: Settings, trainer: Trainer) -> _Fit:
    live_rows, live_position = read_live(job.artifacts)
    dataset = load_dataset(job.data, job.reading, live_rows)
    say(dataset.summary.text())
    split = split_for_training(dataset, job.reading, job.seed)
    job.artifacts.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=job.artifacts).close()  # A read-only folder fails now, not at the end.
    group = trainer.group
    notes = [split.method, *describe_inputs(split.train, dataset.inventory, settings)]
    say("\n".join([*notes, f"Training on {group.device}."]))
    served = judged = fit_task(Task.of(dataset, split, group.device), settings, trainer)
    if split.refit is not None and split.valid is not None:
        say("Fitting again on every row, with the chosen settings.")
        served = refit(judged, replace(judged.task, rows=split.refit, valid=None), trainer)
    return _Fit(dataset.summary, live_position, split, notes, judged, served, group.size)


def _stage(job: Job, fit: _Fit, staging: ExitStack) -> tuple[Path, Manifest]:
    """Write all but the indices into a folder, which becomes a version when `staging` closes."""
    say("Evaluating and exporting.")
    judged, served = fit.judged, fit.served
    calibration = calibrate(judged, job.reading.negatives == "sampled")
    assessment = assess(judged, fit.split, fit.notes, calibration)
    settings = judged.choices.settings
    manifest = Manifest(
        version=versions.new_version(),
        created=datetime.now(UTC),
        recipe=settings.recipe,
        seed=job.seed,
        world_size=fit.world_size,
        blend=served.scorer.blend,
        settings=settings.model_dump(mode="json"),
        reading=job.reading.model_dump(mode="json"),
        counts=_counts(served.task),
        metrics=assessment.headline,
        notes=fit.notes,
        event_names=dict(
            ChainMap(job.reading.event_names, *(file.event_names for file in fit.summary.files))
        ),
        live=fit.live_position,
    )
    parts = {**served.served_parts(), "calibration": calibration}
    inventory = replace(served.task.inventory, graph=served.learned.graph)
    folder = staging.enter_context(versions.staged(job.artifacts, manifest.version))
    assessment.write(folder, manifest)
    write_bundle(folder, manifest, inventory, served.task.rows, parts)
    return folder, manifest


def _counts(task: Task) -> dict[str, int]:
    return {
        "users": task.inventory.n_users,
        "items": task.inventory.n_items,
        "interactions": len(task.rows),
        "likes": int(task.rows.is_like.sum()),
        "entities": len(task.inventory.entity_ids),
        "facts": len(task.inventory.graph.tails) // 2,
    }
