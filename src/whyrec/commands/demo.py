"""`whyrec demo`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[
        Path | None,
        typer.Option(help="Keep the sample and its model here, not in a temporary folder."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port, on loopback.")] = 8000,
) -> None:
    """Train on the built-in sample of films with simulated ratings, then serve it."""
    import os
    import subprocess
    import sys
    import tempfile

    from whyrec.app.server import serve
    from whyrec.training.sample import write_sample

    # The demo must not read or write the live data of a real service.
    for name in ("WHYREC_REDIS_URL", "WHYREC_API_KEY", "WHYREC_ADMIN_KEY"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="whyrec-demo-") as scratch:
        data, artifacts = (out or Path(scratch)) / "sample", (out or Path(scratch)) / "artifacts"
        write_sample(data)
        typer.echo("The films and their facts are real. The ratings are simulated.")
        # In its own process, since torch and FAISS cannot share one on macOS.
        train = [sys.executable, "-P", "-m", "whyrec", "train", str(data), "--out", str(artifacts)]
        if status := subprocess.run(train, check=False).returncode:
            raise typer.Exit(status)
        serve(artifacts, host="127.0.0.1", port=port, on_ready=_suggest_requests)


def _suggest_requests(url: str) -> None:
    typer.echo(
        f"\nOpen the explorer at {url}/ or try:\n\n"
        f"  curl '{url}/recommend/1?k=3&explain=true'\n"
        f"  curl '{url}/explain/1/1'\n\n"
        "Press Ctrl+C to stop."
    )
