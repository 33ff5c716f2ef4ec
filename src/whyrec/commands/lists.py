"""`whyrec recommend`, `again`, `together` and `trending`: a list, as the service would give it."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyrec.commands.list_flags import User, list_command

if TYPE_CHECKING:
    from whyrec import Model, Recommendations

app = typer.Typer()
Items = Annotated[list[str], typer.Argument(help="One item id, or those of a cart.")]


@app.command()
@list_command
def recommend(model: "Model", options: dict[str, Any], user: User) -> "Recommendations":
    """Show a user's top items."""
    return model.recommend(user, **options)


@app.command()
@list_command
def again(model: "Model", options: dict[str, Any], user: User) -> "Recommendations":
    """Show the items that a user has had, and is likely to want again now."""
    return model.again(user, **options)


@app.command()
@list_command
def together(model: "Model", options: dict[str, Any], items: Items) -> "Recommendations":
    """Show what goes in the same basket or session as these items."""
    return model.together(items, **options)


@app.command()
@list_command
def trending(model: "Model", options: dict[str, Any]) -> "Recommendations":
    """Show what many people have taken to lately."""
    return model.trending(**options)
