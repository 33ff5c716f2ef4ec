"""Runs of the real `whyrec train` on one thread, measured, and kept so that none is made twice."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.processes import Cost, cost_of
from tests.support.cli import WHYREC
from tests.support.server import environment, free_port
from whyrec.storage import versions

DATA = Path(__file__).parents[2] / "shared" / "data"
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


@dataclass(frozen=True)
class Run:
    data: Path
    flags: tuple[str, ...]
    seed: int
    folder: Path
    n_processes: int = 1

    @property
    def artifacts(self) -> Path:
        return self.folder / "artifacts"

    def result(self) -> dict[str, Any]:
        """`cpu_seconds`, `peak_bytes`, the manifest's `metrics`, the `curves` and, for a run with
        sampled negatives, the `click` figures of every test user."""
        kept = self.folder / "result.json"
        if not kept.exists() or json.loads(kept.read_text())["flags"] != list(self.flags):
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(parents=True)
            kept.write_text(json.dumps(self._measure(), indent=1))
        result: dict[str, Any] = json.loads(kept.read_text())
        return result

    def _measure(self) -> dict[str, Any]:
        options = ["--out", self.artifacts, "--seed", self.seed, "--device", "cpu", "--force"]
        _, cpu_seconds, peak_bytes = self._whyrec("train", *options, *self.flags)
        bundle = versions.open_current(self.artifacts)
        result = {
            "flags": self.flags,
            "cpu_seconds": cpu_seconds,
            "peak_bytes": peak_bytes,
            "metrics": bundle.manifest.metrics,
            "curves": json.loads((bundle.folder / "figures.json").read_bytes())["curves"],
        }
        if "sampled" in self.flags:
            self._whyrec("evaluate", "--artifacts", self.artifacts, "--task", "click", "--json")
            result["click"] = json.loads((self.folder / "evaluate.out").read_bytes())["click"]
        print(f"{self.folder.name}: {cpu_seconds:.0f} s, {result['metrics']}", file=sys.stderr)
        return result

    def _whyrec(self, command: str, *arguments: object) -> Cost:
        with (self.folder / f"{command}.out").open("w") as out:
            return cost_of(
                [*self._launcher(), WHYREC, command, self.data, *arguments],
                log=self.folder / f"{command}.log",
                stdout=out,
                env=environment(dict.fromkeys(THREAD_LIMITS, "1")),
            )

    def _launcher(self) -> list[str]:
        if self.n_processes == 1:
            return []
        rendezvous = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        torchrun = str(WHYREC.with_name("torchrun"))
        return [torchrun, f"--nproc-per-node={self.n_processes}", *rendezvous, "--no-python"]


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """As Markdown. A table with no rows is left out."""
    if rows:
        lines = [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows]]
        print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def figures_text(values: Sequence[float]) -> str:
    return " / ".join(f"{value:.4f}".removeprefix("0") for value in values)
