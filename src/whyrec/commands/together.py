"""`whyrec together`: what goes with some items."""

from typing import Annotated, Any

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
def together(
    items: Annotated[list[str], typer.Argument(help="One item id, or those of a cart.")],
    options: dict[str, Any],
    artifacts: Artifacts = "artifacts",
    k: Count = 10,
    explain: Explain = False,
    templates: TemplatesFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what goes in the same basket or session as these items."""
    from whyrec.api.model import load

    with load(artifacts, templates=templates) as model:
        answer = model.together(items, k, explain=explain, **options)
    show_list(answer, options, as_json)
