"""`whyrec store`: change where an artifacts folder keeps its live data."""

from dataclasses import replace
from typing import Annotated

import typer

from whyrec import remote
from whyrec.errors import SettingsError
from whyrec.live.store_settings import StoreSettings

app = typer.Typer(name="store", help="Move the live data to another store.", no_args_is_help=True)

Artifacts = Annotated[str, typer.Option(metavar="DIR", help="The folder of trained models.")]


@app.command()
def move(
    to: Annotated[str, typer.Argument(help="`sqlite`, or a URL such as redis://host:6379/0.")],
    name: Annotated[
        str | None, typer.Option(help="The new store's name.  [default: WHYREC_STORE_NAME]")
    ] = None,
    artifacts: Artifacts = "artifacts",
) -> None:
    """Move all feedback, edits and deletions from the store that the environment names."""
    from whyrec.live.moving import move_store

    old = StoreSettings.from_environment()
    new = replace(old, redis_url=None if to == "sqlite" else to, name=name or old.name)
    _check_place(artifacts, new)
    with remote.for_training(artifacts) as folder:
        move_store(folder, old, new)
    setting = "the new WHYREC_REDIS_URL" if new.redis_url else "no WHYREC_REDIS_URL"
    named = f" and WHYREC_STORE_NAME={name}" if name and new.redis_url else ""
    typer.echo(f"Moved. Start the service and later commands with {setting}{named}.")


@app.command()
def adopt(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Take a store that belongs to another folder.")
    ] = False,
    artifacts: Artifacts = "artifacts",
) -> None:
    """Use the store that the environment names, when the folder's own is gone for good.

    Feedback and item edits that only the lost store had are given up. The archive keeps the rest.
    """
    from whyrec.live.moving import adopt_store

    settings = StoreSettings.from_environment()
    _check_place(artifacts, settings)
    with remote.for_training(artifacts) as folder:
        adopt_store(folder, settings, take_over=take_over)
    typer.echo(
        f"The folder now keeps its live data in {'Redis' if settings.redis_url else 'SQLite'}."
    )


def _check_place(artifacts: str, settings: StoreSettings) -> None:
    if "://" in artifacts.removeprefix("file://") and not settings.redis_url:
        raise SettingsError("A folder in an object store cannot keep its live data in SQLite.")
