"""Explains scores for one state of the catalogue."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from whyrec.arrays import Flags, Floats, Ints
from whyrec.explain.answer import Contribution, Explanation, Reason
from whyrec.explain.links import Links
from whyrec.explain.narration import Narrator
from whyrec.explain.people import Fans, People
from whyrec.explain.routes import Atlas, RouteFinder
from whyrec.explain.selection import Start, Starts, choose_paths
from whyrec.explain.templates import Templates
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.score.breakdown import Breakdown, breakdowns
from whyrec.score.formula import DISLIKE
from whyrec.score.ranking import top_k

N_PATHS = 5
N_BECAUSE = 10
FEEDBACK: tuple[Literal["like"], Literal["tried"], Literal["dislike"]] = "like", "tried", "dislike"
NO_PATH = "There is no path from this history to the item."
IDLE_PATHS = "These paths exist, but the items that they start from do not raise the score."


class Question(NamedTuple):
    user_id: str | None
    history: History
    item: int
    n_paths: int = N_PATHS


class _Asker(NamedTuple):
    """What the explanations for one user have in common."""

    user_id: str | None
    row: int | None
    history: History
    is_hidden: Flags
    parts: Floats
    """Each entry's part of the user's total weight: the attention of its feedback edge."""
    starts: Starts


class Explainer:
    """Cheap to build: make a new one when the catalogue or the deleted users change."""

    def __init__(
        self,
        catalogue: Catalogue,
        deleted_users: Iterable[str] = (),
        templates: Templates | None = None,
    ) -> None:
        self.catalogue = catalogue
        links = Links(catalogue)
        self._atlas = Atlas(links, catalogue.hidden)
        self._narrator = Narrator(catalogue, links, templates or Templates())
        self._people = People(catalogue.bundle, deleted_users)
        self._is_stored = all(block.stored for block in catalogue.scorer.blend.blocks)

    def warm_up(self) -> None:
        """Read and index now what the first explanation would otherwise wait for."""
        self.catalogue.bundle.users.index("")
        self.explain(None, History.of(like=[0]), len(self.catalogue) - 1)

    def explain(
        self, user_id: str | None, history: History, item: int, n_paths: int = N_PATHS
    ) -> Explanation:
        return self.explain_many([Question(user_id, history, item, n_paths)])[0]

    def explain_many(self, questions: Sequence[Question]) -> list[Explanation]:
        """Each step is done for every question before the next, which is faster."""
        catalogue, answers = self.catalogue, []
        askers = [self._asker(one.user_id, one.history) for one in questions]
        items, histories = [one.item for one in questions], [one.history for one in questions]
        splits = breakdowns(catalogue.scorer, histories, np.array(items, np.intp)[:, None])
        all_because = list(map(self._because, askers, splits))
        all_starts = list(map(self._starts, askers, items, splits))
        for (user_id, _, item, n_paths), asker, split, because, starts in zip(
            questions, askers, splits, all_because, all_starts, strict=True
        ):
            reason, paths = self._reasons(asker, item, split, starts, n_paths)
            cited = sum([entry["contribution"] for entry in because])
            answer: Explanation = {
                "user": user_id,
                "item": catalogue.item_id(item),
                "title": catalogue.title(item),
                "model": catalogue.bundle.version,
                "score": split.score,
                "reason": reason["text"],
                "shares": split.shares,
                "because": because,
                "rest": float(np.add.reduce(split.contributions)) + split.stored - cited,
                "paths": paths,
            }
            if not reason["nodes"]:
                answer["note"] = IDLE_PATHS if paths else NO_PATH
            answers.append(answer)
        return answers

    def best_reasons(
        self, user_id: str | None, history: History, items: Iterable[int] | Ints
    ) -> list[Reason]:
        """For each item, the reason that `explain` gives first. There always is one."""
        indices, asker = list(map(int, items)), self._asker(user_id, history)
        splits = breakdowns(self.catalogue.scorer, [history], np.array([indices], np.intp))
        return [
            self._reasons(asker, item, split, self._starts(asker, item, split), 1)[0]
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

    def _asker(self, user_id: str | None, history: History) -> _Asker:
        catalogue = self.catalogue
        row = None if user_id is None else catalogue.bundle.users.index(user_id)
        is_hidden = catalogue.hidden.take(history.items)
        weights = catalogue.scorer.weights(history) * (history.kinds != DISLIKE)
        parts = weights / max(np.add.reduce(weights), 1e-12)
        return _Asker(user_id, row, history, is_hidden, parts, Starts(history, is_hidden))

    def _starts(self, asker: _Asker, item: int, split: Breakdown) -> Iterator[Start]:
        # Stored blocks have no contributions, so the weight of feedback stands in for them.
        return asker.starts.ranked(asker.parts if self._is_stored else split.contributions, item)

    def _reasons(
        self, asker: _Asker, item: int, split: Breakdown, starts: Iterator[Start], n_paths: int
    ) -> tuple[Reason, list[Reason]]:
        """The reason to show, and the paths."""
        user_id, row, history, _, parts, _ = asker
        fans = Fans(self._people, item, row)
        chosen = choose_paths(starts, RouteFinder(self._atlas, item), fans, n_paths)
        paths = self._narrator.paths(user_id, history, parts, item, chosen)
        if paths and paths[0]["weight"] > 0:
            return paths[0], paths
        closest = None if self._is_stored else next(self._starts(asker, item, split), None)
        is_popular = split.shares["popularity"] > 0 and fans.count() > 0
        return self._narrator.without_path(history, closest, is_popular), paths

    def _because(self, asker: _Asker, split: Breakdown) -> list[Contribution]:
        """The visible entries that move the score most, either way; the highest first."""
        sizes = np.abs(split.contributions)
        sizes[asker.is_hidden] = -np.inf
        top = top_k(sizes, N_BECAUSE).items
        items, values = asker.history.items.take(top).tolist(), split.contributions.take(top)
        entries = zip(
            values.tolist(),
            items,
            asker.history.kinds.take(top).tolist(),
            *self.catalogue.ids_and_titles(items),
            strict=True,
        )
        return [
            {"item": id_, "title": title, "feedback": FEEDBACK[kind], "contribution": value}
            for value, _, kind, id_, title in sorted(entries, reverse=True)
            if value
        ]
