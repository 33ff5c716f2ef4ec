"""Everything that decides how files are read. A bundle records it, so later runs read alike."""

import codecs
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
from whyrec.feedback import EVENT_MEANINGS

Role = Literal[
    "user", "item", "rating", "label", "event", "quantity", "time",
    "item_key", "title", "hidden",
    "head", "relation", "tail", "head_type", "tail_type",
]  # fmt: skip
Input: TypeAlias = Any
"""A table as a caller gives it: a path, a URL, or a pandas, Polars or Arrow frame."""
DateOrder = Literal["dmy", "mdy"]
EVENT_TARGETS = (*EVENT_MEANINGS, "return", "ignore")
_FLAGS = {"columns": "column", "event_names": "event", "ignored_columns": "ignore-column"}


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    interactions: Input = Field(default=None, description="The interactions file, if elsewhere.")
    items: Input = Field(default=None, description="The items file, if elsewhere.")
    kg: Input = Field(default=None, description="The facts file, if elsewhere.")
    columns: dict[Role, str] = Field(
        default={}, description="A column's name or position, by role."
    )
    ignored_columns: tuple[str, ...] = Field(
        default=(), description="Columns to read nothing from."
    )
    event_names: dict[str, str] = Field(
        default={}, description="A team's event names, mapped to ours."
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

    @field_serializer("interactions", "items", "kg")
    def _stored(self, given: Input) -> str | None:
        """What a manifest keeps of a table: where it lies, and never a frame or a password."""
        if not isinstance(given, str | Path):
            return None
        if "://" in str(given):
            return re.sub(r"(?<=://)[^/]*@", "", str(given))
        return str(Path(given).expanduser().absolute())

    @field_validator("event_names")
    @classmethod
    def _check_event_names(cls, names: dict[str, str]) -> dict[str, str]:
        if not set(names.values()) <= set(EVENT_TARGETS):
            raise ValueError(f"A name can be mapped to {', '.join(EVENT_TARGETS)}")
        return names

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("Give the name of a text encoding, such as cp1250") from None
        return encoding and codecs.lookup(encoding).name
