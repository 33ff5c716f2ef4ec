"""What each trained model, each other part of the score and each paper's mechanism adds, on test.

    python -m benchmarks.ablations [--only beauty] [--rows kgat] [--set kgat.depth=3] [--work DIR]

Each data set is fitted once, with default settings. A row then leaves parts out, or trains one
model again with one setting changed, and weighs the parts again on validation. Fits and rows in
`--work` are reused, so empty it after changing the code.
"""

import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from benchmarks.runs import DATA, figures_text, print_table
from whyrec.arrays import Floats
from whyrec.training.closed_form.content import content_of
from whyrec.training.closed_form.fact_regression import FactRidge
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.fitted import Fitted, fit_task, with_parts
from whyrec.training.fitting.network_settings import filled
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import MODELS, Trainer
from whyrec.training.parts.base import FitContext, Learned
from whyrec.training.parts.registry import fit_parts
from whyrec.training.progress import console
from whyrec.training.recipes import resolve_settings
from whyrec.training.report.alone import block_alone
from whyrec.training.report.figures import Estimate
from whyrec.training.tensors.task import Task

DATA_SETS = "beauty,amazon-book,kuairand,movielens-split"
MOST_USERS = 10_000
MECHANISMS = [
    "kgat.depth=1",
    "kgat.transr=false",
    "kgat.attention=false",
    "ripple.hops=1",
    "ripple.attention=false",
    "sigformer.negative_edges=false",
    "sigformer.spectral_encoding=false",
    "sigformer.path_encoding=false",
]
ON_FACTS = ("kgat.transr", "kgat.attention")
NOT_FITTED_AGAIN = ["spectrum.enabled=false", "blend.neighbours=0", "sequence.enabled=false"]


@dataclass(frozen=True)
class Row:
    """A variant of the default model: without some parts, or with one model's setting changed."""

    label: str
    without: tuple[str, ...] = ()
    assignment: str | None = None


DEFAULT = Row("default")
NO_MODELS = Row("`--models none`", tuple(MODELS))
ONE_MODEL = [Row(f"`--models {name}`", tuple(set(MODELS) - {name})) for name in MODELS]
OTHER_PARTS = [
    Row(f"without {name}", (name,)) for name in ("spectrum", "paths", "neighbours", "text")
]


class Bench:
    """One data set, its default fit, and the rows that have been measured on it."""

    def __init__(self, data: Path, seed: int, work: Path) -> None:
        self.data, self.folder = data, work / f"{data.name}-{seed}"
        self._trainer = Trainer(ProcessGroup(torch.device("cpu")), seed)
        self.folder.mkdir(parents=True, exist_ok=True)

    def measured(self, row: Row) -> dict[str, Floats]:
        """Each user's recall and NDCG, `[2, n_users]`, for the served `score` and for each model
        that was judged alone. It is empty if the row changes nothing on this data."""
        path = self.folder / (re.sub(r"[^\w.]+", "-", row.label).strip("-") + ".npz")
        if not path.exists():
            np.savez(path, allow_pickle=False, **self._measure(row))
            print(f"{self.folder.name}: {row.label}", file=sys.stderr)
        with np.load(path) as arrays:
            return dict(arrays)

    @cached_property
    def _prepared(self) -> tuple[Fitted, EvaluationUsers]:
        dataset, kept = load_dataset(self.data, ReadOptions()), self.folder / "fitted.pt"
        split = split_for_training(dataset, ReadOptions(), self._trainer.seed)
        if not kept.exists():
            task = Task.of(dataset, split, self._trainer.group.device)
            torch.save(fit_task(task, resolve_settings(), self._trainer), kept)
        assert split.test is not None
        users = EvaluationUsers.of(split.test, dataset.inventory.n_users, dataset.inventory.hidden)
        return torch.load(kept, weights_only=False), users.first(MOST_USERS)

    def _measure(self, row: Row) -> dict[str, Floats]:
        (fitted, users), alone = self._prepared, list(MODELS) if row is DEFAULT else []
        parts = {*fitted.learned.blocks, *fitted.learned.terms}
        if row.assignment:
            if (changed := self._retrained(fitted, row.assignment)) is None:
                return {}
            fitted, alone = with_parts(changed, parts), [row.assignment.split(".")[0]]
        elif row.without:
            if parts.isdisjoint(row.without):
                return {}
            fitted = with_parts(fitted, parts - set(row.without))
        scorers = {"score": fitted.scorer} | {name: block_alone(fitted, name) for name in alone}
        outcomes = {name: users.evaluate(scorer) for name, scorer in scorers.items()}
        return {
            name: np.stack([outcome.per_user("recall"), outcome.per_user("ndcg")])
            for name, outcome in outcomes.items()
        }

    def _retrained(self, fitted: Fitted, assignment: str) -> Fitted | None:
        """The fit with one model trained again, or None if the setting has no effect here."""
        task, name = fitted.task, assignment.split(".")[0]
        # The paths in the score follow `kgat.attention` too, and no other setting of a model.
        only_this = [f"models={name}", f"blend.paths={assignment.startswith('kgat.attention=')}"]
        settings = resolve_settings(assignments=[assignment, *only_this, *NOT_FITTED_AGAIN])
        chosen = getattr(fitted.settings, name)
        shared = chosen.model_dump(include={"dimension", "temperature", "beta"})
        model = filled(getattr(settings, name), shared, task)
        if (
            model.model_dump() == chosen.model_dump()
            or (assignment.startswith(ON_FACTS) and not len(task.inventory.graph.tails))
            or (assignment.startswith("sigformer.negative_edges") and task.rows.is_like.all())
        ):
            return None
        settings = settings.model_copy(update={name: model})
        ridge = FactRidge(content_of(task.inventory, task.rows, settings.blend.text), task.is_cold)
        again = fit_parts(FitContext(task, settings, self._trainer, ridge, Learned(), None))
        changed = again.only([name, "paths"])
        return replace(fitted, learned=fitted.learned | Learned(changed.blocks, changed.terms))


def change_text(ours: Floats, base: Floats) -> str:
    """The change in mean NDCG, as a share of the base's, with its paired 95% interval."""
    change = Estimate.of((ours[1] - base[1]) / base[1].mean())
    text = f"{change.value:+.1%} ± {100 * (change.margin or 0):.1f}"
    return f"**{text}**" if change.sign else text


def score_cells(bench: Bench, base: Row, rows: Sequence[Row]) -> list[str]:
    """The served score's figures for `base`, then for each row with its change from `base`."""
    first = bench.measured(base)["score"]
    results = [bench.measured(row).get("score") for row in rows]
    return [figures_text(first.mean(axis=1))] + [
        "" if ours is None else f"{figures_text(ours.mean(axis=1))}, {change_text(ours, first)}"
        for ours in results
    ]


def setting_cells(bench: Bench, rows: Sequence[Row]) -> list[str]:
    """For each row, the change in the model alone, then in the served score."""
    default = bench.measured(DEFAULT)
    return [
        " / ".join(change_text(ours, default[name]) for name, ours in [*result.items()][::-1])
        for result in map(bench.measured, rows)
    ]


def main(
    only: Annotated[str, typer.Option(help="Data sets with valid and test files.")] = DATA_SETS,
    rows: Annotated[str, typer.Option(help="A pattern that the rows' labels must hold.")] = "",
    assignments: Annotated[
        list[str] | None, typer.Option("--set", help="A model's setting, to add as a row.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    work: Annotated[Path | None, typer.Option(help="Where fits and rows are kept.")] = None,
    data: Annotated[Path, typer.Option(help="The folder of public data sets.")] = DATA,
) -> None:
    """Print the ablation tables as Markdown."""
    torch.set_num_threads(1)
    console.quiet = True
    names = [name for name in only.split(",") if (data / name / "test.csv").is_file()]
    if absent := set(only.split(",")) - set(names):
        typer.echo(f"Skipped, with no test.csv in {data}: {', '.join(sorted(absent))}.", err=True)
    changes = [Row(f"`{each}`", assignment=each) for each in [*MECHANISMS, *(assignments or [])]]
    models, parts, settings = (
        [row for row in table if re.search(rows, row.label)]
        for table in (ONE_MODEL, OTHER_PARTS, changes)
    )
    tables = {
        "Trained models": [NO_MODELS, *models, DEFAULT],
        "Other parts": [DEFAULT, *parts] if parts else [],
        "Settings: the model alone / the served score": settings,
    }
    columns = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            bench = Bench(data / name, seed, work or Path(scratch))
            of_models = score_cells(bench, NO_MODELS, [*models, DEFAULT])
            of_parts = score_cells(bench, DEFAULT, parts)
            columns.append((of_models, of_parts, setting_cells(bench, settings)))
    for number, (title, table) in enumerate(tables.items()):
        lines = [
            [row.label, *(cells[number][line] for cells in columns)]
            for line, row in enumerate(table)
        ]
        print_table(title, [title, *names], lines)
    print(
        "Recall@20 / NDCG@20 on test, and the change in NDCG with its 95% interval, paired by "
        "user. A change is bold where its interval excludes zero. A cell is empty where the row "
        "changes nothing."
    )


if __name__ == "__main__":
    typer.run(main)
