"""How long reading takes, and in how much memory: `python -m benchmarks.reading`.

Each figure is of a fresh process on simulated data, with items and facts. The yardstick is Polars
parsing the same interactions file as text and doing nothing else.
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer

from training.data.limits import MAX_BYTES

_PARSE = (
    "import sys, polars; polars.read_csv(sys.argv[1] + '/interactions.csv', infer_schema=False)"
)
_CHECK = "from whyrec.cli import main; main()"
_SPLIT = """
import sys, pathlib, numpy
from training.data.load import load_dataset
from training.data.options import ReadOptions
from training.data.split import split_dataset
split_dataset(load_dataset(pathlib.Path(sys.argv[1]), ReadOptions()), numpy.random.default_rng(0))
"""


def _measure(name: str, *arguments: object, exit_code: int = 0) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-c", *map(str, arguments)]
    output = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=output, stderr=output if exit_code else None) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != exit_code:
        sys.exit(f"{name} ended with {process.returncode}, and not {exit_code}.")
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    gibibytes = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    print(f"{name:<34}{seconds:6.1f} s {cpu_seconds:6.1f} CPU s {gibibytes:6.2f} GiB")
    return cpu_seconds


def main(rows: int = 10_000_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "data"
        generate = [sys.executable, "-m", "benchmarks.simulated", str(folder), f"--rows={rows}"]
        subprocess.run(generate, check=True)
        print(f"{rows:,} rows")
        parse = _measure("Polars alone", _PARSE, folder)
        check = _measure("whyrec check: read and index", _CHECK, "check", folder)
        _measure("read, index and split", _SPLIT, folder)
        print(f"Reading and indexing cost {check / parse:.1f}x the CPU time of parsing alone.")

        oversized = Path(scratch) / "oversized.csv.gz"
        oversized.write_bytes(gzip.compress(b"1,2\n" * 2**22) * (MAX_BYTES // 2**24 * 2))
        _measure("refusing a file of twice the limit", _CHECK, "check", oversized, exit_code=1)


if __name__ == "__main__":
    typer.run(main)
