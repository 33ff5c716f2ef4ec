"""`whyrec export`: every known user's list, in one file."""

from pathlib import Path
from typing import Annotated

import typer

from whyrec import remote
from whyrec.commands.list_flags import Artifacts, Diversity, Filters, IncludeSeen, TemplatesFile

app = typer.Typer()


@app.command()
def export(
    out: Annotated[str, typer.Option(metavar="FILE", help="A .csv, .jsonl or .parquet file.")],
    artifacts: Artifacts = "artifacts",
    k: Annotated[int, typer.Option("--k", "-k", help="Items for each user.")] = 20,
    titles: Annotated[bool, typer.Option("--titles", help="Add each item's title.")] = False,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add a sentence on why.")] = False,
    filters: Filters = None,
    include_seen: IncludeSeen = False,
    diversity: Diversity = 0,
    templates: TemplatesFile = None,
) -> None:
    """Write every known user's list, with live feedback applied: user, rank, item, score."""
    from whyrec.explain import Explainer, load_templates
    from whyrec.lists.export import Lists, check_destination, write_rows
    from whyrec.lists.options import ListOptions
    from whyrec.lists.recommender import Recommender
    from whyrec.live.offline import LiveView

    options = ListOptions(
        k, filters=tuple(filters or ()), include_seen=include_seen, diversity=diversity
    )
    check_destination(Path(out))
    with (
        remote.for_reading(artifacts) as folder,
        LiveView(folder) as view,
        remote.delivered(out) as file,
    ):
        explainer = (
            Explainer(view.catalogue, view.deleted, load_templates(templates)) if reasons else None
        )
        lists = Lists(Recommender(view.catalogue), options, titles=titles, explainer=explainer)
        n_altered = write_rows(file, lists.columns, lists.batches(view.known_users()))
    tally = lists.tally
    typer.echo(f"Wrote {tally.n_rows:,} rows for {tally.n_users:,} users to {out}.", err=True)
    if tally.n_empty:
        typer.echo(f"{tally.n_empty:,} more users have no item left to recommend.", err=True)
    if n_altered:
        typer.echo(
            f"{n_altered:,} cells could have run as spreadsheet formulas, and got an "
            "apostrophe. JSON Lines and Parquet keep every id as it is.",
            err=True,
        )
