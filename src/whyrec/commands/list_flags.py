"""The flags that `recommend`, `explain` and `export` share."""

from pathlib import Path
from typing import Annotated

import typer

Artifacts = Annotated[str, typer.Option(metavar="DIR", help="The folder of trained models.")]
Filters = Annotated[
    list[str] | None,
    typer.Option(
        "--filter",
        metavar="RELATION:VALUE",
        help="Such as genre:Comedy or year:1990..1999. Repeatable.",
    ),
]
IncludeSeen = Annotated[
    bool, typer.Option("--include-seen", help="Let liked and tried items back in.")
]
Diversity = Annotated[float, typer.Option(help="From 0, best scores, to 1, most varied.")]
TemplatesFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", envvar="WHYREC_TEMPLATES", help="Your own wording, as TOML."),
]
