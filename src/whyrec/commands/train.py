"""`whyrec train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyrec import remote
from whyrec.commands.reading_flags import DataArgument, with_reading_flags
from whyrec.commands.training_flags import (
    Device,
    DeviceOption,
    SeedOption,
    with_settings_flags,
)

if TYPE_CHECKING:
    from whyrec.storage.manifest import Manifest
    from whyrec.training.settings import Settings

app = typer.Typer()


@app.command()
@with_reading_flags
@with_settings_flags
def train(
    data: DataArgument,
    reading: dict[str, Any],
    settings: "Settings",
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The artifacts folder, or an s3:// URL.")
    ] = "artifacts",
    device: DeviceOption = Device.AUTO,
    seed: SeedOption = 0,
    force: Annotated[
        bool, typer.Option(help="Switch to a model that fails the promotion check.")
    ] = False,
) -> None:
    """Train on DATA and publish a new model version."""
    from whyrec.training.data.options import ReadOptions

    options = ReadOptions.of(reading)

    from whyrec.training.pipeline import Job, run_training

    with remote.for_training(out) as folder:
        manifest = run_training(Job(data, folder, options, seed, device.value, force), settings)
    if manifest:
        announce(manifest, out)


def announce(manifest: "Manifest", artifacts: str) -> None:
    from whyrec.storage.bundle import REPORT
    from whyrec.storage.versions import version_folder

    for name, figures in manifest.metrics.items():
        values = "  ".join(f"{measure} {value:.4f}" for measure, value in figures.items())
        typer.echo(f"{name.replace('_', ', '):18}{values}")
    typer.echo(f"Published model {manifest.version}.")
    typer.echo(
        f"Report: {artifacts.rstrip('/')}/{version_folder(Path(), manifest.version) / REPORT}"
    )
