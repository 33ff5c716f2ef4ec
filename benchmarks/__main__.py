"""Every benchmark in turn, each using the models that earlier ones trained: `python -m benchmarks`.

It takes about two hours on two cores. Name some to run only those, such as `quality serving`.
"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from tests.support.cli import WHYREC
from training.sample import write_sample


def main(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all.")] = None,
    work: Annotated[Path, typer.Option(help="Keeps and reuses runs.")] = Path("artifacts/runs"),
) -> None:
    books, films, other_films, simulated, sample = (
        work / run / "artifacts"
        for run in ("amazon-book-0", "time-on-0", "time-on-1", "scale/10000000", "sample")
    )
    arguments: dict[str, list[str | Path]] = {
        "quality": ["--work", work],
        "ablations": ["--work", work / "ablations"],
        "distributed": ["--work", work],
        "reading": [],
        "scale": ["--work", work / "scale"],
        "explanations": [films, other_films],
        "serving": [books, films, sample, simulated],
    }
    if unknown := set(names or ()) - set(arguments):
        raise typer.BadParameter(f"{', '.join(unknown)}: choose among {', '.join(arguments)}.")
    if not sample.exists():
        write_sample(sample.parent)
        subprocess.run([WHYREC, "train", sample.parent, "--out", sample], stdout=2, check=True)
    failed = False
    for name in names or arguments:
        print(f"\n## {name}\n", flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments[name]]
        failed |= bool(subprocess.run(command, check=False).returncode)
    raise typer.Exit(failed)


if __name__ == "__main__":
    typer.run(main)
