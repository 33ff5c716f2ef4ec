"""`whyrec again`: what a user is likely to want again."""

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
def again(
    user: User,
    options: dict[str, Any],
    artifacts: Artifacts = "artifacts",
    k: Count = 10,
    explain: Explain = False,
    templates: TemplatesFile = None,
    as_json: AsJson = False,
) -> None:
    """Show the items that a user has had, and is likely to want again now."""
    from whyrec.api.model import load

    with load(artifacts, templates=templates) as model:
        answer = model.again(user, k, explain=explain, **options)
    show_list(answer, options, as_json)
