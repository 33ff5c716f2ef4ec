"""Explains scores for one state of the catalogue."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from whyrec.arrays import Floats, Ints
from whyrec.explain.answer import Contribution, Explanation, Reason
from whyrec.explain.links import Links
from whyrec.explain.narration import Narrator
from whyrec.explain.people import Fans
from whyrec.explain.routes import RouteFinder
from whyrec.explain.selection import choose_paths, starts_of
from whyrec.explain.templates import Templates
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.score.scoring import DISLIKE, Breakdown

N_PATHS = 5
N_BECAUSE = 10
FEEDBACK: tuple[Literal["like"], Literal["tried"], Literal["dislike"]] = "like", "tried", "dislike"
NO_PATH = "There is no path from this history to the item."
IDLE_PATHS = "These paths exist, but the items that they start from do not raise the score."


class Explainer:
    """Cheap to build: make a new one when the catalogue or the deleted users change."""

    def __init__(
        self,
        catalogue: Catalogue,
        deleted_users: Iterable[str] = (),
        templates: Templates | None = None,
    ) -> None:
        self.catalogue = catalogue
        self._links = Links(catalogue)
        self._narrator = Narrator(catalogue, self._links, templates or Templates())
        rows = map(catalogue.bundle.users.index, deleted_users)
        self._deleted = np.array([row for row in rows if row is not None], np.intp)
        self._is_stored = all(block.stored for block in catalogue.scorer.blend.blocks)

    def warm_up(self) -> None:
        """Read and index now what the first explanation would otherwise wait for."""
        self.catalogue.bundle.users.index("")
        self.explain(None, History.of(like=[0]), len(self.catalogue) - 1)

    def explain(
        self, user_id: str | None, history: History, item: int, n_paths: int = N_PATHS
    ) -> Explanation:
        catalogue = self.catalogue
        split = catalogue.scorer.breakdown(history, item)
        because = self._because(history, split.contributions)
        cited = sum(entry["contribution"] for entry in because)
        reason, paths = self._reasons(user_id, history, self._parts(history), item, split, n_paths)
        answer: Explanation = {
            "user": user_id,
            "item": catalogue.item_id(item),
            "title": catalogue.title(item),
            "model": catalogue.bundle.version,
            "score": split.score,
            "reason": reason["text"],
            "shares": split.shares,
            "because": because,
            "rest": float(split.contributions.sum()) + split.stored - cited,
            "paths": paths,
        }
        if not reason["nodes"]:
            answer["note"] = IDLE_PATHS if paths else NO_PATH
        return answer

    def best_reasons(
        self, user_id: str | None, history: History, items: Iterable[int] | Ints
    ) -> list[Reason]:
        """For each item, the reason that `explain` gives first. There always is one."""
        indices, parts = list(map(int, items)), self._parts(history)
        splits = self.catalogue.scorer.breakdowns(history, indices)
        return [
            self._reasons(user_id, history, parts, item, split, 1)[0]
            for item, split in zip(indices, splits, strict=True)
        ]

    def add_reasons(
        self, user_id: str | None, history: History, entries: list[dict[str, Any]]
    ) -> None:
        """Give each entry of a list answer its `reason` and, where that is a path, its `path`."""
        items = [self.catalogue.require(entry["item"]) for entry in entries]
        for entry, reason in zip(entries, self.best_reasons(user_id, history, items), strict=True):
            entry["reason"] = reason["text"]
            if reason["nodes"]:
                entry["path"] = reason

    def _parts(self, history: History) -> Floats:
        """Each entry's part of the user's total weight: the attention of its feedback edge."""
        weights = self.catalogue.scorer.weights(history) * (history.kinds != DISLIKE)
        parts: Floats = weights / max(weights.sum(), 1e-12)
        return parts

    def _reasons(
        self,
        user_id: str | None,
        history: History,
        parts: Floats,
        item: int,
        split: Breakdown,
        n_paths: int,
    ) -> tuple[Reason, list[Reason]]:
        """The reason to show, and the paths."""
        hidden, fans = self.catalogue.hidden, self._fans(user_id, item)
        # Stored blocks have no contributions, so the weight of feedback stands in for them.
        starts = starts_of(history, parts if self._is_stored else split.contributions, item, hidden)
        chosen = choose_paths(starts, RouteFinder(self._links, item, hidden), fans, n_paths)
        paths = [
            self._narrator.path(user_id, history, item, path, float(parts[path.start.position]))
            for path in chosen
        ]
        if paths and paths[0]["weight"] > 0:
            return paths[0], paths
        closest = starts[0] if starts and starts[0].pull > 0 and not self._is_stored else None
        is_popular = split.shares["popularity"] > 0 and fans.count() > 0
        return self._narrator.without_path(history, closest, is_popular), paths

    def _fans(self, user_id: str | None, item: int) -> Fans:
        bundle, left_out = self.catalogue.bundle, self._deleted
        if user_id is not None and (row := bundle.users.index(user_id)) is not None:
            left_out = np.concatenate([left_out, [row]])
        return Fans(bundle.likers, len(bundle.users), item, left_out)

    def _because(self, history: History, contributions: Floats) -> list[Contribution]:
        """The visible entries that move the score most, either way; the highest first."""
        sizes = np.abs(contributions) * ~self.catalogue.hidden[history.items]
        top = (-sizes).argsort(kind="stable")[:N_BECAUSE]
        top = top[sizes[top] > 0]
        entries = zip(
            contributions[top].tolist(),
            history.items[top].tolist(),
            history.kinds[top].tolist(),
            strict=True,
        )
        return [
            {
                "item": self.catalogue.item_id(item),
                "title": self.catalogue.title(item),
                "feedback": FEEDBACK[kind],
                "contribution": contribution,
            }
            for contribution, item, kind in sorted(entries, reverse=True)
        ]
