"""What indexing added to a bundle: FAISS indices, shortlists, precomputed lists and plans."""

from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from whyrec.history import History
from whyrec.score.ranking import Ranked, top_k
from whyrec.search.report import (
    DEEP_PLAN,
    HEAD,
    ITEM_INDEX,
    REPORT,
    USER_INDEX,
    RetrievalPlan,
    SearchReport,
)
from whyrec.search.shortlists import TopItems
from whyrec.storage.bundle import Bundle

N_POPULAR = 2_000


class Indices:
    """Each part is opened when it is first needed."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle

    @cached_property
    def report(self) -> SearchReport | None:
        if REPORT not in self.bundle.manifest.checksums:
            return None
        return SearchReport.model_validate_json((self.bundle.folder / REPORT).read_bytes())

    @cached_property
    def deep_plan(self) -> RetrievalPlan | None:
        if DEEP_PLAN not in self.bundle.manifest.checksums:
            return None
        return RetrievalPlan.model_validate_json((self.bundle.folder / DEEP_PLAN).read_bytes())

    @property
    def is_flat(self) -> bool:
        """Whether the item index is uncompressed, so that a search of it is exact."""
        return self.report is not None and not self.report.plans

    @property
    def head(self) -> int:
        """How far down a list the candidates of a search are trusted."""
        return HEAD if self.report is None else self.report.head

    @cached_property
    def item_index(self) -> Any:
        return self._open_index(ITEM_INDEX)

    @cached_property
    def user_index(self) -> Any:
        return self._open_index(USER_INDEX)

    @cached_property
    def precomputed(self) -> TopItems | None:
        """Each trained user's best items, padded with -1."""
        return self.bundle.part("stored", TopItems) if self.bundle.has_part("stored") else None

    @cached_property
    def shortlists(self) -> TopItems:
        """For each item, the others whose score it raises most."""
        if self.bundle.has_part("shortlists"):
            return self.bundle.part("shortlists", TopItems)
        # In format 1, a small catalogue had none, and its table of neighbours served instead.
        if (table := self.bundle.scorer.arrays.get("neighbours")) is not None:
            return TopItems(table.items, table.scores)
        shape = len(self.bundle.hidden), 0
        return TopItems(np.zeros(shape, np.int32), np.zeros(shape, np.float32))

    @cached_property
    def popular(self) -> Ranked:
        """The list for an empty history, without the items that the bundle hides."""
        scorer = self.bundle.scorer
        scores = scorer.scores(scorer.query(History.of()), np.arange(scorer.n_items))
        return top_k(np.where(self.bundle.hidden, -np.inf, scores), N_POPULAR)

    def precomputed_list(self, user_index: int) -> Ranked | None:
        """A trained user's list as training left it, or None if the bundle has no such lists."""
        if self.precomputed is None:
            return None
        items, scores = self.precomputed.items[user_index], self.precomputed.scores[user_index]
        return (
            Ranked(items, scores)
            if items[-1] >= 0
            else Ranked(items[items >= 0], scores[items >= 0])
        )

    def known_list(self, history: History) -> Ranked | None:
        """The list of an empty history, or of a trained user's that has not changed since."""
        if history.user_index is None:
            return None if len(history) or len(history.withheld) else self.popular
        trained = self.bundle.histories[history.user_index]
        is_unchanged = len(history) == len(trained) and all(
            getattr(history, name).tobytes() == getattr(trained, name).tobytes()
            for name in ("items", "kinds", "strengths", "times", "withheld")
        )
        return self.precomputed_list(history.user_index) if is_unchanged else None

    def _open_index(self, name: str) -> Any:
        if name not in self.bundle.manifest.checksums or find_spec("faiss") is None:
            return None
        import faiss

        # By default FAISS multiplies matrices only for a hundred queries or more.
        faiss.cvar.distance_compute_blas_threshold = 4 * self.bundle.manifest.blend.width
        return faiss.read_index(str(self.bundle.folder / name), faiss.IO_FLAG_MMAP_IFC)
