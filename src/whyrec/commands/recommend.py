"""`whyrec recommend`: one user's list, as the service would give it."""

from typing import Any

import typer

from whyrec.commands.list_flags import (
    Artifacts,
    AsJson,
    Count,
    Explain,
    TemplatesFile,
    User,
    show_list,
    with_list_flags,
)

app = typer.Typer()


@app.command()
@with_list_flags
def recommend(
    user: User,
    options: dict[str, Any],
    artifacts: Artifacts = "artifacts",
    k: Count = 10,
    explain: Explain = False,
    templates: TemplatesFile = None,
    as_json: AsJson = False,
) -> None:
    """Show a user's top items."""
    from whyrec.api.model import load

    with load(artifacts, templates=templates) as model:
        answer = model.recommend(user, k, explain=explain, **options)
    if answer.source == "popular" and not as_json:
        typer.echo(f"User {user!r} has liked or tried nothing: this is the popular list.", err=True)
    show_list(answer, options, as_json)
