"""A scenario: a named set of business rules for a placement, as it is sent and stored."""

from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

DEFAULT = "default"
"""The scenario of this name applies to every list that names none."""
MAX_RULES = 50
MAX_POSITION = 1_000

Text = Annotated[str, Field(min_length=1, max_length=1_000)]
Filters = Annotated[
    tuple[Text, ...],
    Field(max_length=MAX_RULES, fail_fast=True),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class _Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Boost(_Rule):
    filter: Text = Field(description="The items to boost, written as a filter.")
    by: float = Field(ge=-1e6, le=1e6, description="Added to their score. Below zero it buries.")


class Cap(_Rule):
    relation: Text
    max: int = Field(ge=1, description="The most items in one list with the same value.")


class Pin(_Rule):
    item: Annotated[Text, BeforeValidator(lambda id_: str(id_) if type(id_) is int else id_)]
    position: int = Field(ge=1, le=MAX_POSITION, description="From 1.")


class Scenario(_Rule):
    filter: Filters = Field((), description="Items must pass these, and a request's own filters.")
    boost: tuple[Boost, ...] = Field((), max_length=MAX_RULES, fail_fast=True)
    cap: tuple[Cap, ...] = Field((), max_length=MAX_RULES, fail_fast=True)
    pin: tuple[Pin, ...] = Field((), max_length=MAX_RULES, fail_fast=True)
    diversity: float = Field(0, ge=0, le=1, description="Used unless the request gives its own.")

    @model_validator(mode="after")
    def _check_pins(self) -> Self:
        for field in ("item", "position"):
            if len({getattr(pin, field) for pin in self.pin}) < len(self.pin):
                raise ValueError(f"two pins have the same {field}")
        return self
