"""A team's own wording, read from a TOML file. The defaults here are the built-in English."""

import tomllib
from pathlib import Path
from string import Formatter
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from whyrec.errors import SettingsError


def _fills(*allowed: str) -> AfterValidator:
    def check(template: str) -> str:
        for _, field, spec, conversion in Formatter().parse(template):
            if field is not None and (field not in allowed or spec or conversion):
                choices = ", ".join(f"{{{name}}}" for name in allowed) or "no placeholder"
                raise ValueError(f"{{{field}}} cannot be filled in; this template takes {choices}")
        return template

    return AfterValidator(check)


Plain = Annotated[str, _fills()]
OfItem = Annotated[str, _fills("item")]
OfName = Annotated[str, _fills("name")]
OfPeople = Annotated[str, _fills("item", "count")]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sentences(_Section):
    like: OfItem = "You liked {item}"
    interest: OfItem = "You showed interest in {item}"
    tried: OfItem = "You tried {item}"
    this: Plain = "this one"
    fact: Annotated[str, _fills("opening", "steps")] = "{opening}, {steps}."
    separator: Plain = ", "
    range: Plain = " to "
    people: OfPeople = "{count} people who liked {item} also liked this."
    people_tried: OfPeople = "You tried {item}, and {count} of its fans are fans of this one."
    similar: Annotated[str, _fills("opening")] = "{opening}, so this may suit you."
    popular: Plain = "Popular with other people."
    none: Plain = "Something new to try."


class Phrases(_Section):
    """How one relation reads. A phrase that is left out keeps its built-in wording."""

    shared: OfName | None = None
    forward: OfName | None = None
    inverse: OfName | None = None


class Templates(_Section):
    sentences: Sentences = Sentences()
    relations: dict[str, Phrases] = {}


def load_templates(path: Path | None) -> Templates:
    """The templates in a TOML file, or with no file the built-in ones."""
    if path is None:
        return Templates()
    try:
        return Templates.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        problem = f"{error.strerror}"
    except UnicodeDecodeError:
        problem = "save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        problem = f"it is not TOML: {error}"
    except ValidationError as error:
        first = error.errors()[0]
        message = {
            "extra_forbidden": "unknown key",
            "model_type": 'expected a table, such as { shared = "also by {name}" }',
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        problem = f"{'.'.join(map(str, first['loc']))}: {message}"
    raise SettingsError(f"Cannot use the templates in {path}: {problem}.")
