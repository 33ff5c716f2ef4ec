"""The flags that say how to read data, shared by every command that reads it."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from whyrec import remote
from whyrec.errors import SettingsError

_DATA = typer.Argument(metavar="DATA", help="A data folder or one interactions file: path or URL.")
DataArgument = Annotated[Path, _DATA]


def _flag(name: str, kind: Any, flag: str, metavar: str | None, help_: str) -> inspect.Parameter:
    option = typer.Option(flag, metavar=metavar, help=help_, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


_FLAGS = [
    _flag("interactions", str | None, "--interactions", "FILE", "The interactions file."),
    _flag("items", str | None, "--items", "FILE", "The items file: titles and other columns."),
    _flag("kg", str | None, "--kg", "FILE", "The facts file: head, relation, tail."),
    _flag(
        "columns",
        list[str] | None,
        "--column",
        "ROLE=NAME",
        "Choose a column by name or position, as in user=CustomerNo. Repeatable.",
    ),
    _flag(
        "ignored_columns",
        list[str] | None,
        "--ignore-column",
        "NAME",
        "Read nothing from this column. Repeatable.",
    ),
    _flag(
        "event_names",
        list[str] | None,
        "--event",
        "NAME=MEANING",
        "Say what an event name means, as in wishlist=cart or ping=ignore. Repeatable.",
    ),
    _flag("encoding", str | None, "--encoding", "NAME", "If not UTF-8, UTF-16 or Windows-1252."),
    _flag("date_order", str | None, "--date-order", "dmy|mdy", "How to read 01/02/2024."),
    _flag("decimal", str | None, "--decimal", ".|,", "The decimal mark: how to read 1,234."),
    _flag(
        "like_threshold",
        float | None,
        "--like-threshold",
        "RATING",
        "The lowest rating that is a like.  [default: 70% of the scale]",
    ),
    _flag(
        "repeats",
        bool | None,
        "--repeats/--no-repeats",
        None,
        "For shops whose customers buy again: items a user has met stay eligible.",
    ),
    _flag(
        "negatives",
        str | None,
        "--negatives",
        "tried|sampled",
        "Whether label 0 means tried and not liked, or drawn at random.  [default: tried]",
    ),
]


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, whose `reading` parameter gets a dict of those that were given.

    `training.data.options.ReadOptions.of` takes that dict. A URL, in `data` or a file flag, is
    fetched to a local path first.
    """

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        flags = {flag.name: arguments.pop(flag.name) for flag in _FLAGS}
        reading = {name: value for name, value in flags.items() if value not in (None, [])}
        for name, flag in (("columns", "--column"), ("event_names", "--event")):
            if name in reading:
                reading[name] = dict(_pair(flag, text) for text in reading[name])
        with ExitStack() as stack:
            arguments["data"] = stack.enter_context(remote.fetched(arguments["data"]))
            for name in reading.keys() & {"interactions", "items", "kg"}:
                reading[name] = stack.enter_context(remote.fetched(reading[name])).absolute()
            command(**arguments, reading=reading)

    parameters = dict(inspect.signature(command).parameters)
    del parameters["reading"]
    # Typer must hand over text, since a Path drops one of a URL's slashes.
    parameters["data"] = parameters["data"].replace(annotation=Annotated[str, _DATA])
    own = parameters.values()
    run.__signature__ = inspect.Signature([*own, *_FLAGS])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in [*own, *_FLAGS]}
    return run


def _pair(flag: str, text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals and value):
        raise SettingsError(f"{flag} takes two parts joined by =, and got {text!r}.")
    return key.strip(), value.strip()
