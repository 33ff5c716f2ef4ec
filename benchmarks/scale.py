"""Training and serving on simulated data of 1 and 10 million rows: `python -m benchmarks.scale`.

Training uses default settings, and every core unless OMP_NUM_THREADS limits it.
Its memory is the peak of all its processes together.
"""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Annotated

import typer

from benchmarks import load
from benchmarks.runs import print_table
from benchmarks.simulated import write_simulated
from tests.support.cli import WHYREC
from tests.support.server import Server, environment
from whyrec.storage import versions

LIMITS = {
    "Training, minutes": 30,
    "Training, peak GiB": 8,
    "Recall@20": None,
    "Recall@20 of popularity": None,
    "Start to first answer, seconds": 5,
    "Serving under load, peak GiB": 2,
}
MAX_GROWTH = 12


def train(data: Path, artifacts: Path) -> tuple[float, float]:
    started, peak_mib = time.perf_counter(), 0.0
    command = [WHYREC, "train", data, "--out", artifacts, "--device", "cpu"]
    with subprocess.Popen(command, env=environment(), stdout=2) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError):  # a process ended while it was being read
                family = SimpleNamespace(process=process)
                now, highest = (load.memory_mib(family, "status", f) for f in ("VmRSS", "VmHWM"))
                has_children = len(load.family(process.pid)) > 1
                peak_mib = max(peak_mib, now if has_children else highest)
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit("Training failed.")
    return (time.perf_counter() - started) / 60, peak_mib / 1024


def serve(artifacts: Path) -> tuple[float, float]:
    bundle = versions.open_current(artifacts)
    users = range(0, len(bundle.users), max(len(bundle.users) // 5000, 1))
    requests = [load.raw(f"/recommend/{load.part(bundle.users[user])}") for user in users]
    for user in users:
        liked = [bundle.items[item] for item in bundle.histories[user].items]
        requests.append(load.raw("/recommend", {"like": liked[:100]}))
    started = time.perf_counter()
    with Server(artifacts) as server:
        server.http.get(f"/recommend/{load.part(bundle.users[0])}").raise_for_status()
        seconds = time.perf_counter() - started
        return seconds, load.load(server, requests, 8).peak_mib / 1024


def measure(folder: Path, n_rows: int) -> list[float]:
    write_simulated(folder / "data", n_rows)
    training = train(folder / "data", folder / "artifacts")
    metrics = versions.open_current(folder / "artifacts").manifest.metrics
    recalls = [metrics[name]["recall@20"] for name in ("test", "test_popularity")]
    return [*training, *recalls, *serve(folder / "artifacts")]


def main(
    rows: Annotated[int, typer.Option(help="The larger size; the other is a tenth.")] = 10_000_000,
    work: Annotated[Path | None, typer.Option(help="Keep the data and bundles here.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        large, small = (measure((work or Path(scratch)) / str(n), n) for n in (rows, rows // 10))
    figures = list(zip(LIMITS.items(), small, large, strict=True))
    print_table(
        "Scale, on simulated data",
        ["Measure", f"{rows // 10:,} rows", f"{rows:,} rows", "Growth", "Limit"],
        [
            [name, f"{few:.3g}", f"{many:.3g}"]
            + ([f"{many / few:.1f}x", str(limit)] if limit else ["", ""])
            for (name, limit), few, many in figures
        ],
    )
    for (name, limit), few, many in figures:
        if limit and many > min(limit, MAX_GROWTH * few):
            raise SystemExit(f"Past the limit, or grown over {MAX_GROWTH}-fold: {name}.")


if __name__ == "__main__":
    typer.run(main)
