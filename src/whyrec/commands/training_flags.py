"""The flags that the commands which train have in common."""

import functools
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from whyrec.commands.reading_flags import flag, with_flags_for


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


DeviceOption = Annotated[
    Device, typer.Option(help="Where to train; auto takes a GPU if there is one.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds the split and the models.")]
_FLAGS = [
    flag("models", str | None, "--models", None, "Some of kgat,ripple,sigformer; or none."),
    flag("recipe", str | None, "--recipe", None, "default, or paper for the published models."),
    flag("config", Path | None, "--config", None, "A TOML file of settings, as `tune` writes."),
    flag("assignments", list[str] | None, "--set", "KEY=VALUE", "One setting; repeatable."),
]


def with_settings_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags to a command, whose `settings` parameter gets what they resolve to."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from whyrec.training.recipes import resolve_settings

        given = {each.name: arguments.pop(each.name) for each in _FLAGS}
        settings = resolve_settings(**{k: v for k, v in given.items() if v is not None})
        command(**arguments, settings=settings)

    return with_flags_for(run, "settings", _FLAGS)
