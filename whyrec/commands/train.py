"""`whyrec train`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyrec import remote
from whyrec.commands.reading_flags import DataArgument, with_reading_flags

if TYPE_CHECKING:
    from whyrec.storage.manifest import Manifest

app = typer.Typer()


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


DeviceOption = Annotated[
    Device, typer.Option(help="Where to train; auto takes a GPU if there is one.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds the split and the models.")]
ModelsOption = Annotated[str | None, typer.Option(help="Some of kgat,ripple,sigformer.")]
RecipeOption = Annotated[
    str | None, typer.Option(help="default, or paper for the published models.")
]
ConfigOption = Annotated[
    Path | None, typer.Option(help="A TOML file of settings, as `tune` writes.")
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.")
]


@app.command()
@with_reading_flags
def train(
    data: DataArgument,
    reading: dict[str, Any],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="The artifacts folder, or an s3:// URL.")
    ] = "artifacts",
    models: ModelsOption = None,
    recipe: RecipeOption = None,
    config: ConfigOption = None,
    assignments: SetOption = None,
    device: DeviceOption = Device.AUTO,
    seed: SeedOption = 0,
    force: Annotated[
        bool, typer.Option(help="Switch to a model that fails the sanity gate.")
    ] = False,
) -> None:
    """Train on DATA and publish a new model version."""
    from training.data.options import ReadOptions
    from training.recipes import resolve_settings

    settings = resolve_settings(recipe, config, assignments or (), models)
    options = ReadOptions.of(reading)

    from training.pipeline import Job, run_training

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
