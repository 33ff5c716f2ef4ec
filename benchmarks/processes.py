"""Runs a command to its end, and says what it cost."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

# A child's peak memory starts at its parent's, so the parent is a bare interpreter.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
with open(sys.argv[1], "w") as file:
    print([os.waitstatus_to_exitcode(status), seconds, cpu_seconds, peak], file=file)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    """User plus system, children included."""
    peak_bytes: int
    """Of the largest process."""


def cost_of(
    command: Sequence[object], *, exit_code: int = 0, log: Path | None = None, **options: Any
) -> Cost:
    """`command` starts with a program's full path. Any other exit code ends the benchmark.

    `log` keeps its error stream, and `options` go to `subprocess.run`.
    """
    with TemporaryDirectory() as scratch:
        result, log = Path(scratch) / "cost", log or Path(scratch) / "log"
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, result]
        options.setdefault("stdout", subprocess.DEVNULL)
        with log.open("w") as errors:
            subprocess.run([*launcher, *map(str, command)], check=True, stderr=errors, **options)
        ended, *figures = json.loads(result.read_text())
        if ended != exit_code:
            tail = log.read_text()[-1500:]
            raise SystemExit(f"{command} ended with {ended}, and not {exit_code}:\n{tail}")
        return Cost(*figures)
