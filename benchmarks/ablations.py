"""What each part and each of the papers' studies is worth, on validation.

    python -m benchmarks.ablations [--only lastfm] [--rows kgat] [--seeds 1] [--jobs 1] [--work DIR]

Settings are chosen once per data set. A row retrains only the models that it changes, and fits the
blend again. Rows in `--work` are reused, so empty it after changing the code.
"""

import json
import re
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer

from benchmarks.runs import DATA, figures_text, print_table
from whyrec.training.comparisons.without import without_graph, without_negatives
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import split_for_training
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.fitted import Fitted, fit_task
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import Trained, Trainer
from whyrec.training.model_settings import ModelName, ModelSettings
from whyrec.training.progress import console
from whyrec.training.recipes import merged, resolve_settings
from whyrec.training.report.alone import block_alone
from whyrec.training.report.figures import Estimate
from whyrec.training.settings import Settings
from whyrec.training.tensors.task import Task

DATA_SETS = "lastfm,amazon-music,movielens-split"
MODELS = ("kgat", "ripple", "sigformer")
MOST_USERS = 5000
Result = dict[str, list[list[float]]]
"""Each user's recall and NDCG, under `blend` and `alone`. Empty where a row changes nothing."""


@dataclass(frozen=True)
class Row:
    """A value in `changes` may be a function of the chosen one."""

    label: str
    changes: dict[str, Any] = field(default_factory=dict)
    block: str | None = None
    lessen: Callable[[Task], Task | None] | None = None


def _studies(model: str, **values: list[Any]) -> list[Row]:
    shared: dict[str, list[Any]] = {
        "schedule": ["cosine", "constant"],
        "hardness": [1.0, 1.5],
        "residual": [False, True],
    }
    return [
        Row(f"{model} as chosen", block=model),
        *(
            Row(f"{model}.{key} = {str(value).lower()}", {model: {key: value}}, model)
            for key, options in (values | shared).items()
            for value in options
        ),
        Row(f"{model}.epochs x 3", {model: {"epochs": lambda chosen: 3 * chosen}}, model),
    ]


BASE = Row("everything")
TABLES = {
    "Parts of the blend": [
        BASE,
        *(Row(f"without {m}", {"models": [n for n in MODELS if n != m]}) for m in MODELS[:2]),
        Row("without sigformer and its spectrum", {"models": list(MODELS[:2])}),
        Row("without the spectrum", {"spectrum": {"enabled": False}}),
        Row("without the co-liked term", {"blend": {"neighbours": 0}}),
        Row("without popularity", {"blend": {"popularity": False}}),
        Row("without weights by length", {"blend": {"by_length": False}}),
        Row(
            "without the graph",
            lessen=lambda task: without_graph(task) if len(task.inventory.graph.tails) else None,
        ),
        Row(
            "without negative edges",
            lessen=lambda task: None if task.rows.is_like.all() else without_negatives(task),
        ),
    ],
    "KGAT": _studies(
        "kgat",
        aggregator=["bi-interaction", "gcn", "graphsage"],
        depth=[1, 2, 3, 4],
        transr=[True, False],
        attention=[True, False],
    ),
    "Ripple attention": _studies(
        "ripple", hops=[1, 2, 3], set_size=[4, 8, 32], dimension=[16, 32], lambda2=[0, 0.01, 0.1]
    ),
    "SIGformer": _studies(
        "sigformer",
        spectral_encoding=[True, False],
        path_encoding=[True, False],
        negative_edges=[True, False],
        gamma=[-0.2, 0, 0.2, 0.6],
        beta=[-0.3, 0, 1],
        walk_length=[1, 2, 3],
    ),
}


class KeepingTrainer(Trainer):
    """Gives back a model that the first fit trained, when it is asked for the same again."""

    def __init__(self, seed: int) -> None:
        super().__init__(ProcessGroup(torch.device("cpu")), seed)
        self.is_keeping = True
        self._kept: dict[object, tuple[Trained, torch.Tensor]] = {}

    def train(self, name: ModelName, settings: ModelSettings, task: Task, *rest: Any) -> Trained:
        key = (name, settings.model_dump_json(), id(task.rows), id(task.inventory))
        trained, state = self._kept.get(key) or (
            super().train(name, settings, task, *rest),
            torch.get_rng_state(),
        )
        if self.is_keeping:
            self._kept[key] = trained, state
        torch.set_rng_state(state)
        return trained


class Bench:
    """One data set and seed."""

    def __init__(self, data: Path, seed: int, work: Path) -> None:
        self.data, self.seed, self.folder = data, seed, work / f"{data.name}-{seed}"

    def results(self, labels: list[str]) -> dict[str, Result]:
        torch.set_num_threads(1)
        console.quiet = True
        self.folder.mkdir(parents=True, exist_ok=True)
        rows = {row.label: row for table in TABLES.values() for row in table}
        paths = {
            label: self.folder / (re.sub(r"[^\w.-]+", "_", label) + ".json") for label in labels
        }
        for label, path in paths.items():
            if not path.exists():
                path.write_text(json.dumps(self._measure(rows[label])))
                print(f"{self.folder.name}: {label}", file=sys.stderr)
        return {label: json.loads(path.read_text()) for label, path in paths.items()}

    @cached_property
    def _base(self) -> tuple[Fitted, Trainer]:
        dataset, trainer = load_dataset(self.data, ReadOptions()), KeepingTrainer(self.seed)
        split = split_for_training(dataset, ReadOptions(), self.seed)
        fitted = fit_task(Task.of(dataset, split, trainer.team.device), resolve_settings(), trainer)
        trainer.is_keeping = False
        return fitted, trainer

    def _measure(self, row: Row) -> Result:
        fitted, trainer = self._base
        if row.changes or row.lessen:
            chosen = fitted.choices.settings.model_dump(mode="json")
            settings = merged(chosen, _resolved(row.changes, chosen))
            task = row.lessen(fitted.task) if row.lessen else fitted.task
            if task is None or (task is fitted.task and settings == chosen):
                return {}
            fitted = fit_task(task, Settings.model_validate(settings), trainer)
        valid, known = fitted.task.valid, fitted.task.inventory
        assert valid is not None
        panel = EvaluationUsers.of(valid, known.n_users, known.hidden).first(MOST_USERS)
        outcomes = {"blend": panel.evaluate(fitted.scorer)}
        if row.block:
            outcomes["alone"] = panel.evaluate(block_alone(fitted, row.block))
        return {
            name: [outcome.per_user(measure).tolist() for measure in ("recall", "ndcg")]
            for name, outcome in outcomes.items()
        }


def _resolved(changes: Any, chosen: Any) -> Any:
    if isinstance(changes, dict):
        return {key: _resolved(value, chosen[key]) for key, value in changes.items()}
    return changes(chosen) if callable(changes) else changes


def _cell(seeds: list[dict[str, Result]], row: Row, first: Row, column: str) -> str:
    """Against the table's first row: an arrow where the paired interval of NDCG excludes zero."""
    if not any(results[row.label] for results in seeds):
        return ""
    ours, base = (
        np.mean([(results[each.label] or results[first.label])[column] for results in seeds], 0)
        for each in (row, first)
    )
    return figures_text(ours.mean(axis=1)) + ["", " ↑", " ↓"][Estimate.of(ours[1] - base[1]).sign]


def main(
    only: Annotated[str, typer.Option(help="Data sets with a valid file.")] = DATA_SETS,
    rows: Annotated[str, typer.Option(help="A pattern that the rows' labels must hold.")] = "",
    seeds: Annotated[int, typer.Option(min=1)] = 1,
    jobs: Annotated[int, typer.Option(min=1, help="Data sets and seeds at a time.")] = 1,
    work: Annotated[Path | None, typer.Option(help="Where rows are kept and reused.")] = None,
    data: Annotated[Path, typer.Option(help="The folder of public data sets.")] = DATA,
) -> None:
    """Print the ablation tables as Markdown."""
    names = [name for name in only.split(",") if (data / name / "valid.csv").is_file()]
    if absent := set(only.split(",")) - set(names):
        typer.echo(f"Skipped, with no valid.csv in {data}: {', '.join(sorted(absent))}.", err=True)
    tables = {
        title: [table[0], *(row for row in table[1:] if re.search(rows, row.label))]
        for title, table in TABLES.items()
        if any(re.search(rows, row.label) for row in table)
    }
    labels = [row.label for table in tables.values() for row in table]
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as scratch, pool:
        benches = {
            name: [Bench(data / name, seed, work or Path(scratch)) for seed in range(seeds)]
            for name in names
        }
        pending = {n: [pool.submit(b.results, labels) for b in own] for n, own in benches.items()}
        results = {name: [each.result() for each in own] for name, own in pending.items()}
    for title, table in tables.items():
        kinds = ["alone", "blend"] if table[0].block else ["blend"]
        columns = [(name, kind) for name in names for kind in kinds]
        lines = [
            [row.label, *(_cell(results[name], row, table[0], kind) for name, kind in columns)]
            for row in table
        ]
        header = [title, *(f"{name}, {kind}" for name, kind in columns)]
        print_table(title, header, [line for line in lines if any(line[1:])])
    print(
        f"Recall@20 / NDCG@20 on validation, the mean of {seeds} seed{'s' * (seeds > 1)}. An arrow "
        "marks a change in NDCG from the first row whose 95% interval, paired by user, excludes "
        "zero. A cell is empty where the row changes nothing."
    )


if __name__ == "__main__":
    typer.run(main)
