"""`whyrec evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from whyrec import remote
from whyrec.commands.reading_flags import DataArgument, with_reading_flags
from whyrec.commands.training_flags import Device, DeviceOption
from whyrec.errors import SettingsError

app = typer.Typer()


class Task(StrEnum):
    RANKING = "ranking"
    CLICK = "click"


@app.command()
@with_reading_flags
def evaluate(
    data: DataArgument,
    reading: dict[str, Any],
    artifacts: Annotated[
        str, typer.Option(metavar="DIR", help="The folder of trained models, or an s3:// URL.")
    ] = "artifacts",
    task: Annotated[Task, typer.Option(help="Judge lists, or click probabilities.")] = Task.RANKING,
    full: Annotated[
        bool,
        typer.Option(
            "--full",
            help="Also compare with tuned iALS, and with the model without its graph and without "
            "negative feedback. This trains, and writes an HTML report.",
        ),
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            dir_okay=False,
            help="Write an HTML report here.  [default with --full: report-VERSION.html]",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    device: DeviceOption = Device.AUTO,
) -> None:
    """Judge the current model on DATA, the data that it was trained on."""
    from whyrec.storage import versions
    from whyrec.training.data.load import load_dataset
    from whyrec.training.data.options import ReadOptions
    from whyrec.training.live import read_live
    from whyrec.training.report import rescoring
    from whyrec.training.report.terminal import figures_text

    if full and task is Task.CLICK:
        raise SettingsError("--full compares lists, so it does not go with --task click.")
    with remote.for_reading(artifacts) as folder:
        bundle = versions.open_current(folder)
        if full and report is None:
            report = Path(f"report-{bundle.version}.html")
        if report is not None:
            if report.resolve().is_relative_to(bundle.folder.parent.resolve()):
                raise SettingsError("--report must be outside `versions`: models never change.")
            report.parent.mkdir(parents=True, exist_ok=True)
        options = ReadOptions.of(bundle.manifest.reading | reading)
        dataset = load_dataset(data, options, read_live(folder, collect=False)[0])
        match = rescoring.Match.of(bundle, dataset, options.negatives == "sampled")
        if full:
            from whyrec.training.comparisons.questions import full_figures

            figures = full_figures(bundle.manifest, dataset, options, match.notes, device.value)
        elif task is Task.CLICK:
            figures = rescoring.click_prediction_figures(match)
        else:
            figures = rescoring.ranking_figures(match)
    typer.echo(figures.model_dump_json(indent=2) if as_json else figures_text(figures))
    if report is not None:
        from whyrec.training.report.page import render_page

        report.write_text(render_page(figures, bundle.manifest), "utf-8")
        typer.echo(f"\nReport: {report}", err=as_json)
