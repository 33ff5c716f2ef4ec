"""Choosing how many candidates a search takes: the fewest that hold 99% of the exact top 10."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import History
from whyrec.score.formula import DISLIKE
from whyrec.score.ranking import rank_exactly
from whyrec.search.candidates import MAX_DISLIKES, follow, plain_requests
from whyrec.search.indices import Indices
from whyrec.search.report import DEEP, HEAD, SCAN, RetrievalPlan
from whyrec.search.shortlists import shortlisted_scores

RECALL, HEAD_RECALL, DEEP_RECALL = 0.994, 0.97, 0.99
"""To pass on a sample. `RECALL` is above 99% as the first count to pass may have been lucky."""
LENGTHS = (0, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512)
N_SAMPLED, MIN_SAMPLED = 300, 30
NARROW = [(0, 64), (0, 96), (0, 128), (32, 32), (48, 32), (48, 48), (64, 48), (96, 48)]
NARROW += [(96, 64), (128, 64), (128, 96), (192, 96)]
WIDE = [(256, 128), (256, 192), (384, 192), (512, 256), (1024, 256), (2048, 512)]
DEEPER = [(128, 128), (256, 256), (384, 384), (512, 512), (1024, 512), (2048, 1024)]
"""Counts from the index and from the shortlists, the quickest first."""
AGREEMENTS, AGREED = np.arange(0.1, 0.85, 0.05).round(2).tolist(), (64, 80, 96, 128, 192, 256, 384)
"""Overlaps past which the shortlists alone may do, and how many to take from them."""
NUMBERS_PER_INDEXED_ITEM = 7
"""For each item in the index, a search takes about as long as this many multiplications."""


def share_found(exact: Sequence[Ints], found: Sequence[Ints | None], k: int) -> float:
    """The share of the exact top k that is among the items found. None, a scan, finds all."""
    hits = [
        np.isin(best[:k], best if items is None else items, kind="sort")
        for best, items in zip(exact, found, strict=True)
    ]
    n_wanted = sum(map(len, hits))
    return int(sum(map(np.count_nonzero, hits))) / n_wanted if n_wanted else 1.0


def choose_plans(
    indices: Indices, rng: np.random.Generator
) -> tuple[list[RetrievalPlan], RetrievalPlan, RetrievalPlan]:
    """A plan for each range of history lengths, the wide one and the deep one.

    Each is measured on trained users. Their items tend to agree, which makes a search easy, so a
    plan must also hold for histories of unrelated items, such as a new visitor's may be.
    """
    histories = indices.bundle.histories
    lengths = np.diff(histories.offsets)
    users = rng.permutation(len(histories))
    awkward = _with_dislikes(indices, [histories[user] for user in users[:N_SAMPLED].tolist()], rng)
    wide = _first_to_pass(WIDE, _Trial(indices, awkward, HEAD, HEAD_RECALL))
    deep = _first_to_pass(DEEPER, _Trial(indices, awkward, DEEP, DEEP_RECALL))
    scorer, plans = indices.bundle.scorer, []
    index_cost = NUMBERS_PER_INDEXED_ITEM * scorer.n_items / scorer.blend.width
    for low, high in pairwise((*LENGTHS, 2**62)):
        in_range = users[(low <= lengths[users]) & (lengths[users] < high)][:N_SAMPLED]
        sample = [histories[user] for user in in_range.tolist()]
        if len(sample) < MIN_SAMPLED:
            sample += _made_up(indices, max(low, 2), N_SAMPLED // 3, rng)
        unrelated = _Trial(indices, at_random(indices, sample[: N_SAMPLED // 2], rng))
        real = _Trial(indices, sample, HEAD, HEAD_RECALL)
        plan = _first_to_pass(NARROW + WIDE, unrelated, real)
        if plan.n_indexed:
            plan = _quickest_agreement(plan, unrelated, real, index_cost)
        plans.append(plan.model_copy(update={"min_length": low}))
    return plans, wide, deep


def at_random(indices: Indices, like: list[History], rng: np.random.Generator) -> list[History]:
    """Histories as long as these. Half draw their items by popularity, and half evenly."""
    met, n_items = indices.bundle.histories.items, indices.bundle.scorer.n_items
    draws = (
        rng.choice(met if row % 2 and len(met) else n_items, max(len(history), 1))
        for row, history in enumerate(like)
    )
    return [History.of(np.unique(items).tolist()) for items in draws]


class _Trial:
    """Histories with their exact lists, to try plans on."""

    def __init__(
        self, indices: Indices, histories: list[History], depth: int = HEAD, recall: float = 0
    ) -> None:
        """`recall` is what a plan needs down to `depth`, beside `RECALL` of the top 10."""
        self._indices, self._bars, bundle = indices, (RECALL, recall), indices.bundle
        lists = rank_exactly(bundle.scorer, histories, depth, bundle.hidden)
        self._exact = [one.items.tolist() for one in lists]
        self._n_wanted = np.sum([(len(one[:10]), len(one)) for one in self._exact], axis=0)
        self._requests = plain_requests(bundle.scorer, histories)

    def outcome(self, plan: RetrievalPlan) -> Ints:
        """For each history: misses in the top 10, misses in all, and 1 if it needed a scan."""
        indices, requests, rows = self._indices, self._requests, []
        lists = follow(indices, [plan] * len(requests), requests, indices.bundle.hidden)
        for best, items in zip(self._exact, lists, strict=True):
            missed = set() if items is None else set(best).difference(items.tolist())
            rows.append((len(missed.intersection(best[:10])), len(missed), items is None))
        return np.array(rows).reshape(-1, 3)

    def recalls(self, outcome: Ints) -> Floats:
        recalls: Floats = 1 - outcome[:, :2].sum(axis=0) / np.maximum(self._n_wanted, 1)
        return recalls

    def passes(self, outcome: Ints) -> bool:
        """A plan that often gives way to a scan fails."""
        is_sure = outcome[:, 2].sum() <= len(outcome) // 50
        return bool(is_sure and (self.recalls(outcome) >= self._bars).all())

    def with_agreements(self, plan: RetrievalPlan) -> Iterator[tuple[RetrievalPlan, Flags, Ints]]:
        """Each way for a plan to skip the index, the histories that then do, and the outcome."""
        indices, requests, usual = self._indices, self._requests, self.outcome(plan)
        queries, left_out = [one.query for one in requests], [one.left_out for one in requests]
        listed = list(
            shortlisted_scores(indices.shortlists, queries, left_out, indices.bundle.hidden)
        )
        for count in AGREED:
            alone = self.outcome(RetrievalPlan(n_indexed=0, n_shortlisted=count))
            for agreement in AGREEMENTS:
                quicker = plan.model_copy(update={"agreement": agreement, "n_agreed": count})
                skips = np.array([one.suffice(quicker) for one in listed])
                yield quicker, skips, np.where(skips[:, None], alone, usual)


def _first_to_pass(counts: list[tuple[int, int]], *trials: _Trial) -> RetrievalPlan:
    """The plan's `recall` is from the last trial."""
    for n_indexed, n_shortlisted in counts:
        plan = RetrievalPlan(n_indexed=n_indexed, n_shortlisted=n_shortlisted)
        for trial in trials:
            if not trial.passes(outcome := trial.outcome(plan)):
                break
        else:
            plan.recall = float(trial.recalls(outcome)[0])
            return plan
    return SCAN


def _quickest_agreement(
    plan: RetrievalPlan, unrelated: _Trial, real: _Trial, index_cost: float
) -> RetrievalPlan:
    """The plan, skipping the index in the way that saves real users most and still passes.

    `index_cost` is how many candidates can be scored in the time of one search.
    """
    best, best_saving = plan, 0.0
    usual_cost = index_cost + plan.n_indexed + plan.n_shortlisted
    for (*_, on_unrelated), (quicker, skips, on_real) in zip(
        unrelated.with_agreements(plan), real.with_agreements(plan), strict=True
    ):
        saving = skips.mean() * (usual_cost - quicker.n_agreed)
        if saving > best_saving and unrelated.passes(on_unrelated) and real.passes(on_real):
            best, best_saving = quicker, saving
            best.recall = float(real.recalls(on_real)[0])
    return best


def _made_up(indices: Indices, length: int, count: int, rng: np.random.Generator) -> list[History]:
    """Histories of a length that few users have, as runs of the items that real users met."""
    items = indices.bundle.histories.items
    starts = rng.integers(max(len(items) - length, 1), size=count)
    return [History.of(np.unique(items[start : start + length]).tolist()) for start in starts]


def _with_dislikes(
    indices: Indices, histories: list[History], rng: np.random.Generator
) -> list[History]:
    """The users after disliking a few of their top items."""
    lists = rank_exactly(indices.bundle.scorer, histories, 10, indices.bundle.hidden)
    return [
        History.of(
            history.items[history.kinds != DISLIKE].tolist(),
            dislike=np.setdiff1d(
                rng.permutation(best)[: 1 + row % MAX_DISLIKES], history.items
            ).tolist(),
        )
        for row, (history, (best, _)) in enumerate(zip(histories, lists, strict=True))
    ]
