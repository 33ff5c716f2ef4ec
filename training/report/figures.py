"""`figures.json`: every figure of the report, and what `whyrec evaluate --json` prints."""

from pathlib import Path
from typing import Literal, Self

import orjson
from pydantic import BaseModel, ConfigDict

from whyrec.arrays import Floats
from whyrec.errors import BundleError
from whyrec.storage.metrics import POPULARITY
from whyrec.training.evaluation.metrics import margin

FIGURES = "figures.json"
FORMAT_VERSION = 2


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Estimate(Record):
    """A mean over users. Its 95% confidence interval is `value` plus or minus `margin`."""

    value: float
    margin: float | None

    @classmethod
    def of(cls, per_user: Floats) -> Self:
        """The mean of one value for each user, with its margin."""
        return cls(value=float(per_user.mean()), margin=margin(per_user))

    @property
    def sign(self) -> int:
        """Zero when the interval holds zero."""
        if self.margin is None or abs(self.value) <= self.margin:
            return 0
        return 1 if self.value > 0 else -1


class Quality(Record):
    """One ranker's figures for one set of users."""

    measures: dict[str, Estimate]
    """Under names such as `recall@20`."""
    coverage: float
    """The share of the listable items that are in somebody's top 20."""
    not_liked: Estimate | None
    """The share of a user's held-out items that they did not like which are in their top 20."""


class Group(Record):
    """Users whose history length is in one range."""

    history: str
    n_users: int
    whyrec: Quality
    popularity: Quality
    rival: Quality


class ListedItem(Record):
    item: str
    title: str | None
    share: float
    """Of the users, those with the item in their top 20."""


class Ranking(Record):
    split: Literal["test", "valid"]
    n_users: int
    n_eligible_users: int
    """More than `n_users` when those are a sample."""
    whyrec: Quality
    popularity: Quality
    rule: str
    """The strongest simple rule on validation, as a key of `RULE_NAMES`."""
    half_life_seconds: float | None = None
    rival: Quality
    """That rule's figures."""
    gain: dict[str, Estimate]
    """whyrec's figure less the rival's, paired by user."""
    groups: list[Group]
    most_listed: list[ListedItem]


class Rules(Record):
    """whyrec and every simple rule on validation, where the strongest rule is chosen."""

    n_users: int
    rankers: dict[str, Quality]


class Replay(Record):
    """whyrec and the live trends rule, on a held-out period's events in time order."""

    split: Literal["test", "valid"]
    n_users: int
    n_events: int
    follows_trends: bool
    whyrec: dict[str, Estimate]
    rival: dict[str, Estimate]
    gain: dict[str, Estimate]


class Blocks(Record):
    """Each block alone, the blend and the strongest simple rule, on the same users."""

    n_users: int
    rankers: dict[str, Quality]


class ClickQuality(Record):
    n_users: int
    n_rows: int
    auc: float
    accuracy: float
    log_loss: float


class Clicks(Record):
    n_eligible_users: int
    n_rows_left_out: int
    """Held-out rows on an unknown item, or on a pair that the model has learned from."""
    relative: bool
    """The probabilities were calibrated on sampled negatives, so only their order holds."""
    all_users: ClickQuality
    users_with_a_like: ClickQuality | None


class TrainingCurve(Record):
    epochs: list[int]
    losses: list[float]
    """One for every epoch."""
    quality: list[float]
    """One for each of `epochs`, where there is validation."""
    best_epoch: int
    step_seconds: float


class Comparison(Record):
    """whyrec against a rival, or against itself without one input, on the same users."""

    question: str
    answer: str
    rival: str
    quality: Quality | None = None
    gain: dict[str, Estimate] = {}


class Figures(Record):
    format_version: int = FORMAT_VERSION
    model: str = ""
    notes: list[str]
    ranking: Ranking | None = None
    rules: Rules | None = None
    replay: Replay | None = None
    blocks: Blocks | None = None
    click: Clicks | None = None
    curves: dict[str, TrainingCurve] = {}
    comparisons: dict[str, Comparison] = {}


def read_figures(folder: Path) -> Figures:
    """The figures that training stored in a version folder."""
    path = folder / FIGURES
    fields = orjson.loads(path.read_bytes()) if path.is_file() else {}
    if fields.get("format_version") == 1:  # Popularity was the only rule.
        fields["format_version"] = FORMAT_VERSION
        if ranking := fields.get("ranking"):
            ranking["rule"] = POPULARITY
            for each in (ranking, *ranking["groups"]):
                each["rival"] = each["popularity"]
    if fields.get("format_version") != FORMAT_VERSION:
        raise BundleError(f"{folder} holds no figures that this whyrec can read. Train again.")
    return Figures.model_validate(fields)
