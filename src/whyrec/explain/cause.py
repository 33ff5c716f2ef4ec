"""A cause is something that raised a score and can be put into a sentence.

    strength = what the cause adds to the score * how much its sentence tells a customer

Which facts matter is learned, and is all in the first factor. The second is only about wording.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from whyrec.arrays import Flags, Floats
from whyrec.explain.names import Hop
from whyrec.explain.steps import StepWords
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.score.breakdown import Breakdown
from whyrec.score.formula import DISLIKE, Context
from whyrec.score.ranking import top_k

PEOPLE = 0.15
"""How much "12 people who liked X also liked this" tells, beside a named fact's 1."""
BARE = 0.04
"""The same for a sentence that gives no link, such as "You liked X, so this may suit you"."""
NOT_LIKED = 0.25
"""A customer is less convinced by an item that they did not like, however much it adds."""


@dataclass(slots=True)
class Cause:
    kind: str
    """The reason's `kind`. Unless it is a path, this also names its template in `Sentences`."""
    strength: float
    contribution: float
    entry: int | None = None
    """The position in the history of the item that the sentence names. It fills `{item}` with that
    item's title, and `{opening}` with words such as "You bought Jaws"."""
    hops: Sequence[Hop] = ()
    words: StepWords | None = None
    others: Sequence[int] = ()
    """The other history entries whose paths take the same route."""
    route: int | None = None
    n_people: int = 0
    values: Mapping[str, object] = field(default_factory=dict)
    """What fills the template's other placeholders."""

    @property
    def is_path(self) -> bool:
        return self.kind in {"fact", "behaviour"}


class Scored:
    """One item's score for one history: what a part needs to name its causes.

    raises: for each history entry, whether it is visible and raises the score over all parts.
    is_citable: whether it also is liked or tried, and is not the item itself.
    """

    def __init__(
        self, catalogue: Catalogue, history: History, context: Context, item: int, split: Breakdown
    ) -> None:
        self.catalogue, self.history, self.context = catalogue, history, context
        self.item, self.split = item, split
        self.raises: Flags = (split.contributions > 0) & ~catalogue.hidden.take(history.items)
        self.is_citable: Flags = self.raises & (history.kinds != DISLIKE) & (history.items != item)


def largest(amounts: Floats, is_eligible: Flags, count: int) -> Iterator[tuple[int, float]]:
    """The positions and values of the `count` largest positive amounts among the eligible."""
    entries, values = top_k(np.where(is_eligible & (amounts > 0), amounts, -np.inf), count)
    return zip(entries.tolist(), values.tolist(), strict=True)
