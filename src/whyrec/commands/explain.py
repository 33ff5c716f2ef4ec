"""`whyrec explain`: why one item gets its score for one user."""

from typing import Annotated

import typer

from whyrec import remote
from whyrec.commands.list_flags import Artifacts, TemplatesFile

app = typer.Typer()


@app.command()
def explain(
    user: Annotated[str, typer.Argument(help="A user id.")],
    item: Annotated[str, typer.Argument(help="An item id.")],
    artifacts: Artifacts = "artifacts",
    paths: Annotated[int, typer.Option(min=1, max=20, help="The most paths to show.")] = 5,
    templates: TemplatesFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer of /explain.")] = False,
) -> None:
    """Show why an item is recommended to a user."""
    import orjson

    from whyrec.explain import Explainer, load_templates
    from whyrec.live.offline import LiveView

    wording = load_templates(templates)
    with remote.for_reading(artifacts) as folder, LiveView(folder) as view:
        index, history = view.catalogue.require(item), view.history(user)
        answer = Explainer(view.catalogue, view.deleted, wording).explain(
            user, history, index, paths
        )
    if not len(history):
        typer.echo(f"User {user!r} has no history, so only popularity counts.", err=True)
    if as_json:
        typer.echo(orjson.dumps(answer, option=orjson.OPT_INDENT_2))
    else:
        from whyrec.explain.tree import print_tree  # Rich's console is slow to import.

        print_tree(answer)
