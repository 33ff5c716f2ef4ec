"""One training run, from files to a published bundle."""

from collections import ChainMap
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile

from whyrec import remote
from whyrec.errors import PromotionError, TrainingError
from whyrec.storage import versions
from whyrec.storage.manifest import Manifest
from whyrec.training.data.load import load_dataset
from whyrec.training.data.loaded import Dataset
from whyrec.training.data.options import Input, ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.dataset import Split
from whyrec.training.export import add_indices, write_bundle
from whyrec.training.fitting.calibration import calibrate
from whyrec.training.fitting.fitted import Fitted, fit_task, refit
from whyrec.training.learning.checkpoints import Position, clear_checkpoints, read_resumably
from whyrec.training.learning.process_group import ProcessGroup, join_process_group, pick_device
from whyrec.training.learning.trainer import Trainer
from whyrec.training.live import read_live
from whyrec.training.parts.sequence import with_sessions
from whyrec.training.placements import fit_placements
from whyrec.training.progress import say
from whyrec.training.promotion import check_promotion, file_counts, refusal
from whyrec.training.report.assessment import assess
from whyrec.training.report.inputs import describe_inputs
from whyrec.training.settings import Settings
from whyrec.training.tensors.task import Task


@dataclass(frozen=True)
class Job:
    """How a run is carried out, apart from the settings of its models."""

    data: Input
    artifacts: Path | str
    """A folder, or a URL."""
    reading: ReadOptions
    seed: int = 0
    device: str = "auto"
    force: bool = False
    """Accept a model that fails the promotion check."""
    switch: bool = True
    """If false, the new version is saved, and the current one keeps serving."""


@dataclass(frozen=True)
class _Fit:
    """`evaluated` has not learned from the holdouts. `served` has, where whyrec made the split."""

    dataset: Dataset
    live_position: Position
    split: Split
    notes: list[str]
    evaluated: Fitted
    served: Fitted
    world_size: int


def run_training(job: Job, settings: Settings) -> Manifest | None:
    """Train a model, save it as a new version, switch to it and return its manifest.

    Raises a PromotionError if the model was saved but failed the promotion check. Under `torchrun`,
    the other ranks return None, once the leader has published.
    """
    with join_process_group(pick_device(job.device)) as group:
        if not group.is_leader:
            Trainer(group, job.seed).follow()
            group.finish()  # If the leader fails later, all must fail, so that all are restarted.
            return None
        with remote.for_training(job.artifacts) as artifacts:
            with ExitStack() as staging:
                # The fit is freed first: the index builder is another process, and needs memory.
                folder, manifest = _stage(
                    job, artifacts, _fit(job, artifacts, settings, group), staging
                )
                add_indices(folder)
            clear_checkpoints(artifacts)
            promotion = versions.Promotion(**manifest.promotion)
            if job.switch and not promotion.is_refused:
                versions.switch_to(artifacts, manifest.version)
        with suppress(TrainingError):  # The model is published, whatever became of the others.
            group.finish()
    if promotion.is_refused:
        raise PromotionError(refusal(promotion, manifest.version, job.artifacts))
    return manifest


def _fit(job: Job, artifacts: Path, settings: Settings, group: ProcessGroup) -> _Fit:
    def read(until: Position | None) -> tuple[Dataset, Position]:
        live_rows, position = read_live(artifacts, resume=until)
        dataset = load_dataset(job.data, job.reading, live_rows)
        artifacts.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=artifacts).close()  # A read-only folder fails now, not at the end.
        return dataset, position

    dataset, position = read_resumably(artifacts, f"{settings!r} {job.seed} {group.size}", read)
    say(dataset.summary.text())
    split = split_for_training(dataset, job.reading, job.seed)
    trainer = Trainer(group, job.seed, artifacts, settings.checkpoint_seconds)
    notes = [split.method, *describe_inputs(split.train, dataset.inventory, settings)]
    say("\n".join([*notes, f"Training on {group.device}."]))
    served = evaluated = fit_task(Task.of(dataset, split, group.device), settings, trainer)
    if split.refit is not None and split.valid is not None:
        say("Fitting again on every row, with the chosen settings.")
        served = refit(evaluated, replace(evaluated.task, rows=split.refit, valid=None), trainer)
    trainer.shut_down()
    return _Fit(dataset, position, split, notes, evaluated, served, group.size)


def _stage(job: Job, artifacts: Path, fit: _Fit, staging: ExitStack) -> tuple[Path, Manifest]:
    """Write all but the indices into a folder, which becomes a version when `staging` closes."""
    say("Evaluating and exporting.")
    evaluated, served = fit.evaluated, fit.served
    calibration = calibrate(evaluated, job.reading.negatives == "sampled")
    settings, files = evaluated.settings, fit.dataset.summary.files
    placements = fit_placements(
        fit.split,
        evaluated.scorer,
        uses_time=settings.blend.time,
        has_items_file=any(file.table == "items" for file in files),
    )
    assessment = assess(evaluated, fit.split, fit.notes, calibration)
    assessment = replace(assessment, replays=placements.replays)
    manifest = Manifest(
        version=versions.new_version(),
        created=datetime.now(UTC),
        recipe=settings.recipe,
        seed=job.seed,
        world_size=fit.world_size,
        blend=with_sessions(served.scorer.blend, fit.split, settings),
        settings=settings.model_dump(mode="json"),
        reading=job.reading.model_dump(mode="json"),
        counts=_counts(served.task) | file_counts(fit.dataset),
        metrics=assessment.headline,
        notes=fit.notes,
        event_names=dict(ChainMap(job.reading.event_names, *(file.event_names for file in files))),
        live=fit.live_position,
        promotion=check_promotion(
            artifacts, fit.dataset, assessment.headline, assessment.n_valid_users, force=job.force
        ).model_dump(),
    )
    parts = {**served.served_parts(), "calibration": calibration}
    parts |= placements.parts
    folder = staging.enter_context(versions.staged(artifacts, manifest.version))
    assessment.write(folder, manifest)
    if fit.dataset.item_values is not None:
        fit.dataset.item_values.write(folder)
    write_bundle(folder, manifest, served.task.inventory, served.task.rows, parts, fit.split.log)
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
