"""The steps of indexing, in order."""

from pathlib import Path

import faiss
import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.history import History
from whyrec.indexing.compression import MIN_ROWS, IndexBuilder
from whyrec.indexing.plans import at_random, choose_plans, share_found
from whyrec.indexing.shortlists import build_shortlists, term_shortlists
from whyrec.items.catalogue import Catalogue
from whyrec.lists.audience import audience_candidates, barred_users
from whyrec.lists.diversity import POOL
from whyrec.lists.options import ListOptions
from whyrec.lists.ordering import Ordering, PartialRanking
from whyrec.score.ranking import rank_exactly, top_k
from whyrec.search.candidates import plain_requests, plan_for
from whyrec.search.report import DEEP_PLAN, HEAD, ITEM_INDEX, REPORT, USER_INDEX, SearchReport
from whyrec.search.shortlists import TopItems
from whyrec.storage.bundle import Bundle, write_part
from whyrec.storage.manifest import write_manifest

N_FITTED = 4_096
BATCH = 512
ITEM_CODES, USER_CODES, FINE_CODES = 64, 128, 256
"""The most codes in a row. The fine index is used once, to find the shortlists."""
MANY_USERS = 100_000
"""Above this many, precomputed lists are only as long as a search's head."""
MAX_SCANNED = 5e12
"""Above this many users x items x width, a list that takes a scan is not precomputed."""
N_AUDIENCES, AUDIENCE_RECALL = 64, 0.99
AUDIENCE_COUNTS = (25, 50, 100, 200, 400, 800, 1_600)


class Indexer:
    """Builds each part into the same `Indices` that serving uses, and measures through it."""

    def __init__(self, folder: Path, flat_limit: int) -> None:
        self.bundle = Bundle(folder, verify=False)
        self.scorer, self.flat_limit = self.bundle.scorer, flat_limit
        self.catalogue = Catalogue(self.bundle)
        self.indices = self.catalogue.indices
        self.rng = np.random.default_rng(self.bundle.manifest.seed % 2**64)
        self.n_users = len(self.bundle.histories)

    def run(self) -> None:
        """Add the indices, shortlists and precomputed lists, and rewrite the manifest."""
        folder, embeddings = self.bundle.folder, self.scorer.vectors.item_embeddings
        is_large = [self._is_large(count) for count in (len(embeddings), self.n_users)]
        n_fitted = N_FITTED if any(is_large) else 1
        histories = [
            self.bundle.histories[u] for u in self._sample(self.n_users, n_fitted).tolist()
        ]
        some_users = self._vectors(histories)
        # Drawn as often as they are met, since it is among such items that scores must be right.
        met = self.bundle.histories.items
        some_items = embeddings[self.rng.choice(met if len(met) else len(embeddings), n_fitted)]
        queries = None
        if is_large[0]:
            unrelated = at_random(self.indices, histories[::2], self.rng)
            queries = np.vstack([some_users, self._vectors(unrelated)])
            self.indices.item_index = self._item_index(some_items, queries, FINE_CODES).index
            self.indices.shortlists = build_shortlists(self.indices, histories)
        items = self._item_index(some_items, queries, ITEM_CODES)
        users = IndexBuilder(some_users, some_items if is_large[1] else None, USER_CODES)
        self.indices.item_index, self.indices.user_index = items.index, users.index
        report = SearchReport(item_index=items.name, user_index=users.name)
        if not is_large[0]:
            self.indices.shortlists = term_shortlists(self.scorer)
        write_part(folder, "shortlists", self.indices.shortlists)
        if is_large[0]:
            report.plans, report.wide_plan, deep = choose_plans(self.indices, self.rng)
            (folder / DEEP_PLAN).write_text(deep.model_dump_json(indent=2), "utf-8")

        audience_items = self._sample(len(embeddings), N_AUDIENCES)
        precomputed, audience_scores = self._pass_over_users(report, users, audience_items)
        if is_large[0]:
            report.precomputed_recall = self._precomputed_recall(precomputed)
        report.audience_candidates, report.audience_recall = self._audience_size(
            audience_items, audience_scores
        )
        write_part(folder, "stored", precomputed)
        faiss.write_index(items.index, str(folder / ITEM_INDEX))
        faiss.write_index(users.index, str(folder / USER_INDEX))
        (folder / REPORT).write_text(report.model_dump_json(indent=2), "utf-8")
        write_manifest(folder, self.bundle.manifest)

    def _vectors(self, histories: list[History]) -> Floats:
        vectors = np.array([query.vector for query in self.scorer.queries(histories)])
        return vectors.reshape(-1, self.scorer.blend.width)

    def _item_index(self, sample: Floats, queries: Floats | None, max_codes: int) -> IndexBuilder:
        builder, embeddings = (
            IndexBuilder(sample, queries, max_codes),
            self.scorer.vectors.item_embeddings,
        )
        for start in range(0, len(embeddings), 16 * BATCH):
            builder.add(embeddings[start : start + 16 * BATCH])
        return builder

    def _is_large(self, n_rows: int) -> bool:
        return n_rows >= MIN_ROWS and n_rows * self.scorer.blend.width > self.flat_limit

    def _sample(self, n_rows: int, count: int) -> Ints:
        return np.sort(self.rng.permutation(n_rows)[:count])

    def _pass_over_users(
        self, report: SearchReport, index: IndexBuilder, audience_items: Ints
    ) -> tuple[TopItems, Floats]:
        """Index every user, and return their lists and their scores for `audience_items`."""
        depth = HEAD if self.n_users > MANY_USERS else POOL
        self.indices.report = _deepened(report, depth) if report.plans else None
        ordering, options = Ordering(self.catalogue), ListOptions(k=depth)
        may_scan = (
            self.n_users * self.scorer.vectors.item_embeddings.size <= MAX_SCANNED
            or not report.plans
        )
        shape = (self.n_users, depth)
        precomputed = TopItems(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))
        audience_embeddings = self.scorer.item_embeddings.take(audience_items)
        audience_scores = np.zeros((self.n_users, len(audience_items)), np.float32)
        for start in range(0, self.n_users, BATCH):
            users = range(start, min(start + BATCH, self.n_users))
            requests = plain_requests(self.scorer, [self.bundle.histories[user] for user in users])
            queries = [request.query for request in requests]
            index.add(vectors := np.stack([query.vector for query in queries]))
            terms = self.scorer.term_scores(queries, [audience_items] * len(queries))
            audience_scores[start : users.stop] = vectors @ audience_embeddings.T + terms
            wanted = [one for one in requests if may_scan or plan_for(self.indices, one.history, 0)]
            lists = ordering.pages([PartialRanking(request, options) for request in wanted])
            for request, best in zip(wanted, lists, strict=True):
                cells = request.history.user_index, slice(len(best.items))
                precomputed.items[cells], precomputed.scores[cells] = best
        return precomputed, audience_scores

    def _precomputed_recall(self, precomputed: TopItems) -> float:
        users = self._sample(self.n_users, 1_000)
        users = users[precomputed.items[users, 0] >= 0]
        histories = (self.bundle.histories[user] for user in users.tolist())
        exact = rank_exactly(self.scorer, histories, 10, self.bundle.hidden)
        return share_found([best for best, _ in exact], list(precomputed.items[users, :10]), 10)

    def _audience_size(self, items: Ints, scores: Floats) -> tuple[int, float]:
        """The fewest candidates that hold the exact top 10 users, or the most that we allow."""
        barred = {item: barred_users(self.indices, item) for item in items.tolist()}
        exact = [
            top_k(np.where(is_barred, -np.inf, column), 10).items
            for is_barred, column in zip(barred.values(), scores.T, strict=True)
        ]
        for count in AUDIENCE_COUNTS:
            found = [
                audience_candidates(self.indices, self.scorer, item, count, is_barred)
                for item, is_barred in barred.items()
            ]
            if (recall := share_found(exact, found, 10)) >= AUDIENCE_RECALL:
                break
        return count, recall


def _deepened(report: SearchReport, depth: int) -> SearchReport:
    """The same plans, with more candidates for a longer head."""
    deeper = report.model_copy(update={"head": depth}, deep=True)
    for plan in filter(None, [*deeper.plans, deeper.wide_plan]):
        plan.n_shortlisted += 0 if plan.is_scan else 3 * (depth - HEAD)
        plan.n_agreed += 3 * (depth - HEAD)
        plan.n_indexed = plan.n_indexed and max(plan.n_indexed, depth)
    return deeper
