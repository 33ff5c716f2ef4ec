"""Which parts a score has, their columns in the embeddings, and their weights."""

from itertools import accumulate, pairwise
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

LENGTH_KNOTS = (0, 1, 4, 16, 64, 256)
"""History lengths at which weights are given. Between them a weight is linear in log(1 + n)."""

BlockKind = Literal["history", "transductive", "sequence"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Block(_Frozen):
    """Adjacent columns of the embeddings that are normalised and weighted together."""

    name: str = Field(description="Its name in `shares`, such as `sigformer` or `spectrum`.")
    kind: BlockKind = Field("history", description="The part that fills the user's columns.")
    width: int = Field(gt=0)
    weights: list[float] = Field(description="One per length knot.")


class TermWeights(_Frozen):
    """The weights of a part that is added to the inner product."""

    weights: list[float] = Field(description="One per length knot.")
    tried: float = Field(0.0, description="How much a tried item counts, where a like counts 1.")


class Fade(_Frozen):
    """How old feedback loses weight. Age counts back from the user's own latest event."""

    half_life_seconds: float = Field(gt=0)
    floor: float = Field(gt=0, le=1, description="The weight that the oldest feedback keeps.")


class Blend(_Frozen):
    """An embedding holds the blocks in order, and then one column per popularity measure."""

    blocks: list[Block]
    popularity: dict[str, list[float]] = Field(description="Each column's weight per length knot.")
    terms: dict[str, TermWeights] = Field({}, description="By their names in `shares`.")
    dislike_strength: float = Field(0.3, ge=0, description="How far a dislike turns a block away.")
    fade: Fade | None = None
    session_since: float | None = Field(
        None, description="A session that goes past this Unix time is current, and counts most."
    )
    repeats: bool = Field(False, description="Whether items that a user has met stay eligible.")

    @property
    def blocks_width(self) -> int:
        """How many columns the blocks have. The popularity columns start here."""
        return sum(block.width for block in self.blocks)

    @property
    def width(self) -> int:
        """How many columns an embedding has."""
        return self.blocks_width + len(self.popularity)

    @property
    def columns(self) -> list[slice]:
        """Each block's columns."""
        ends = accumulate(block.width for block in self.blocks)
        return [slice(start, stop) for start, stop in pairwise([0, *ends])]
