"""The layout of the served vector, and the weights of its parts."""

from pydantic import BaseModel, ConfigDict, Field

LENGTH_KNOTS = (0, 1, 4, 16, 64, 256)
"""History lengths at which weights are given. Between them a weight is linear in log(1 + n)."""


class Block(BaseModel):
    """Adjacent columns of the vector that are normalised and weighted together."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(description="Unique in the blend, such as `sigformer` or `spectrum`.")
    model: str = Field(description="The model whose share of the score the block counts toward.")
    width: int = Field(gt=0)
    stored: bool = Field(False, description="One vector per trained user; ignores new feedback.")
    weights: list[float] = Field(description="One per length knot.")


class Fade(BaseModel):
    """How old feedback loses weight. Age counts back from the user's own latest event."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    half_life_seconds: float = Field(gt=0)
    floor: float = Field(gt=0, le=1, description="The weight that the oldest feedback keeps.")


class Blend(BaseModel):
    """The vector is the blocks in order, then one column per popularity measure."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    blocks: list[Block]
    popularity: dict[str, list[float]] = Field(description="Each column's weight per length knot.")
    neighbours: list[float] | None = Field(None, description="The co-liked term's, likewise.")
    dislike_strength: float = Field(0.3, ge=0, description="How far a dislike turns a block away.")
    fade: Fade | None = None
    repeats: bool = Field(False, description="Whether items that a user has met stay eligible.")

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks) + len(self.popularity)
