"""How long reading takes, and in how much memory: `python -m benchmarks.reading`.

Each figure is of a fresh process on simulated data, with items and facts. The yardstick is Polars
parsing the same interactions file as text and doing nothing else.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import typer

from benchmarks.processes import cost_of
from benchmarks.runs import print_table
from tests.support.cli import WHYREC
from whyrec.training.data.limits import MAX_BYTES

_PARSE = (
    "import sys, polars; polars.read_csv(sys.argv[1] + '/interactions.csv', infer_schema=False)"
)
_SPLIT = """
import sys, pathlib, numpy
from whyrec.training.data.load import load_dataset
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import split_dataset
split_dataset(load_dataset(pathlib.Path(sys.argv[1]), ReadOptions()), numpy.random.default_rng(0))
"""


def main(rows: int = 10_000_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, oversized = Path(scratch) / "data", Path(scratch) / "oversized.csv.gz"
        cost_of([sys.executable, "-m", "benchmarks.simulated", folder, f"--rows={rows}"])
        oversized.write_bytes(gzip.compress(b"1,2\n" * 2**22) * (MAX_BYTES // 2**24 * 2))
        parsing = cost_of([sys.executable, "-c", _PARSE, folder])
        costs = {
            "Polars alone": parsing,
            "`whyrec check`: read and index": cost_of([WHYREC, "check", folder]),
            "Read, index and split": cost_of([sys.executable, "-c", _SPLIT, folder]),
            "Refuse a gzip of twice the limit": cost_of([WHYREC, "check", oversized], exit_code=1),
        }
    print_table(
        f"Reading {rows:,} rows",
        ["Step", "Seconds", "CPU seconds", "Peak GiB", "CPU, times Polars's"],
        [
            [
                name,
                f"{cost.seconds:.1f}",
                f"{cost.cpu_seconds:.1f}",
                f"{cost.peak_bytes / 2**30:.2f}",
                f"{cost.cpu_seconds / parsing.cpu_seconds:.1f}",
            ]
            for name, cost in costs.items()
        ],
    )


if __name__ == "__main__":
    typer.run(main)
