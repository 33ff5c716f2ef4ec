"""`whyrec serve`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve(
    artifacts: Annotated[
        str, typer.Option(metavar="DIR", help="The folder that training wrote, or its s3:// URL.")
    ] = "artifacts",
    host: Annotated[
        str, typer.Option(help="Beyond loopback, needs a key or --open.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="Processes; they share the model.")] = 1,
    is_open: Annotated[
        bool | None, typer.Option("--open", help="Answer other machines with no API key.")
    ] = None,
    wait_for_model: Annotated[
        bool | None, typer.Option("--wait-for-model", help="With no model yet, wait for one.")
    ] = None,
    drain_seconds: Annotated[
        int | None, typer.Option(min=0, help="Keep serving this long after SIGTERM.")
    ] = None,
    templates: Annotated[
        Path | None, typer.Option(help="A file of your own sentences for explanations.")
    ] = None,
    root_path: Annotated[
        str | None, typer.Option(metavar="/PREFIX", help="Serve under a path prefix.")
    ] = None,
) -> None:
    """Serve recommendations over HTTP.

    Reads WHYREC_REDIS_URL, WHYREC_API_KEY and WHYREC_ADMIN_KEY from the environment.
    """
    from whyrec.app import server

    server.serve(
        artifacts,
        host,
        port,
        workers,
        open=is_open,
        wait_for_model=wait_for_model,
        drain_seconds=drain_seconds,
        templates=templates,
        root_path=root_path,
    )
