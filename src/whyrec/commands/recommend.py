"""`whyrec recommend`: one user's list, as the service would give it."""

from typing import Annotated

import typer

from whyrec import remote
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
    import orjson

    from whyrec.lists.answers import list_answer
    from whyrec.lists.options import ListOptions
    from whyrec.lists.recommender import Recommender
    from whyrec.live.offline import LiveView
    from whyrec.terminal import table

    options = ListOptions(
        k, offset, tuple(exclude or ()), tuple(filters or ()), include_seen, diversity
    )
    with remote.for_reading(artifacts) as folder, LiveView(folder) as view:
        recommender, history = Recommender(view.catalogue), view.history(user)
        ranked = recommender.recommend(history, options)
        answer = list_answer(recommender, user, history, options, ranked)
        if explain:
            from whyrec.explain import Explainer, load_templates

            explainer = Explainer(view.catalogue, view.deleted, load_templates(templates))
            explainer.add_reasons(user, history, answer["items"])
    if as_json:
        typer.echo(orjson.dumps(answer, option=orjson.OPT_INDENT_2))
        return
    if answer["source"] == "popular":
        typer.echo(f"User {user!r} has liked or tried nothing: this is the popular list.", err=True)
    rows = [
        [str(rank), f"{one['score']:.3f}", one["item"], one["title"] or "", one.get("reason", "")]
        for rank, one in enumerate(answer["items"], offset + 1)
    ]
    header = ["rank", "score", "item", "title", "why" if explain else ""]
    typer.echo(table(header, rows, ">><<<") if rows else answer["reason"])
