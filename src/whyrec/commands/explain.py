"""`whyrec explain`: why one item gets its score for one user."""

from typing import Annotated, Any, cast

import typer

from whyrec.commands.list_flags import Artifacts, Count, TemplatesFile, with_list_flags

app = typer.Typer()


@app.command()
@with_list_flags
def explain(
    user: Annotated[str, typer.Argument(help="A user id.")],
    item: Annotated[str, typer.Argument(help="An item id.")],
    options: dict[str, Any],
    artifacts: Artifacts = "artifacts",
    k: Count = 10,
    paths: Annotated[int, typer.Option(min=1, max=20, help="The most paths to show.")] = 5,
    templates: TemplatesFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer of /explain.")] = False,
) -> None:
    """Show why an item is recommended to a user."""
    from whyrec.api.model import load
    from whyrec.explain import Explanation
    from whyrec.explain.tree import print_tree

    with load(artifacts, templates=templates) as model:
        answer = model.explain(user, item, paths, k=k, **options)
        if not model.history(user, k=1).total:
            typer.echo(f"User {user!r} has no history, so only popularity counts.", err=True)
    if as_json:
        typer.echo(answer.model_dump_json(indent=2, exclude_unset=True).encode())
    else:
        print_tree(cast(Explanation, answer.to_dict()))
        typer.echo(f"\n{answer.why_not or f'It is number {answer.rank} in the list.'}")
