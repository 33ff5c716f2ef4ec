"""`whyrec tune`: an Optuna search on validation, around the settings that `train` would choose."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import tomli_w
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from whyrec.errors import DataError, SettingsError, TrainingError
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import Input, ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.evaluation.users import SAMPLE_WORK, EvaluationUsers, users_within
from whyrec.training.fitting.fitted import Fitted, fit_task
from whyrec.training.learning.checkpoints import Checkpoint
from whyrec.training.learning.process_group import ProcessGroup, pick_device
from whyrec.training.learning.trainer import Trained, Trainer
from whyrec.training.progress import console, say
from whyrec.training.recipes import RECIPES, merged
from whyrec.training.settings import Settings
from whyrec.training.tensors.task import Task

FORMAT_VERSION = 1
HEADER = "# Written by whyrec tune."
FACTORS = {
    "learning_rate": (1 / 4, 4),
    "epochs": (1 / 2, 4),
    "dimension": (1 / 2, 2),
    "temperature": (0.6, 1.6),
    "hidden_share": (1 / 2, 1.5),
    "l2": (1 / 30, 30),
}
"""Each scales one setting of every model. A setting that is zero stays so."""
OPTIONS: dict[str, list[Any]] = {
    "kgat.aggregator": ["bi-interaction", "gcn", "graphsage"],
    "kgat.depth": [1, 2, 3],
    "kgat.dropout": [0.0, 0.1, 0.3],
    "ripple.hops": [1, 2, 3],
    "ripple.set_size": [8, 16, 32],
    "sigformer.depth": [1, 2, 3],
    "sigformer.gamma": [-0.2, 0.0, 0.2, 0.4],
    "sigformer.walk_length": [1, 2, 3],
}
RANDOM_TRIALS = 6
MOST_USERS = 20_000


@dataclass(frozen=True)
class Search:
    """What `whyrec tune` was asked to do: its data, output file and budget."""

    data: Input
    reading: ReadOptions
    config: Path
    seconds: float
    n_trials: int | None = None
    """Counting those of earlier runs."""
    seed: int = 0
    device: str = "auto"

    @property
    def journal(self) -> Path:
        return self.config.with_name(f"{self.config.name}.study")


@dataclass(frozen=True)
class Space:
    """`given` is what the user asked for, and `chosen` is that with the first trial's choices."""

    given: Settings
    chosen: Settings

    def distributions(self) -> dict[str, BaseDistribution]:
        """What Optuna may draw for each parameter that is open."""
        factors = {name: FloatDistribution(*ends, log=True) for name, ends in FACTORS.items()}
        start = self.start()
        options = {
            name: CategoricalDistribution(sorted({start[name], *values}))
            for name, values in OPTIONS.items()
            if name in start
        }
        return {name: each for name, each in (factors | options).items() if name in start}

    def start(self) -> dict[str, Any]:
        """The first trial's parameters."""
        return {
            name: 1.0 if name in FACTORS else value
            for name in [*FACTORS, *OPTIONS]
            for _, _, value in self._open_settings(name)
        }

    def changes(self, parameters: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """The settings, by model, that a trial's parameters stand for."""
        changes: dict[str, dict[str, Any]] = {}
        for name, parameter in parameters.items():
            for model, key, value in self._open_settings(name):
                setting = _scaled(value, parameter) if name in FACTORS else parameter
                changes.setdefault(model, {})[key] = setting
        return changes

    def _open_settings(self, name: str) -> list[tuple[str, str, Any]]:
        """The model, key and chosen value of each setting that a parameter may change."""
        only, _, key = name.rpartition(".")
        asked = _asked_for(self.given)
        return [
            (model, key, value)
            for model in self.given.models
            if only in ("", model) and key not in asked.get(model, {})
            if (value := getattr(getattr(self.chosen, model), key)) or only
        ]


def _scaled(value: float, factor: float) -> float:
    return (
        max(round(value * factor), 2) if isinstance(value, int) else float(f"{value * factor:.3g}")
    )


def _asked_for(settings: Settings) -> dict[str, Any]:
    """The settings that come from the user, and not from the recipe."""
    asked, preset = settings.model_dump(mode="json", exclude_unset=True), RECIPES[settings.recipe]
    for name, section in preset.items():
        asked[name] = {key: v for key, v in asked[name].items() if section.get(key) != v}
    return {name: value for name, value in asked.items() if value != {}}


class _OutOfTimeError(Exception):
    pass


class _TimedTrainer(Trainer):
    deadline = float("inf")

    def train(self, *arguments: Any, **options: Any) -> Trained:
        if time.monotonic() > self.deadline:
            raise _OutOfTimeError
        return super().train(*arguments, **options)


def run_search(search: Search, settings: Settings) -> str:
    """Search until the time or the trials run out, and say what was found. The config file always
    holds the best trial so far."""
    deadline = time.monotonic() + search.seconds
    if search.config.exists() and not search.config.read_bytes().startswith(HEADER.encode()):
        raise SettingsError(f"tune did not write {search.config}, so name another with --out.")
    dataset = load_dataset(search.data, search.reading)
    split = split_for_training(dataset, search.reading, search.seed)
    group = ProcessGroup(pick_device(search.device))
    task, trainer = Task.of(dataset, split, group.device), _TimedTrainer(group, search.seed)
    if task.valid is None:
        raise DataError(f"There is nothing to tune on. {split.method}")
    users = EvaluationUsers.of(task.valid, task.inventory.n_users, task.inventory.hidden)
    study = _open_study(search, task, settings)

    def attempt(settings: Settings) -> tuple[Fitted, float]:
        console.quiet = True
        try:
            fitted = fit_task(task, settings, trainer)
        finally:
            console.quiet = False
        # Every trial is evaluated on the same users, however wide its vectors.
        n_users = min(users_within(SAMPLE_WORK, fitted.scorer), MOST_USERS)
        evaluated = users.first(study.user_attrs.get("n_users", n_users))
        study.set_user_attr("n_users", len(evaluated))
        return fitted, sum(evaluated.evaluate(fitted.scorer).headline().values()) / 2

    if done := _finished(study):
        say(f"Resuming after trial {len(done)}, from {search.journal}.")
        space = Space(settings, Settings.model_validate(study.user_attrs["chosen"]))
    else:
        say(f"Trial 1 is the {settings.recipe} recipe, as train runs it.")
        fitted, quality = attempt(settings)
        space = Space(settings, fitted.settings)
        del fitted
        study.set_user_attr("chosen", space.chosen.model_dump(mode="json"))
        study.add_trial(
            optuna.create_trial(
                params=space.start(), distributions=space.distributions(), value=quality
            )
        )
        say(f"Trial 1: {quality:.4f}")
    trainer.deadline = deadline
    while True:
        summary = _write_config(search.config, space, done := _finished(study))
        if len(done) >= (search.n_trials or float("inf")) or time.monotonic() > deadline:
            return summary
        # A seed per trial, so that a resumed search tries what an unbroken one would have.
        seed = (search.seed + 7919 * len(done)) % 2**32
        study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        trial = study.ask(space.distributions())
        changed = merged(space.chosen.model_dump(), space.changes(trial.params))
        try:
            quality = attempt(Settings.model_validate(changed))[1]
        except TrainingError:  # The loss diverged, which the search should learn from.
            quality = 0.0
        except _OutOfTimeError:
            return summary
        study.tell(trial, quality)
        say(f"Trial {len(done) + 1}: {quality:.4f} (best {study.best_value:.4f})")


def _open_study(search: Search, task: Task, settings: Settings) -> optuna.Study:
    """Its name is a hash of all that a trial depends on, so other data starts another study."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    search.config.parent.mkdir(parents=True, exist_ok=True)
    inputs = [FORMAT_VERSION, search.seed, FACTORS, OPTIONS, _asked_for(settings), settings]
    name = Checkpoint.of(Path(), task, repr(inputs)).path.stem
    try:
        storage = JournalStorage(JournalFileBackend(str(search.journal)))
    except (ValueError, KeyError, TypeError):
        raise SettingsError(f"{search.journal} is damaged. Remove it to start again.") from None
    study = optuna.create_study(
        storage=storage, study_name=name, direction="maximize", load_if_exists=True
    )
    for unfinished in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(unfinished.number, state=TrialState.FAIL)
    return study


def _finished(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def _write_config(path: Path, space: Space, trials: list[FrozenTrial]) -> str:
    """What no trial changed is left out, so that `train` still chooses it."""
    first, best = trials[0], max(trials, key=lambda trial: trial.values[0])
    summary = (
        f"Trial {trials.index(best) + 1} of {len(trials)} was best on validation: "
        f"{best.value:.4f}, against {first.value:.4f} untuned (the mean of Recall@20 and NDCG@20)."
    )
    changes = {} if best is first else space.changes(best.params)
    config = merged({"recipe": space.given.recipe} | _asked_for(space.given), changes)
    draft = path.with_name(f".{path.name}.partial")
    draft.write_text(f"{HEADER}\n# {summary}\n\n{tomli_w.dumps(config)}", "utf-8")
    draft.replace(path)
    return summary
