"""Everything that decides how files are read. A bundle records it, so later runs read alike."""

import codecs
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
)

from whyrec.errors import SettingsError
from whyrec.feedback import TYPE_NAMES, EventType
from whyrec.items.relations import RelationRules
from whyrec.remote.bucket import without_secrets

Role = Literal[
    "user", "item", "visitor", "session", "basket", "time", "event", "status", "cancelled",
    "disliked", "skipped", "quantity", "label", "rating", "count", "value", "price", "event_id",
    "item_key", "title", "description", "hidden",
    "head", "relation", "tail", "head_type", "tail_type", "entity", "entity_name",
]  # fmt: skip
Input: TypeAlias = Any
"""A table as a caller gives it: a path, a pattern, a URL, a query, or a pandas, Polars or Arrow
frame. A list of them stands for several tables."""
DateOrder = Literal["dmy", "mdy"]
MEANINGS = (*TYPE_NAMES[: EventType.IGNORE], "ignore")
"""What an event name can be mapped to. Rows that are mapped to `ignore` are left out, so no
file holds the feedback type of that name."""
TABLE_OPTIONS = ("interactions", "items", "kg", "names")
_FLAGS = {"columns": "column", "event_names": "event", "ignored_columns": "ignore-column"}


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    interactions: Input = Field(default=None, description="The interactions, if elsewhere.")
    items: Input = Field(default=None, description="The table of items, if elsewhere.")
    kg: Input = Field(default=None, description="The table of facts, if elsewhere.")
    names: Input = Field(
        default=None, description="The names of entities that facts give as codes."
    )
    columns: dict[Role, str | tuple[str, ...]] = Field(
        default={}, description="A column's name or position by role, or one for each table."
    )
    ignored_columns: tuple[str, ...] = Field(
        default=(), description="Columns to read nothing from."
    )
    private: tuple[str, ...] = Field(
        default=(), description="Relations for filters and rules alone, beside the usual ones."
    )
    public: tuple[str, ...] = Field(
        default=(), description="Relations that are not private, whatever their names suggest."
    )
    availability: str | None = Field(
        default=None, description="The relation that says what is in stock, or `none`."
    )
    partial_items: bool = Field(
        default=False, description="Whether an item that the items file lacks may be recommended."
    )
    event_names: dict[str, str] = Field(
        default={}, description="A team's event names and order statuses, mapped to ours."
    )
    other_events: str | None = Field(
        default=None, description="What every event name or status that is still unknown means."
    )
    unrated: dict[str, str] = Field(
        default={}, description="What rows mean whose rating is a code for none, such as 0."
    )
    skip_bad_rows: bool = Field(
        default=False, description="Whether to go on when a large share of rows cannot be used."
    )
    encoding: str | None = Field(
        default=None, description="Of text files; None tells the usual ones."
    )
    date_order: DateOrder | None = Field(default=None, description="How to read 01/02/2024.")
    decimal: Literal[".", ","] | None = Field(default=None, description="How to read 1,234.")
    like_threshold: float | None = Field(
        default=None, description="The lowest rating that is a like."
    )
    repeats: bool = Field(
        default=False, description="Whether items a user has met are eligible again."
    )
    negatives: Literal["tried", "sampled"] = Field(
        default="tried", description="What label 0 means."
    )

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Self:
        """Validate the values of `whyrec.commands.reading_flags`, or those stored in a manifest."""
        try:
            return cls.model_validate(flags)
        except ValidationError as error:
            problem = error.errors()[0]
            field = str(problem["loc"][0])
            reason = problem["msg"].removeprefix("Value error, ")
            flag = _FLAGS.get(field, field.replace("_", "-"))
            raise SettingsError(f"--{flag} cannot be {problem['input']!r}. {reason}.") from None

    @property
    def rules(self) -> RelationRules:
        """Which relations are private, and which say what is in stock."""
        return RelationRules(self.private, self.public, self.availability)

    @field_validator("private", "public", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        names = [given] if isinstance(given, str) else given
        is_text = isinstance(names, list | tuple) and all(isinstance(one, str) for one in names)
        return [name for one in names for name in one.split(",")] if is_text else given

    def wanted(self, role: Role) -> tuple[str, ...]:
        """The names that `--column` gives for a role. A table takes the first that it has."""
        names = self.columns.get(role, ())
        return (names,) if isinstance(names, str) else names

    @field_serializer(*TABLE_OPTIONS)
    def _stored(self, given: Input) -> Any:
        """What a manifest keeps of a table: where it lies, and never a frame or a password."""
        if isinstance(given, list | tuple):
            stored = [self._stored(each) for each in given]
            return None if None in stored else stored
        if not isinstance(given, str | Path):
            return None
        if is_url(given):
            return without_secrets(str(given))
        # A table's name and a query have no folder to be relative to.
        is_file = os.path.exists(given) or re.fullmatch(r"\S*[*?]\S*", str(given))  # noqa: PTH110
        return str(Path(given).expanduser().absolute()) if is_file else str(given)

    @field_validator("event_names", "unrated", "other_events")
    @classmethod
    def _check_meanings(cls, given: Any) -> Any:
        if not set(given.values() if isinstance(given, dict) else [given]) <= {*MEANINGS, None}:
            raise ValueError(f"The meanings are {', '.join(MEANINGS)}")
        return given

    @field_validator("unrated")
    @classmethod
    def _check_codes(cls, codes: dict[str, str]) -> dict[str, str]:
        if not all(re.fullmatch(r"blank|-?\d+(\.\d+)?(e\+\d+)?", code) for code in codes):
            raise ValueError("Give a number or the word blank before the =")
        return codes

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("Give the name of a text encoding, such as cp1250") from None
        return encoding and codecs.lookup(encoding).name


def is_url(given: Input) -> bool:
    """Whether a table is given as a URL, and not as a path, a query or a frame."""
    return isinstance(given, str) and re.match(r"\w[\w+:]+://", given) is not None
