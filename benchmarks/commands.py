"""Each command, start-up included: `python -m benchmarks.commands DATA ARTIFACTS [DATA ...]`.

The arguments are pairs of a data folder and the artifacts trained on it; both are only read. A
command runs nine times, or until it has taken five seconds in all. The baseline is Python starting
and importing NumPy, which no command that reads a model can beat.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.processes import Cost, cost_of
from benchmarks.runs import print_table
from tests.support.cli import WHYREC
from tests.support.server import environment
from whyrec.storage import versions

MAX_RUNS, ENOUGH_SECONDS = 9, 5
HEADER = ["Command", "Median, s", "Slowest, s", "Peak MiB", "A second", "Times the baseline"]


def _costs(command: Sequence[object]) -> list[Cost]:
    costs: list[Cost] = []
    env = environment({"PYTHONDONTWRITEBYTECODE": ""})  # An installed package has its bytecode.
    while len(costs) < MAX_RUNS and sum(cost.seconds for cost in costs) < ENOUGH_SECONDS:
        with TemporaryDirectory() as folder:
            costs.append(cost_of(command, env=env, cwd=folder))
    return costs


def _cases(data: Path, artifacts: Path) -> Iterator[tuple[str, list[object], str | None]]:
    """A name, the rest of the command line, and the count that its throughput is of."""
    bundle, model = versions.open_current(artifacts), ["--artifacts", artifacts]
    user, item = bundle.users[len(bundle.users) // 2], bundle.items[len(bundle.items) // 2]
    yield "--help", [], None
    yield "versions", model, None
    yield "recommend", [*model, "--", user], None
    yield "recommend --explain", [*model, "--", user], None
    yield "explain", [*model, "--", user, item], None
    yield "export", [*model, "--out", "lists.csv"], "users"
    yield "check", [data], "interactions"
    yield "evaluate", [data, *model, "--device", "cpu"], "interactions"
    yield "tune --trials 1", [data, "--device", "cpu"], "interactions"


def measure(data: Path, artifacts: Path, skipped: Sequence[str]) -> Iterator[list[str]]:
    counts = versions.open_current(artifacts).manifest.counts
    baseline = _costs([sys.executable, "-c", "import numpy"])

    def row(name: str, costs: list[Cost], unit: str | None = None) -> list[str]:
        seconds = median(cost.seconds for cost in costs)
        return [
            name,
            f"{seconds:.2f}",
            f"{max(cost.seconds for cost in costs):.2f}",
            f"{max(cost.peak_bytes for cost in costs) / 2**20:,.0f}",
            f"{counts[unit] / seconds:,.0f} {unit}" if unit else "",
            f"{seconds / median(cost.seconds for cost in baseline):,.1f}",
        ]

    yield row("Baseline", baseline)
    for name, rest, unit in _cases(data, artifacts):
        if name.split()[0] not in skipped:
            yield row(f"`{name}`", _costs([WHYREC, *name.split(), *rest]), unit)


def main(
    folders: Annotated[list[Path], typer.Argument(exists=True, resolve_path=True)],
    skip: Annotated[list[str] | None, typer.Option(help="A command, such as tune.")] = None,
) -> None:
    if len(folders) % 2:
        raise typer.BadParameter("Give a data folder and an artifacts folder for each model.")
    for data, artifacts in zip(folders[::2], folders[1::2], strict=True):
        print_table(f"Commands on {data}", HEADER, list(measure(data, artifacts, skip or [])))


if __name__ == "__main__":
    typer.run(main)
