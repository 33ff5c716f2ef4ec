"""Two gloo processes against one, each on one thread: `python -m benchmarks.distributed`.

Steps are timed by the clock, so leave both cores free. Early stopping can end the two runs at
different epochs, so each model's time is taken per epoch, over the epochs of the one process.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.runs import DATA, Run, print_table

SPEEDUP, NDCG_SHARE = 1.5, 0.98


def main(
    data: Annotated[Path, typer.Argument()] = DATA / "amazon-book",
    work: Annotated[Path | None, typer.Option(help="Keeps runs; share it with `quality`.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        folder = work or Path(scratch)
        one = Run(data, (), 0, folder / f"{data.name}-0").result()
        two = Run(data, (), 0, folder / f"{data.name}-two-processes", n_processes=2).result()
    epochs = {name: len(curve["losses"]) for name, curve in one["curves"].items()}
    seconds = [
        sum(c["step_seconds"] / len(c["losses"]) * epochs[m] for m, c in run["curves"].items())
        for run in (one, two)
    ]
    ndcg = [run["metrics"]["test"]["ndcg@20"] for run in (one, two)]
    speedup, share = seconds[0] / seconds[1], ndcg[1] / ndcg[0]
    rows = [
        ["Seconds in steps", *(f"{s:.0f}" for s in seconds), f"{speedup:.2f}x", f"{SPEEDUP}x"],
        ["NDCG@20 on test", *(f"{n:.4f}" for n in ndcg), f"{share:.1%}", f"{NDCG_SHARE:.0%}"],
    ]
    print_table(data.name, ["Measure", "One process", "Two", "Two against one", "Floor"], rows)
    if speedup < SPEEDUP or share < NDCG_SHARE:
        raise SystemExit("Two processes are short of a floor.")


if __name__ == "__main__":
    typer.run(main)
