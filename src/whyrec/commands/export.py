"""`whyrec export`: every known user's list, in one file."""

from typing import Annotated, Any

import typer

from whyrec.commands.list_flags import Artifacts, TemplatesFile, with_list_flags

app = typer.Typer()


@app.command()
@with_list_flags
def export(
    out: Annotated[str, typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file.")],
    options: dict[str, Any],
    artifacts: Artifacts = "artifacts",
    k: Annotated[int, typer.Option("--k", "-k", help="Items for each user.")] = 20,
    titles: Annotated[bool, typer.Option("--titles", help="Add each item's title.")] = False,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add a sentence on why.")] = False,
    placement: Annotated[
        str,
        typer.Option(metavar="NAME", help="Which list: recommend, again, together or trending."),
    ] = "recommend",
    users: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Only these users; a `filter` column gives each theirs."),
    ] = None,
    sent: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Leave out these users' items, as in an earlier export."),
    ] = None,
    templates: TemplatesFile = None,
) -> None:
    """Write every known user's list, with live feedback applied: user, rank, item, score."""
    from whyrec.api.model import load

    with load(artifacts, templates=templates) as model:
        tally = model.export(
            out,
            k,
            placement=placement,
            users=users,
            sent=sent,
            titles=titles,
            explain=reasons,
            **options,
        )
    whom = "items" if placement == "together" else "users"
    typer.echo(f"Wrote {tally.n_rows:,} rows for {tally.n_users:,} {whom} to {out}.", err=True)
    if tally.n_empty:
        typer.echo(f"{tally.n_empty:,} more {whom} have no item left to recommend.", err=True)
    if tally.n_altered:
        typer.echo(
            f"{tally.n_altered:,} cells could have run as spreadsheet formulas, and got an "
            "apostrophe. JSON Lines and Parquet keep every id as it is.",
            err=True,
        )
