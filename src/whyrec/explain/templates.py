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
OfOpening = Annotated[str, _fills("opening")]
OfSteps = Annotated[str, _fills("opening", "steps")]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Sentences(_Section):
    like: OfItem = "You liked {item}"
    interest: OfItem = "You showed interest in {item}"
    tried: OfItem = "You tried {item}"
    did: Annotated[str, _fills("verb", "item")] = "You {verb} {item}"
    cart: OfItem = "You added {item} to your cart"
    alike: OfItem = "Similar to {item}"
    many: OfPeople = "{item} and {count} more"
    this: Plain = "this one"
    fact: OfSteps = "{opening}, {steps}."
    fact_many: OfSteps = "{opening} {steps}."
    linked: Plain = "which has something in common with this one"
    separator: Plain = ", "
    range: Plain = " to "
    people: OfPeople = "{count} people who liked {item} also liked this."
    people_did: Annotated[str, _fills("count", "verb", "item")] = (
        "{count} people who {verb} {item} also {verb} this."
    )
    people_tried: OfPeople = "You tried {item}, and {count} of its fans are fans of this one."
    similar: OfOpening = "{opening}, so this may suit you."
    alike_only: OfOpening = "{opening}."
    again: OfOpening = "{opening} before."
    again_once: Annotated[str, _fills("verb")] = "You {verb} this before."
    again_often: Annotated[str, _fills("verb", "count")] = "You {verb} this {count} times."
    next: OfOpening = "{opening}, and people often choose something like this next."
    trending: Plain = "Trending now."
    together: OfItem = "Often chosen together with {item}."
    words: Annotated[str, _fills("opening", "words")] = (
        '{opening}, which also has "{words}" in its name.'
    )
    described: OfOpening = "{opening}, which is described in similar words."
    unlike: OfItem = "You disliked {item}, and this is unlike it."
    profile: Plain = "Chosen from your history as a whole."
    promoted: Plain = "Promoted."
    not_hidden: Plain = "Not recommended: this item is hidden."
    not_unavailable: Plain = "Not recommended: this item is not available."
    not_muted: OfName = "Not recommended: you muted {name}."
    not_disliked: Plain = "Not recommended: you disliked this."
    not_seen: Plain = "Not recommended: you already know this one."
    not_filter: Plain = "Not recommended: it does not pass this list's filters."
    not_rule: Plain = "Not recommended: this list's scenario filters it out."
    not_cap: Plain = (
        "Not recommended: the list already has as many items of its kind as a cap allows."
    )
    not_high_enough: Annotated[str, _fills("rank", "count")] = (
        "Not in the top {count}: it ranks {rank}, because other items suit you better."
    )
    popular: Plain = "Popular with other people."
    none: Plain = "Something new to try."

    def key(self, special: str, *general: str) -> str:
        """Which template to use: `special`, unless the team has reworded only a `general` one.

        So a translation that leaves out the special case does not fall back into English.
        """
        reworded = (name for name in (special, *general) if name in self.model_fields_set)
        return next(reworded, special)


class Verbs(_Section):
    """What fills `{verb}`, by event type. `mixed` is for people who did different things."""

    purchase: str = "bought"
    click: str = "clicked on"
    view: str = "viewed"
    watch: str = "watched"
    play: str = "played"
    read: str = "read"
    skip: str = "skipped"
    mixed: str = "chose"


class Phrases(_Section):
    """How one relation reads. A phrase that is left out keeps its built-in wording."""

    shared: OfName | None = None
    many: OfName | None = None
    forward: OfName | None = None
    inverse: OfName | None = None


class Templates(_Section):
    sentences: Sentences = Sentences()
    verbs: Verbs = Verbs()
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
