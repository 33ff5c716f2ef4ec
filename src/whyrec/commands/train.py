"""`whyrec train`."""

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
    switch: Annotated[
        bool, typer.Option(help="With --no-switch, publish the version without serving it.")
    ] = True,
) -> None:
    """Train on DATA and publish a new model version."""
    from whyrec.training.data.options import ReadOptions

    options = ReadOptions.of(reading)

    from whyrec.training.pipeline import Job, run_training

    job = Job(data, out, options, seed, device.value, force, switch)
    if manifest := run_training(job, settings):
        _announce(manifest, out, switch)


def _announce(manifest: "Manifest", artifacts: str, is_serving: bool) -> None:
    from whyrec.storage.bundle import REPORT
    from whyrec.storage.metrics import RULE_NAMES, strongest_rule
    from whyrec.storage.versions import use_command, version_folder

    for name, figures in manifest.metrics.items():
        values = "  ".join(f"{measure} {value:.4f}" for measure, value in figures.items())
        split, _, ranker = name.partition("_")
        label = f"{split}, {RULE_NAMES.get(ranker, 'whyrec in a replay' if ranker else 'whyrec')}"
        typer.echo(f"{label:28}{values}")
    if "valid" in manifest.metrics:
        rule = RULE_NAMES[strongest_rule(manifest.metrics, "valid")]
        typer.echo(f"The simple rule to beat, chosen on validation: {rule}.")
    for objection in manifest.promotion.get("objections", ()):
        typer.echo(f"--force overrode the promotion check: {objection}.", err=True)
    typer.echo(f"Published model {manifest.version}.")
    if not is_serving:
        typer.echo(f"To serve it, run: {use_command(artifacts, manifest.version)}")
    report = version_folder(Path(), manifest.version) / REPORT
    typer.echo(f"Report: {artifacts.rstrip('/')}/{report}")
