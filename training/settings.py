"""Every training setting. None means that `train` chooses; `recipes.py` has the presets."""

from typing import Literal

from pydantic import Field

from whyrec.training.model_settings import (
    KGATSettings,
    ModelName,
    RippleSettings,
    Section,
    SIGformerSettings,
)


class SpectrumSettings(Section):
    """The closed-form block. `train` searches the settings that the user does not give."""

    enabled: bool = Field(True, description="Put the spectrum in the score.")
    rank: int = Field(256, ge=1, le=4096, description="Singular vectors kept.")
    user_exponent: float = Field(0.45, description="a: how much an active user's row is damped.")
    item_exponent: float = Field(0.3, description="b: how much a popular item's column is.")
    negative_weight: float = Field(0.25, description="c: a tried item's entry in the matrix.")
    fact_weight: float = Field(0.5, ge=0, description="An entity's entries in the matrix.")
    shrinkage: float = Field(1.0, gt=0, description="lambda: how fast weak directions fade.")
    key_exponent: float = Field(0.5, description="g, as a share of b.")
    tried_weight: float = Field(0.25, description="A tried item's weight in a history.")


class SequenceSettings(Section):
    """The next-item block, and the weight of a user's current session."""

    enabled: bool | None = Field(None, description="Unset, it is on where validation gains.")
    dimension: int = Field(128, ge=2, le=1024, description="The embeddings' width.")
    steps: int = Field(20, ge=1, le=200, description="How many of the latest likes it reads.")
    epochs: int = Field(5, ge=1, le=100, description="Passes over the likes.")
    session: bool = Field(True, description="Let a user's current session count most.")


class BlendSettings(Section):
    """Which terms the score has, and how the parts are weighed."""

    popularity: bool = Field(True, description="Give popularity its own terms.")
    neighbours: int = Field(100, ge=0, le=1000, description="Co-liked items kept per item.")
    paths: bool = Field(True, description="Put paths through the facts in the score.")
    text: bool = Field(True, description="Learn from the words of titles and descriptions.")
    by_length: bool = Field(True, description="Let weights vary with the length of the history.")
    dislike_strength: float = Field(0.3, ge=0, description="delta: how far a dislike pushes.")
    time: bool = Field(True, description="Let old feedback fade, where rows have times.")


class Settings(Section):
    """Every setting of one training run."""

    recipe: Literal["default", "paper"] = Field("default", description="The preset to start from.")
    models: tuple[ModelName, ...] = Field(
        ("kgat", "ripple", "sigformer"), description="The networks to train."
    )
    kgat: KGATSettings = KGATSettings()
    ripple: RippleSettings = RippleSettings()
    sigformer: SIGformerSettings = SIGformerSettings()
    spectrum: SpectrumSettings = SpectrumSettings()
    sequence: SequenceSettings = SequenceSettings()
    blend: BlendSettings = BlendSettings()
    checkpoint_seconds: float = Field(30, ge=0, description="Time between checkpoints.")
