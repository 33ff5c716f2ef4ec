"""`whyrec recommend`: one user's list, as the service would give it."""

from typing import Annotated

import typer

from whyrec.commands.list_flags import Artifacts, Diversity, Filters, IncludeSeen, TemplatesFile

app = typer.Typer()


@app.command()
def recommend(
    user: Annotated[str, typer.Argument(help="A user id.")],
    artifacts: Artifacts = "artifacts",
    k: Annotated[int, typer.Option("--k", "-k", help="How many items.")] = 10,
    offset: Annotated[int, typer.Option(help="How many items to skip first.")] = 0,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Leave an item out. Repeatable.")
    ] = None,
    filters: Filters = None,
    include_seen: IncludeSeen = False,
    diversity: Diversity = 0,
    explain: Annotated[bool, typer.Option("--explain", help="Give each item's reason.")] = False,
    templates: TemplatesFile = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the answer of /recommend.")
    ] = False,
) -> None:
    """Show a user's top items."""
    from whyrec.api.model import load
    from whyrec.terminal import table

    with load(artifacts, templates=templates) as model:
        answer = model.recommend(
            user,
            k,
            offset=offset,
            exclude=exclude or (),
            filter=filters or (),
            include_seen=include_seen,
            diversity=diversity,
            explain=explain,
        )
    if as_json:
        typer.echo(answer.model_dump_json(indent=2, exclude_unset=True).encode())
        return
    if answer.source == "popular":
        typer.echo(f"User {user!r} has liked or tried nothing: this is the popular list.", err=True)
    rows = [
        [str(rank), f"{entry.score:.3f}", entry.item, entry.title or "", entry.reason or ""]
        for rank, entry in enumerate(answer.items, offset + 1)
    ]
    header = ["rank", "score", "item", "title", "why" if explain else ""]
    typer.echo(table(header, rows, ">><<<") if rows else answer.reason)
