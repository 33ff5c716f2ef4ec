"""The flags that say how to read data, shared by every command that reads it."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from whyrec.errors import SettingsError

_DATA = typer.Argument(metavar="DATA", help="A folder, file, pattern or database: a path or a URL.")
DataArgument = Annotated[str, _DATA]  # Text, since a Path drops one of a URL's slashes.


def flag(name: str, kind: Any, spelling: str, metavar: str | None, help_: str) -> inspect.Parameter:
    option = typer.Option(spelling, metavar=metavar, help=help_, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


_FLAGS = [
    flag(
        "interactions",
        list[str] | None,
        "--interactions",
        "TABLE",
        "The interactions: a file, folder or pattern, or a database's table or query. Repeatable.",
    ),
    flag("items", str | None, "--items", "TABLE", "The items: titles and other columns."),
    flag("kg", str | None, "--kg", "TABLE", "The facts: head, relation and tail, or an RDF file."),
    flag(
        "names", str | None, "--names", "TABLE", "The names of entities that facts give as codes."
    ),
    flag(
        "columns",
        list[str] | None,
        "--column",
        "ROLE=NAME",
        "Choose a column by name or position, as in user=CustomerNo. Repeatable.",
    ),
    flag(
        "ignored_columns",
        list[str] | None,
        "--ignore-column",
        "NAME",
        "Read nothing from this column. Repeatable.",
    ),
    flag(
        "private",
        list[str] | None,
        "--private",
        "RELATION",
        "Keep a relation for filters and rules, and out of the model and of what customers see. "
        "Margin, cost, stock, supplier and the like are private anyway. Repeatable.",
    ),
    flag(
        "public",
        list[str] | None,
        "--public",
        "RELATION",
        "Let the model and customers see a relation whose name sounds private. Repeatable.",
    ),
    flag(
        "availability",
        str | None,
        "--availability",
        "RELATION|none",
        "What says whether an item is in stock.  [default: in_stock, stock and the like]",
    ),
    flag(
        "partial_items",
        bool | None,
        "--partial-items/--no-partial-items",
        None,
        "The items file is not the whole catalogue: recommend the items that it lacks too.",
    ),
    flag(
        "event_names",
        list[str] | None,
        "--event",
        "NAME=MEANING",
        "Say what an event name or a status means, as in wishlist=cart or ping=ignore. Repeatable.",
    ),
    flag(
        "other_events",
        str | None,
        "--other-events",
        "MEANING",
        "Say what all remaining unknown event names and statuses mean, as in ignore or view.",
    ),
    flag(
        "unrated",
        list[str] | None,
        "--unrated",
        "VALUE=MEANING",
        "Say what a rating that is a code for none means, as in 0=view or 99=ignore. Repeatable.",
    ),
    flag(
        "skip_bad_rows",
        bool | None,
        "--skip-bad-rows",
        None,
        "Go on even if a large share of the rows cannot be used.",
    ),
    flag("encoding", str | None, "--encoding", "NAME", "If not UTF-8, UTF-16 or Windows-1252."),
    flag("date_order", str | None, "--date-order", "dmy|mdy", "How to read 01/02/2024."),
    flag("decimal", str | None, "--decimal", ".|,", "The decimal mark: how to read 1,234."),
    flag(
        "like_threshold",
        float | None,
        "--like-threshold",
        "RATING",
        "The lowest rating that is a like.  [default: 70% of the scale]",
    ),
    flag(
        "repeats",
        bool | None,
        "--repeats/--no-repeats",
        None,
        "For shops whose customers buy again: items a user has met stay eligible.",
    ),
    flag(
        "negatives",
        str | None,
        "--negatives",
        "tried|sampled",
        "Whether label 0 means tried and not liked, or drawn at random.  [default: tried]",
    ),
]


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, whose `reading` parameter gets a dict of those that were given.

    `ReadOptions.of` takes that dict.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {each.name: arguments.pop(each.name) for each in _FLAGS}
        reading = {name: value for name, value in flags.items() if value not in (None, [])}
        for name, spelling in (("event_names", "--event"), ("unrated", "--unrated")):
            if name in reading:
                reading[name] = dict(
                    _pair(spelling, text, str.rpartition) for text in reading[name]
                )
        if "columns" in reading:
            # Each table takes the last of a role's names that it has.
            pairs = [_pair("--column", text, str.partition) for text in reading["columns"][::-1]]
            reading["columns"] = {
                role: [name for own, name in pairs if own == role] for role, _ in pairs
            }
        command(**arguments, reading=reading)

    return with_flags_for(run, "reading", _FLAGS)


def with_flags_for(
    command: Callable[..., None], name: str, flags: list[inspect.Parameter]
) -> Callable[..., None]:
    """Show Typer the flags in place of the command's parameter `name`."""
    own = [each for each in inspect.signature(command).parameters.values() if each.name != name]
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in [*own, *flags]}
    return command


def _pair(
    flag: str, text: str, split: Callable[[str, str], tuple[str, str, str]]
) -> tuple[str, str]:
    key, equals, value = split(text, "=")
    if not (key and equals and value):
        raise SettingsError(f"{flag} takes two parts joined by =, and got {text!r}.")
    return key.strip(), value.strip()
