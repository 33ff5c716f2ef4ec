"""What the commands that show or export lists have in common: their flags, and the table."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyrec.commands.reading_flags import flag, with_flags_for

if TYPE_CHECKING:
    from whyrec.queries.results import Recommendations

Artifacts = Annotated[str, typer.Option(metavar="DIR", help="The folder of trained models.")]
User = Annotated[str, typer.Argument(help="A user id.")]
Count = Annotated[int, typer.Option("--k", "-k", help="How many items.")]
Explain = Annotated[bool, typer.Option("--explain", help="Give each item's reason.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the service's JSON answer.")]
TemplatesFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", envvar="WHYREC_TEMPLATES", help="Your own wording, as TOML."),
]
_FLAGS = [
    flag("offset", int | None, "--offset", "N", "How many items to skip first."),
    flag("exclude", list[str] | None, "--exclude", "ITEM", "Leave an item out. Repeatable."),
    flag(
        "filter",
        list[str] | None,
        "--filter",
        "RELATION:VALUE",
        "Such as genre:Comedy, year:1990..1999 or !brand:Acme. Repeatable.",
    ),
    flag("cap", list[str] | None, "--cap", "RELATION:N", "At most N items of a value. Repeatable."),
    flag("scenario", str | None, "--scenario", "NAME", "The rules to apply.  [default: default]"),
    flag("include_seen", bool | None, "--include-seen", None, "Let liked and tried items back in."),
    flag("diversity", float | None, "--diversity", "0..1", "From 0, the best, to 1, most varied."),
]


def with_list_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the list options to a command, whose `options` parameter gets those that were given."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {each.name: arguments.pop(each.name) for each in _FLAGS}
        command(**arguments, options={k: v for k, v in given.items() if v is not None})

    return with_flags_for(run, "options", _FLAGS)


def list_command(ask: Callable[..., "Recommendations"]) -> Callable[..., None]:
    """Turn `ask(model, options, ...)` into a command that loads a model and prints the list.

    The command takes the further parameters of `ask`, and then the flags of every list.
    """

    def run(
        *,
        options: dict[str, Any],
        artifacts: Artifacts = "artifacts",
        k: Count = 10,
        explain: Explain = False,
        templates: TemplatesFile = None,
        as_json: AsJson = False,
        **arguments: Any,
    ) -> None:
        from whyrec.api.model import load

        with load(artifacts, templates=templates) as model:
            answer = ask(model, {"k": k, "explain": explain, **options}, **arguments)
        _show_list(answer, options, as_json)

    own, shared = ([*inspect.signature(each).parameters.values()] for each in (ask, run))
    run.__name__, run.__doc__ = ask.__name__, ask.__doc__
    run.__dict__["__signature__"] = inspect.Signature([*own[2:], *shared[:-1]])
    return with_list_flags(run)


def _show_list(answer: "Recommendations", options: dict[str, Any], as_json: bool) -> None:
    """Print a list as a table, or as JSON. An empty list prints why it is empty."""
    from whyrec.terminal import table

    if as_json:
        typer.echo(answer.model_dump_json(indent=2, exclude_unset=True).encode())
        return
    if answer.user is not None and answer.source == "popular":
        note = f"User {answer.user!r} has liked or tried nothing: this is the popular list."
        typer.echo(note, err=True)
    rows = [
        [str(rank), f"{entry.score:.3f}", entry.item, entry.title or "", entry.reason or ""]
        for rank, entry in enumerate(answer.items, options.get("offset", 0) + 1)
    ]
    header = ["rank", "score", "item", "title", "why" if any(row[-1] for row in rows) else ""]
    typer.echo(table(header, rows, ">><<<") if rows else answer.reason)
