"""The benchmarks in turn, each using the models that earlier ones trained.

    python -m benchmarks speed       every speed figure
    python -m benchmarks             quality, ablations and explanations too
    python -m benchmarks training serving

The exit status is 1 if one fails, or finds a figure below its floor.
"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.quality import SPEEDS
from benchmarks.runs import DATA, Run
from whyrec.training.sample import write_sample

SPEED = ["training", "distributed", "reading", "scale", "serving", "stock", "routes", "commands"]
WORDS = ["new_items", "similar", "short_histories"]
FORWARD = ["retail", "replay"]
QUALITY = ["quality", "next_item", *FORWARD, *WORDS, "ablations", "explanations", "promotion"]
EVERYTHING = [*QUALITY, *SPEED[1:]]


def _models(work: Path) -> list[Run]:
    """The sample, MovieLens and Amazon-Book. `quality` shares the last two."""
    if not (sample := work / "sample").exists():
        write_sample(sample)
    named = {"sample": sample, "time-on": DATA / "movielens", "amazon-book": DATA / "amazon-book"}
    runs = [Run(data, (), 0, work / f"{name}-0") for name, data in named.items()]
    for run in runs:
        run.result()
    return runs


def _arguments(name: str, work: Path) -> list[object]:
    """The module and its arguments. Models that it needs are trained first."""
    simulated = work / "scale" / "10000000"
    match name:
        case "quality" | "next_item" | "distributed" | "explanations":
            return [name, "--work", work]
        case "new_items" | "similar" | "short_histories" | "retail" | "replay":
            return [name, "--work", work]
        case "training":
            cases = ",".join([*(speed.case for speed in SPEEDS), "amazon-book"])
            return ["quality", "--work", work, "--seeds", 1, "--only", cases]
        case "ablations" | "scale":
            return [name, "--work", work / name]
        case "serving":
            _, films, books = _models(work)
            return [name, books.artifacts, films.artifacts]
        case "stock":
            return [name, _models(work)[2].artifacts]
        case "routes" | "commands":
            pairs = [(run.data, run.artifacts) for run in _models(work)]
            if simulated.exists():
                pairs.append((simulated / "data", simulated / "artifacts"))
            return [name, *(path for pair in pairs for path in pair[name == "routes" :])]
    return [name]


def main(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
) -> None:
    known = ["speed", "training", *EVERYTHING]
    if unknown := set(names or ()) - set(known):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose among {', '.join(known)}.")
    failed = False
    for group in names or EVERYTHING:
        for name in SPEED if group == "speed" else [group]:
            print(f"\n## {name}\n", flush=True)
            module, *rest = map(str, _arguments(name, work))
            failed |= bool(subprocess.call([sys.executable, "-m", f"benchmarks.{module}", *rest]))
    raise typer.Exit(failed)


if __name__ == "__main__":
    typer.run(main)
