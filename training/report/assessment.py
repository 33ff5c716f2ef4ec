"""Evaluating a fitted model on its holdouts, for the manifest and the report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from whyrec.arrays import Floats, Ints
from whyrec.history import History
from whyrec.lists.click import Calibration, click_features, sigmoid
from whyrec.storage.bundle import REPORT
from whyrec.storage.manifest import Manifest
from whyrec.storage.metrics import LIVE_TRENDS
from whyrec.training.dataset import Holdout, Split
from whyrec.training.evaluation.replayed import Replayed
from whyrec.training.evaluation.rules import Rule, SimpleRules
from whyrec.training.evaluation.users import (
    LEAST_SAMPLE,
    SAMPLE_WORK,
    EvaluationUsers,
    Outcome,
    users_within,
)
from whyrec.training.fitting.calibration import ripples_of
from whyrec.training.fitting.fitted import Fitted
from whyrec.training.report.alone import parts_alone
from whyrec.training.report.figures import FIGURES, Blocks, Clicks, Figures, Rules, TrainingCurve
from whyrec.training.report.measuring import Meter, Trial, click_figures, replay_figures
from whyrec.training.report.page import render_page

TEST_FILE_WORK = 4e12
"""Users x items x width: up to here, every user of a test file is ranked."""
MOST_TEST_USERS = 20_000
MOST_SIDE_USERS = 3000
"""For validation. Blocks and clicks get a quarter of the test users, up to as many."""


@dataclass(frozen=True)
class Assessment:
    """A fitted model, and how its lists did on each holdout."""

    fitted: Fitted
    split: Split
    notes: list[str]
    calibration: Calibration
    trials: dict[Literal["valid", "test"], Trial]
    rules: dict[Rule, Outcome]
    """Every simple rule on validation, strongest first."""
    replays: dict[Literal["valid", "test"], Replayed] = field(default_factory=dict)

    @property
    def headline(self) -> dict[str, dict[str, float]]:
        """The manifest's `metrics`, as `whyrec.storage.metrics` reads them."""
        figures: dict[str, dict[str, float]] = {}
        for name, trial in self.trials.items():
            figures |= {name: trial.ours.headline(), f"{name}_popularity": trial.popular.headline()}
            figures[f"{name}_{trial.rule.name}"] = trial.rival.headline()
        for name, replayed in self.replays.items():
            if replayed.follows_trends:
                figures[f"{name}_replay"] = replayed.headline(replayed.ours)
                figures[f"{name}_{LIVE_TRENDS}"] = replayed.headline(replayed.rule)
        return figures

    @property
    def n_valid_users(self) -> int:
        """On how many users the validation figures rest, at least."""
        counts = [len(self.trials["valid"].users)] if "valid" in self.trials else []
        if (replayed := self.replays.get("valid")) and replayed.follows_trends:
            counts.append(replayed.n_users)
        return min(counts, default=0)

    def write(self, folder: Path, manifest: Manifest) -> None:
        """Write `figures.json` and `report.html` into a version folder."""
        figures = self.figures(manifest)
        (folder / FIGURES).write_text(figures.model_dump_json(indent=1), "utf-8")
        (folder / REPORT).write_text(render_page(figures, manifest), "utf-8")

    def meter(self, manifest: Manifest) -> Meter:
        """What turns this model's lists into figures."""
        known, sampled = self.fitted.task.inventory, manifest.reading.get("negatives") == "sampled"
        return Meter(known.item_ids, known.titles, known.hidden, sampled)

    def figures(self, manifest: Manifest) -> Figures:
        """On the test rows or, where there are none, on validation."""
        curves = {
            name: TrainingCurve(**{key: getattr(curve, key) for key in TrainingCurve.model_fields})
            for name, curve in self.fitted.learned.curves.items()
        }
        if not self.trials:
            return Figures(model=manifest.version, notes=self.notes, curves=curves)
        name, trial = list(self.trials.items())[-1]
        meter = self.meter(manifest)
        n_side = min(max(len(trial.users) // 4, LEAST_SAMPLE), MOST_SIDE_USERS)
        return Figures(
            model=manifest.version,
            notes=self.notes,
            ranking=meter.ranking(name, trial),
            rules=self._rules(meter),
            replay=replay_figures(*list(self.replays.items())[-1]) if self.replays else None,
            blocks=self._blocks(trial, meter, n_side),
            click=self._clicks(self.split.test, n_side) if self.split.test else None,
            curves=curves,
        )

    def _rules(self, meter: Meter) -> Rules | None:
        if (trial := self.trials.get("valid")) is None:
            return None
        outcomes = {"whyrec": trial.ours} | {rule.name: own for rule, own in self.rules.items()}
        rankers = {name: meter.quality(outcome) for name, outcome in outcomes.items()}
        return Rules(n_users=len(trial.users), rankers=rankers)

    def _blocks(self, trial: Trial, meter: Meter, n_users: int) -> Blocks:
        users = trial.users.first(min(n_users, users_within(SAMPLE_WORK / 4, self.fitted.scorer)))
        outcomes = {"blend": trial.ours[: len(users)]}
        outcomes |= {name: users.evaluate(scorer) for name, scorer in parts_alone(self.fitted)}
        outcomes["popularity"] = trial.popular[: len(users)]
        outcomes[trial.rule.name] = trial.rival[: len(users)]
        rankers = {name: meter.quality(outcome) for name, outcome in outcomes.items()}
        return Blocks(n_users=len(users), rankers=rankers)

    def _clicks(self, holdout: Holdout, n_users: int) -> Clicks | None:
        calibration = self.calibration
        scorer, ripples = self.fitted.scorer, ripples_of(self.fitted)

        def predict(history: History, items: Ints) -> Floats:
            return sigmoid(click_features(scorer, ripples, history, items) @ calibration.weights)

        return click_figures(
            predict,
            holdout,
            scorer,
            self.fitted.task.inventory.n_users,
            relative=bool(calibration.relative),
            most_users=n_users,
        )


def assess(fitted: Fitted, split: Split, notes: list[str], calibration: Calibration) -> Assessment:
    """Evaluate a model that has not learned from the split's holdouts.

    It is compared with the simple rule that is strongest on validation, or else with popularity.
    """
    task, scorer = fitted.task, fitted.scorer
    n_test_users = min(users_within(SAMPLE_WORK, scorer), MOST_TEST_USERS)
    trials: dict[Literal["valid", "test"], Trial] = {}
    rules = SimpleRules(task.rows, split.log, task.inventory.n_items, task.repeats)
    on_validation: dict[Rule, Outcome] = {}

    def run(name: Literal["valid", "test"], holdout: Holdout | None, n_users: int) -> None:
        if holdout is None or not holdout.targets.is_like.any():
            return
        everyone = EvaluationUsers.of(holdout, task.inventory.n_users, task.inventory.hidden)
        is_file = name == "test" and len(holdout.history) == len(split.refit or split.train)
        is_whole = is_file and len(everyone) <= users_within(TEST_FILE_WORK, scorer)
        users = everyone if is_whole else everyone.first(n_users)
        if name == "valid":
            on_validation.update(rules.each_at_its_best(users))
        strongest = next(iter(on_validation), Rule())
        trials[name] = Trial.of(users, len(everyone), scorer, rules, strongest)

    run("valid", split.valid, min(users_within(SAMPLE_WORK / 4, scorer), MOST_SIDE_USERS))
    run("test", split.test, n_test_users)
    return Assessment(fitted, split, notes, calibration, trials, on_validation)
