"""`whyrec check`: what would be read from the data, without training."""

from typing import Annotated, Any

import typer

from whyrec.commands.reading_flags import DataArgument, with_reading_flags

app = typer.Typer()


@app.command()
@with_reading_flags
def check(
    data: DataArgument,
    reading: dict[str, Any],
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Show what is read, skipped and guessed, and how much of the catalogue has facts."""
    from whyrec.training.data.load import load_dataset
    from whyrec.training.data.options import ReadOptions

    summary = load_dataset(data, ReadOptions.of(reading)).summary
    typer.echo(summary.model_dump_json(indent=2, ensure_ascii=True) if as_json else summary.text())
