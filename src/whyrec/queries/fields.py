"""The field types that requests are made of, and how an invalid request is worded."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from numbers import Integral
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from whyrec.errors import RequestError
from whyrec.lists.options import MAX_K

MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH = 1_000
MAX_BATCH = 1_000
MAX_FIELDS = 32


def spelled(value: Any) -> Any:
    """An integer, NumPy's included, as text. Any other value is returned as it is."""
    if type(value) is str or type(value) is bool:
        return value
    return str(value) if isinstance(value, Integral) else value


Name = Annotated[
    str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH, pattern=r"^[^\x00]*$")
]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]
Id = Annotated[Name, BeforeValidator(spelled, json_schema_input_type=Name | int)]
Timestamp = Annotated[datetime, BeforeValidator(spelled, json_schema_input_type=datetime | float)]
K = Annotated[int, Field(ge=1, le=MAX_K, description="How many to return.")]


def unix_seconds(timestamp: datetime) -> float:
    """A time as Unix seconds. One with no zone is taken as UTC."""
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()


class Strict(BaseModel):
    """A request in which an unknown field is an error, so that a typo cannot pass unseen.

    Reporting an error costs far more than finding it. So a sequence field must stop at its first
    bad entry (`fail_fast`), and an object with very many fields is refused as a whole.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Validate `fields`, or raise a RequestError with the message that HTTP gives."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise RequestError(describe(error.errors())) from None

    @model_validator(mode="before")
    @classmethod
    def _limit_fields(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and len(fields) > MAX_FIELDS:
            raise ValueError(f"{len(fields):,} fields are more than any request has")
        return fields


def example(**fields: Any) -> ConfigDict:
    """A model config that shows these fields as the example in the OpenAPI document."""
    return ConfigDict(json_schema_extra={"examples": [fields]})


def describe(errors: Sequence[Mapping[str, Any]]) -> str:
    """A sentence for each of pydantic's first few errors. The input, maybe huge, is not quoted."""
    return " ".join(
        f"{'.'.join(str(part)[:64] for part in error['loc']) or 'body'}: {error['msg']}."
        for error in errors[:3]
    )
