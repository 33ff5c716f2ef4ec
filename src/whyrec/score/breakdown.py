"""From a score back to its parts, and to the history entries that caused it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.history import History
from whyrec.score.formula import NO_CONTEXT, Context
from whyrec.score.part import Share
from whyrec.score.scoring import Scorer


@dataclass(frozen=True)
class Breakdown:
    """One score, split in two ways.

    `shares` has one number for each part, and they add up to the score. `contributions` has one
    for each history entry, and `by_part` splits those further. The contributions, `unattributed`,
    and the `popularity` and `base` shares also add up to the score.
    """

    score: float
    shares: dict[str, float]
    contributions: Floats
    by_part: dict[str, Floats]

    @property
    def unattributed(self) -> float:
        """The other shares that no history entry causes, such as a transductive block's."""
        attributed = {*self.by_part, "popularity", "base"}
        return sum(share for name, share in self.shares.items() if name not in attributed)


def breakdown(
    scorer: Scorer, history: History, item: int, context: Context = NO_CONTEXT
) -> Breakdown:
    """Split the score of one item for one history."""
    return breakdowns(scorer, [history], np.array([[item]]), [context])[0]


def breakdowns(
    scorer: Scorer,
    histories: Sequence[History],
    items: Ints,
    contexts: Sequence[Context] | None = None,
) -> list[Breakdown]:
    """One breakdown for each cell of `items: [n_histories, n_each]`, row after row."""
    batch, embeddings = scorer.batch(histories, contexts), scorer.item_embeddings.take(items)
    by_history: list[dict[str, Share]] = [{} for _ in histories]
    for part in scorer.vector_parts:
        for shares, more in zip(by_history, part.split(batch, embeddings), strict=True):
            shares |= more
    for name, term in scorer.terms.items():
        for shares, state, own in zip(by_history, term.prepare(batch), items, strict=True):
            share, key = term.split(state, own), term.share or name
            shares[key] = _added(shares[key], share) if key in shares else share
    found = []
    for history, shares in zip(histories, by_history, strict=True):
        by_entry = {name: s.by_entry for name, s in shares.items() if s.by_entry is not None}
        contributions = np.zeros((items.shape[1], len(history)), np.float32)
        for amounts in by_entry.values():
            contributions += amounts
        totals = zip(*(share.total.tolist() for share in shares.values()), strict=True)
        for place, values in enumerate(totals):
            by_part = {name: amounts[place] for name, amounts in by_entry.items()}
            named = dict(zip(shares, values, strict=True))
            found.append(Breakdown(sum(values), named, contributions[place], by_part))
    return found


def _added(first: Share, second: Share) -> Share:
    assert first.by_entry is not None
    assert second.by_entry is not None
    return Share(first.total + second.total, first.by_entry + second.by_entry)
