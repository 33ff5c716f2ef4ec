"""Evaluating lists on held-out rows.

Every user with a held-out like is evaluated. A list may hold any item but the hidden ones and those
in the user's history. A like that no list can hold still counts as a miss.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.history import Histories, History
from whyrec.score.ranking import rank_exactly, seen_items
from whyrec.score.scoring import Scorer
from whyrec.training.dataset import Holdout, Interactions, among, pair_codes
from whyrec.training.evaluation import metrics

KS = (1, 5, 10, metrics.K, 50)
MEASURES = {
    "recall": metrics.recall,
    "ndcg": metrics.ndcg,
    "precision": metrics.precision,
    "f1": metrics.f1,
}
WORK_PER_USER = 3e6
"""Building one query and cutting one list take as long as this many multiplications."""
LEAST_SAMPLE = 650
SAMPLE_WORK = 4e11
"""Users x items x width, for a sample that is evaluated once."""


@dataclass(frozen=True)
class Outcome:
    """How some users' lists did. `lists`, `hits` and `unwanted` are `[n_users, k]`.

    `unwanted` marks held-out items that the user did not like. Short lists are padded with -1.
    """

    lists: Ints
    hits: Flags
    unwanted: Flags
    n_targets: Ints
    n_unwanted: Ints
    history_lengths: Ints

    def __len__(self) -> int:
        return len(self.lists)

    def __getitem__(self, rows: slice | Ints | Flags) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def per_user(self, measure: str, k: int = metrics.K) -> Floats:
        """Each user's value of one of the `MEASURES`, over the first k places."""
        return MEASURES[measure](self.hits[:, :k], self.n_targets)

    def headline(self) -> dict[str, float]:
        """The mean Recall@20 and NDCG@20, by name."""
        return {f"{m}@{metrics.K}": float(self.per_user(m).mean()) for m in ("recall", "ndcg")}


@dataclass(frozen=True)
class EvaluationUsers:
    """The users to evaluate on, in a fixed random order, so that the first n are a fair sample."""

    users: Ints
    histories: Histories
    targets: Interactions
    n_trained_users: int
    hidden: Flags

    @classmethod
    def of(cls, holdout: Holdout, n_trained_users: int, hidden: Flags) -> Self:
        """Every user who has a like among the targets of `holdout`."""
        users = np.unique(holdout.targets.users[holdout.targets.is_like])
        histories = holdout.history.by_user(max(n_trained_users, int(users.max(initial=0)) + 1))
        users = np.random.default_rng(0).permutation(users)
        return cls(users, histories, holdout.targets, n_trained_users, hidden)

    def __len__(self) -> int:
        return len(self.users)

    def first(self, n_users: int) -> Self:
        """A random sample of at most this many of the users."""
        return replace(self, users=self.users[:n_users])

    def evaluate(self, scorer: Scorer) -> Outcome:
        """The lists that the served score gives."""
        ranked = rank_exactly(scorer, self._histories(), KS[-1], self.hidden)
        return self._outcome(each.items for each in ranked)

    def evaluate_popularity(self, rows: Interactions, repeats: bool) -> Outcome:
        """The items with the most likes in `rows`, less each user's own."""
        counts = np.bincount(rows.items[rows.is_like], minlength=len(self.hidden))
        return self.evaluate_counts(counts, repeats)

    def evaluate_counts(
        self,
        counts: Ints | Floats,
        repeats: bool,
        picks: Callable[[History, int], Ints] | None = None,
    ) -> Outcome:
        """The items in order of `counts: [n_items]`, less each user's own.

        `picks` gives up to some number of items for a history, which then come first.
        """
        order = np.argsort(-counts, kind="stable")
        order, is_open, n_hidden = order[~self.hidden[order]], ~self.hidden, int(self.hidden.sum())

        def listed(history: History) -> Ints:
            seen = seen_items(history, repeats)
            count = KS[-1] + len(seen)
            is_open[seen] = False
            first = picks(history, count + n_hidden) if picks else order[:0]
            first = first[is_open[first]][: KS[-1]]
            is_open[first] = False
            rest = order[:count][is_open[order[:count]]]
            is_open[first], is_open[seen] = True, ~self.hidden[seen]
            return np.concatenate([first, rest])[: KS[-1]]

        return self._outcome(map(listed, self._histories()))

    def _histories(self) -> Iterator[History]:
        for user in self.users.tolist():
            history = self.histories[user]
            yield history if user < self.n_trained_users else replace(history, user_index=None)

    def _outcome(self, ranked: Iterator[Ints]) -> Outcome:
        lists = np.full((len(self), KS[-1]), -1, np.int32)
        for row, items in zip(lists, ranked, strict=True):
            row[: len(items)] = items
        listed = pair_codes(self.users[:, None], lists)
        liked, others = self._wanted
        starts, ends = pair_codes(self.users, 0), pair_codes(self.users + 1, 0)
        return Outcome(
            lists,
            among(listed, liked),
            among(listed, others),
            liked.searchsorted(ends) - liked.searchsorted(starts),
            others.searchsorted(ends) - others.searchsorted(starts),
            np.diff(self.histories.offsets)[self.users],
        )

    @cached_property
    def _wanted(self) -> tuple[Ints, Ints]:
        codes, is_like = self.targets.pairs, self.targets.is_like
        return np.sort(codes[is_like]), np.sort(codes[~is_like])


def users_within(work: float, scorer: Scorer) -> int:
    """How many users can be ranked exactly in this many multiplications."""
    return max(int(work / (scorer.n_items * scorer.blend.width + WORK_PER_USER)), LEAST_SAMPLE)
