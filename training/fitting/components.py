"""What each part scores for validation users, as computed by the code that serves it.

Once a history is fixed, the served score is a weighted sum of *components*: one for each block, and
one for each table of a term. So the blend needs only these numbers, and no formula of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from whyrec.arrays import Floats
from whyrec.history import History
from whyrec.score.blend import LENGTH_KNOTS, TermWeights
from whyrec.score.formula import HistoryBatch, knot_mix
from whyrec.score.parts import TERMS
from whyrec.training.dataset import Interactions
from whyrec.training.fitting.assembly import Weights, centred_log_popularity, unweighed_scorer
from whyrec.training.parts.base import Learned
from whyrec.training.tensors.feedback import Feedback
from whyrec.training.tensors.task import Task
from whyrec.training.tensors.validation import Validation


@dataclass(frozen=True)
class Candidates:
    """The unweighed scores of c items for each of n users.

    items: `[n, c]`, with -1 where a user has too few. log_popularity: `[n, c]`, centred.
    components: `[n_components, n, c]`. Those of terms count liked items only.
    tried: `[n_tables, n, c]`, what tried items add to each table. Empty if nothing was tried.
    popularity: `[n, n_columns, c]`. mix: `[n, n_knots]`, from the length of each history.
    """

    items: Tensor
    log_popularity: Tensor
    components: Tensor
    tried: Tensor
    popularity: Tensor
    mix: Tensor

    def of_rows(self, rows: Tensor) -> Self:
        """The same for some of the users."""
        return type(self)(
            self.items[rows],
            self.log_popularity[rows],
            self.components[:, rows],
            self.tried[:, rows],
            self.popularity[rows],
            self.mix[rows],
        )


def histories_of(rows: Interactions, feedback: Feedback) -> list[History]:
    """The history in `rows` of each user of `feedback`, in the same order."""
    users = feedback.users.cpu().numpy()
    histories = rows[np.isin(rows.users, users)].by_user(users.max(initial=0) + 1)
    return [histories[user] for user in users.tolist()]


class Components:
    """Scores the components of some fitted parts, and sums them under given weights."""

    def __init__(self, learned: Learned, task: Task) -> None:
        self.learned, self.task = learned, task
        self.log_popularity = centred_log_popularity(learned, task)
        self._scorer = unweighed_scorer(learned, task)
        self._popularity = torch.stack(list(learned.popularity.values()))
        terms = list(enumerate(learned.terms.items()))
        self._tables = [(name, table) for _, (name, term) in terms for table in term.tables]
        self.term_of_table = [number for number, (_, term) in terms for _ in term.tables]

    def of_all_items(self, histories: Sequence[History]) -> tuple[list[Tensor], list[Tensor]]:
        """`components` and `tried`, as in `Candidates`, but each `[n_histories, n_items]`."""
        users = self._tensor(np.stack([query.vector for query in self._scorer.queries(histories)]))
        blocks = zip(self._scorer.blend.columns, self.learned.blocks.values(), strict=True)
        found = [users[:, columns] @ block.item_embeddings.T for columns, block in blocks]
        batch = self._scorer.batch(histories)
        weights = batch.unit_weights
        batch.unit_weights = weights * ~batch.is_tried
        found += self._table_scores(batch)
        batch.unit_weights = weights * batch.is_tried
        return found, self._table_scores(batch) if batch.has_tried else []

    @torch.no_grad()
    def best_candidates(self, weights: Weights, users: Validation, k: int) -> Candidates:
        """Each validation user's k best items under `weights`, best first."""
        assert self.task.valid is not None
        histories = histories_of(self.task.valid.history, users.history)
        lengths = np.maximum([history.n_met for history in histories], 1)
        mix = self._tensor(knot_mix(lengths)[1:].T.astype(np.float32))
        items, components, tried = [], [], []
        for rows in users.chunks():
            own, own_tried = self.of_all_items(histories[rows])
            scores = mix[rows] @ weights.popularity @ self._popularity
            scores = self._summed(scores, weights, mix[rows], own, own_tried, self.log_popularity)
            items.append(users.best_items(scores, rows, k))
            components.append(_picked(own, items[-1], len(own)))
            tried.append(_picked(own_tried, items[-1], len(self._tables)))
        best, all_tried = torch.cat(items), torch.cat(tried, 1)
        return Candidates(
            best,
            self.log_popularity[best],
            torch.cat(components, 1),
            all_tried if all_tried.any() else all_tried[:0],
            self._popularity[:, best].transpose(0, 1),
            mix,
        )

    def scores(self, weights: Weights, candidates: Candidates) -> Tensor:
        """The candidates' served scores under `weights`, `[n, c]`, with gradients."""
        mix, components, tried = candidates.mix, [*candidates.components], [*candidates.tried]
        scores = ((mix @ weights.popularity)[:, None] @ candidates.popularity).squeeze(1)
        return self._summed(scores, weights, mix, components, tried, candidates.log_popularity)

    def _summed(
        self,
        scores: Tensor,
        weights: Weights,
        mix: Tensor,
        components: list[Tensor],
        tried: list[Tensor],
        log_popularity: Tensor,
    ) -> Tensor:
        """One component at a time, so that the arrays stay in the processor's cache."""
        of_tables = weights.terms[:, self.term_of_table] * weights.tables
        by_user = (mix @ torch.cat([weights.blocks, of_tables], 1)).T[:, :, None]
        for number, (values, weight) in enumerate(zip(components, by_user, strict=True)):
            if tried and (table := number - len(self.learned.blocks)) >= 0:
                values = values + weights.tried[self.term_of_table[table]] * tried[table]
            factors = (weights.exponents[number] * log_popularity).exp()
            scores = torch.addcmul(scores, values * factors, weight)
        return scores

    def _table_scores(self, batch: HistoryBatch) -> list[Tensor]:
        found, n_items = [], self._scorer.n_items
        for name, table in self._tables:
            term = TERMS[name](
                table, TermWeights(weights=[1] * len(LENGTH_KNOTS), tried=1), n_items
            )
            term.add_to(term.prepare(batch), scores := np.zeros((len(batch), n_items), np.float32))
            found.append(self._tensor(scores))
        return found

    def _tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, device=self.task.device)


def _picked(tables: list[Tensor], items: Tensor, n_tables: int) -> Tensor:
    """Each table's values at `items`, or zeros where there are no tables: `[n_tables, n, c]`."""
    picked = torch.zeros(n_tables, *items.shape, device=items.device)
    for table, out in zip(tables, picked, strict=False):
        torch.gather(table, 1, items.clamp_min(0), out=out)
    return picked
