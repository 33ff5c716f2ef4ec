"""`whyrec trending`: what is rising now."""

from typing import Any

import typer

from whyrec.commands.list_flags import (
    Artifacts,
    AsJson,
    Count,
    Explain,
    TemplatesFile,
    show_list,
    with_list_flags,
)

app = typer.Typer()


@app.command()
@with_list_flags
def trending(
    options: dict[str, Any],
    artifacts: Artifacts = "artifacts",
    k: Count = 10,
    explain: Explain = False,
    templates: TemplatesFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what many people have taken to lately."""
    from whyrec.api.model import load

    with load(artifacts, templates=templates) as model:
        answer = model.trending(k, explain=explain, **options)
    show_list(answer, options, as_json)
