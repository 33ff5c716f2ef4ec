"""Quality and training time on the public data sets, beside their floors and goals.

    python -m benchmarks.quality [--only lastfm,click] [--seeds 3] [--jobs 1] [--work DIR]

Every figure comes from the real `whyrec train`, on one thread. Runs in `--work` are reused, so
empty it after changing the code. The exit status is 1 if a figure is below its floor.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

import typer

from benchmarks.runs import DATA, Run, figures_text, print_table

Pair = tuple[float, float]


class Target(NamedTuple):
    """Recall@20 and NDCG@20. `classic` is the best of tuned iALS, EASE and RP3beta."""

    classic: Pair | tuple[()]
    published: str
    floor: Pair
    goal: Pair


class Speed(NamedTuple):
    case: str
    label: str
    peer: str
    peer_seconds: float
    floor: float
    per_epoch_of: str | None = None


RANKING = {
    "amazon-music": Target(
        (0.2935, 0.1790), ".3091 / .1827 SIGformer", (0.332, 0.199), (0.350, 0.210)
    ),
    "epinions": Target((0.0953, 0.0611), ".0978 / .0602 GFormer", (0.118, 0.0752), (0.126, 0.080)),
    "kuairand": Target(
        (0.1168, 0.0582), ".1494 / .0722 SIGformer", (0.167, 0.0826), (0.178, 0.088)
    ),
    "amazon-book": Target((0.1666, 0.0975), ".1770 / .1003 EditKG", (0.179, 0.100), (0.192, 0.108)),
    "lastfm": Target((0.3600, 0.2264), "", (0.379, 0.238), (0.400, 0.252)),
    "book-crossing": Target((0.1327, 0.0691), "", (0.193, 0.133), (0.206, 0.142)),
    "movielens-split": Target((0.2640, 0.2746), "", (0.283, 0.298), (0.302, 0.318)),
    "beauty": Target((), "at 10: .1095 / .0706 CAFE", (0.200, 0.112), (0.215, 0.122)),
}
SAMPLED, PAPER = "--negatives sampled", "--recipe paper --models"
CASES = {
    **{name: (name, "") for name in RANKING},
    "beauty-without-kg": ("beauty", ""),
    "click-lastfm": ("lastfm-ctr", SAMPLED),
    "click-book-crossing": ("book-crossing-ctr", SAMPLED),
    "new-items": ("movielens-split", ""),
    "paper-sigformer": ("amazon-music", f"{PAPER} sigformer"),
    "paper-kgat": ("lastfm", f"{PAPER} kgat"),
    "paper-ripple-lastfm": ("lastfm-ctr", f"{PAPER} ripple {SAMPLED}"),
    "paper-ripple-book-crossing": ("book-crossing-ctr", f"{PAPER} ripple {SAMPLED}"),
    "time-on": ("movielens", ""),
    "time-off": ("movielens", "--set blend.time=false"),
    "epoch-kgat": ("movielens-split", f"{PAPER} kgat --set kgat.epochs=10"),
    "epoch-ripple": ("lastfm", f"{PAPER} ripple --set ripple.epochs=10"),
}
ONE_SEED = {"amazon-book", "epoch-kgat", "epoch-ripple"}
OTHERS = {
    "click-lastfm": ("Click AUC", "RippleNet .776, KGIC .859", [0.905]),
    "click-book-crossing": ("Click AUC", "RippleNet .721, KGIC .775", [0.818]),
    "paper-sigformer": ("`paper` SIGformer", "its authors' code .3079 / .1822", [0.300, 0.177]),
    "paper-kgat": ("`paper` KGAT", "RecBole 1.2.1 .2307 / .1265", [0.2307, 0.1265]),
    "paper-ripple-lastfm": ("`paper` ripple attention, click AUC", "RippleNet .776", [0.770]),
    "paper-ripple-book-crossing": (
        "`paper` ripple attention, click AUC",
        "RippleNet .721",
        [0.715],
    ),
}
SPEEDS = [
    Speed("amazon-music", "default", "official SIGformer", 254, 10),
    Speed("paper-sigformer", "`paper` SIGformer", "official SIGformer", 254, 4),
    Speed("movielens-split", "default", "RecBole KGAT", 571, 8),
    Speed("epoch-kgat", "`paper` KGAT, per epoch", "RecBole KGAT", 21, 4, "kgat"),
    Speed("lastfm", "default", "RecBole KGAT", 81, 2),
    Speed("paper-kgat", "`paper` KGAT", "RecBole KGAT", 81, 3),
    Speed("epoch-ripple", "`paper` ripple, per epoch", "RecBole RippleNet", 120, 20, "ripple"),
]
TIMING_NOISE = 0.15
BELOW = "**below the floor**"
Runs = dict[str, list[Run]]


def _plan(cases: list[str], n_seeds: int, data: Path, work: Path) -> Runs:
    runs: Runs = {}
    for case in cases:
        name, flags = CASES[case]
        for seed in range(1 if case in ONE_SEED else n_seeds):
            source = data / name
            if case == "new-items":
                from benchmarks.new_items import write_without_new_items

                write_without_new_items(source, source := work / f"new-items-data-{seed}", seed)
            if case == "beauty-without-kg":
                source = _without_kg(source, work / "beauty-without-kg-data")
            run = Run(source, tuple(flags.split()), seed, work / f"{case}-{seed}")
            runs.setdefault(case, []).append(run)
    return runs


def _without_kg(source: Path, folder: Path) -> Path:
    """A copy of a data set without its file of facts. Those in the items file stay."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("kg.*"), dirs_exist_ok=True)
    return folder


def _mean(runs: list[Run], figure: Callable[[dict[str, Any]], float]) -> float:
    return fmean(figure(run.result()) for run in runs)


def _ranking(runs: list[Run], part: str = "test") -> list[float]:
    figures = [run.result()["metrics"][part] for run in runs]
    return [fmean(each[name] for each in figures) for name in ("recall@20", "ndcg@20")]


def _verdict(ours: Sequence[float], floor: Sequence[float], goal: Sequence[float] = ()) -> str:
    def reaches(bar: Sequence[float]) -> bool:
        return all(value >= least for value, least in zip(ours, bar, strict=True))

    if goal and reaches(goal):
        return "goal"
    return "floor" if reaches(floor) else BELOW


def _ranking_rows(runs: Runs) -> Iterator[list[str]]:
    for name, target in RANKING.items():
        if name in runs:
            ours = _ranking(runs[name])
            yield [
                name,
                figures_text(_ranking(runs[name], "test_popularity")),
                figures_text(target.classic),
                target.published,
                f"**{figures_text(ours)}**",
                figures_text(target.floor),
                figures_text(target.goal),
                " / ".join(f"{a / b - 1:+.1%}" for a, b in zip(ours, target.goal, strict=True)),
                _verdict(ours, target.floor, target.goal),
            ]


def _other_rows(runs: Runs) -> Iterator[list[str]]:
    for case, (label, reference, floor) in OTHERS.items():
        if case in runs:
            ours = (
                [_mean(runs[case], lambda result: result["click"]["users_with_a_like"]["auc"])]
                if SAMPLED in CASES[case][1]
                else _ranking(runs[case])
            )
            cells = [f"**{figures_text(ours)}**", figures_text(floor), _verdict(ours, floor)]
            yield [f"{label}, {CASES[case][0]}", reference, *cells]
    if "beauty-without-kg" in runs:
        ours = _ranking(runs["beauty-without-kg"])
        yield ["beauty without `kg.csv.gz`", "", f"**{figures_text(ours)}**", "", ""]
    if "new-items" in runs:
        from benchmarks.new_items import new_item_recalls

        pairs = [new_item_recalls(run.data, run.artifacts, run.seed) for run in runs["new-items"]]
        recall, rival = map(fmean, zip(*pairs, strict=True))
        yield [
            "New items, Recall@20, movielens-split",
            f"TF-IDF neighbours {figures_text([rival])}",
            f"**{figures_text([recall])}**",
            figures_text([2 * rival]),
            _verdict([recall], [2 * rival]),
        ]
    if {"time-on", "time-off"} <= runs.keys():
        ours, timeless = _ranking(runs["time-on"]), _ranking(runs["time-off"])
        gains = " / ".join(f"{a / b - 1:+.1%}" for a, b in zip(ours, timeless, strict=True))
        yield [
            "Fading by time, movielens split by time",
            f"`blend.time=false` {figures_text(timeless)}",
            f"**{figures_text(ours)}** ({gains})",
            "",
            "",
        ]


def _seconds(runs: list[Run], per_epoch_of: str | None) -> float:
    if per_epoch_of is None:
        return _mean(runs, lambda result: result["cpu_seconds"])
    curves = [run.result()["curves"][per_epoch_of] for run in runs]
    return fmean(curve["step_seconds"] / curve["epochs"][-1] for curve in curves)


def _speed_rows(runs: Runs) -> Iterator[list[str]]:
    for speed in SPEEDS:
        if speed.case in runs:
            seconds = _seconds(runs[speed.case], speed.per_epoch_of)
            ratio = speed.peer_seconds / seconds
            verdict = _verdict([ratio], [speed.floor], [2 * speed.floor])
            if verdict == BELOW and ratio * (1 + TIMING_NOISE) >= speed.floor:
                verdict = "floor, within noise"
            yield [
                CASES[speed.case][0],
                speed.label,
                f"{speed.peer} {speed.peer_seconds} s",
                f"{seconds:.2f} s" if speed.per_epoch_of else f"{seconds:.1f} s",
                f"**{ratio:.1f}x**",
                f"{speed.floor}x",
                f"{2 * speed.floor}x",
                verdict,
            ]


def _cost_rows(runs: Runs) -> Iterator[list[str]]:
    for case, own in runs.items():
        peak = max(run.result()["peak_bytes"] for run in own)
        yield [case, str(len(own)), f"{_seconds(own, None):.1f}", f"{peak / 2**30:.2f}"]


def _report(runs: Runs) -> bool:
    """Print the tables, and say whether every floor holds."""
    tables = {
        "Ranking quality: Recall@20 / NDCG@20 on test": (
            "Data|Popularity|Best of iALS, EASE, RP3beta|Best published|whyrec|Floor|Goal"
            "|Against the goal|Reaches",
            list(_ranking_rows(runs)),
        ),
        "Other measures": ("Measure|Reference|whyrec|Floor|Reaches", list(_other_rows(runs))),
        "Training speed: CPU seconds on one thread": (
            "Data|Run|Peer|whyrec|Faster by|Floor|Goal|Reaches",
            list(_speed_rows(runs)),
        ),
        "Cost of a run": ("Run|Seeds|CPU seconds|Peak GiB", list(_cost_rows(runs))),
    }
    for title, (header, rows) in tables.items():
        print_table(title, header.split("|"), rows)
    return not any(BELOW in row for _, rows in tables.values() for row in rows)


def main(
    only: Annotated[
        str, typer.Option(help=f"Some of {', '.join(CASES)}; or a first word, such as paper.")
    ] = "",
    seeds: Annotated[int, typer.Option(min=1)] = 3,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at a time.")] = 1,
    work: Annotated[Path | None, typer.Option(help="Where runs are kept and reused.")] = None,
    data: Annotated[Path, typer.Option(help="The folder of public data sets.")] = DATA,
) -> None:
    """Print the quality and training speed tables as Markdown."""
    cases = [] if only else list(CASES)
    for name in filter(None, only.split(",")):
        if not (found := [case for case in CASES if f"{case}-".startswith(f"{name}-")]):
            raise typer.BadParameter(f"There is no run named {name}.", param_hint="--only")
        cases += [case for case in found if case not in cases]
    if absent := {CASES[case][0] for case in cases if not (data / CASES[case][0]).is_dir()}:
        typer.echo(f"Skipped, since {data} lacks them: {', '.join(sorted(absent))}.", err=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(jobs) as pool:
        present = [case for case in cases if CASES[case][0] not in absent]
        runs = _plan(present, seeds, data, work or Path(scratch))
        list(pool.map(Run.result, [run for own in runs.values() for run in own]))
        if not _report(runs):
            raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
