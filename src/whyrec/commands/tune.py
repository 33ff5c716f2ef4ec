"""`whyrec tune`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyrec.commands.reading_flags import DataArgument, with_reading_flags
from whyrec.commands.training_flags import (
    Device,
    DeviceOption,
    SeedOption,
    with_settings_flags,
)
from whyrec.errors import SettingsError

if TYPE_CHECKING:
    from whyrec.training.settings import Settings

app = typer.Typer()


@app.command()
@with_reading_flags
@with_settings_flags
def tune(
    data: DataArgument,
    reading: dict[str, Any],
    settings: "Settings",
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help="The config file to write.")
    ] = Path("tuned.toml"),
    minutes: Annotated[float, typer.Option(help="The time budget of this run.")] = 10,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Stop at this many trials, earlier runs' included.")
    ] = None,
    device: DeviceOption = Device.AUTO,
    seed: SeedOption = 0,
) -> None:
    """Search settings on validation, and write a config file.

    Run it again to go on from where it stopped. Settings that you give are kept as they are.
    """
    from whyrec.training.data.options import ReadOptions

    if not minutes > 0:
        raise SettingsError(f"--minutes must be more than 0, not {minutes:g}.")
    options = ReadOptions.of(reading)

    from whyrec.training.tuning import Search, run_search

    search = Search(data, options, out, 60 * minutes, trials, seed, device.value)
    typer.echo(run_search(search, settings))
    flags = shlex.join(["--config", str(out), *(["--seed", str(seed)] if seed else [])])
    typer.echo(f"Wrote {out}. To use it, give whyrec train the same data and: {flags}")
