"""The `whyrec` command: gathers the commands and turns errors into exit codes."""

import importlib
import re
import sys
from collections.abc import Sequence

import typer

from whyrec.errors import WhyrecError, needing_train_extra

LISTS = ("recommend", "again", "together", "trending")
COMMANDS = (
    *("demo", "check", "train", "evaluate", "tune", "serve"),
    *(*LISTS, "explain", "export", "versions", "store"),
)
"""In the order of the help. Each is a module of `whyrec.commands`, but `LISTS` share one."""


def build_cli(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    """The Typer application with these commands. Only their modules are imported."""
    cli = typer.Typer(
        help="Train and serve recommendations that can say why.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in dict.fromkeys("lists" if each in LISTS else each for each in commands):
        cli.add_typer(importlib.import_module(f"whyrec.commands.{name}").app)
    return cli


def main() -> None:
    """Run the command that `sys.argv` names."""
    # Python passes bytes that are not text as lone surrogates, which no output can hold.
    if bad := [argument for argument in sys.argv[1:] if re.search("[\udc80-\udcff]", argument)]:
        sys.exit(f"Error: the argument {bad[0]!a} is not valid UTF-8.")
    command = sys.argv[1] if len(sys.argv) > 1 else "--help"
    try:
        with needing_train_extra():
            build_cli([command] if command in COMMANDS else COMMANDS)()
    except (WhyrecError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, WhyrecError) else 1)
