"""Explains scores for one state of the catalogue."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.explain.answer import Contribution, Explanation, Reason
from whyrec.explain.cause import Cause, Scored
from whyrec.explain.finding import Causes
from whyrec.explain.names import Names
from whyrec.explain.narration import Listener, Narrator
from whyrec.explain.people import Fans, People
from whyrec.explain.routes import ItemPaths
from whyrec.explain.selection import varied_paths, varied_reasons
from whyrec.explain.steps import Phrasing
from whyrec.explain.templates import Templates
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.score.breakdown import Breakdown, breakdowns
from whyrec.score.formula import DISLIKE, Context
from whyrec.score.parts.paths import Paths, PathState
from whyrec.score.ranking import top_k

N_PATHS = 5
N_BECAUSE = 10
FEEDBACK: tuple[Literal["like"], Literal["tried"], Literal["dislike"]] = "like", "tried", "dislike"
NO_PATH = "There is no path from this history to the item that raises its score."
WEAK_PATHS = "These paths add too little to the score to be its reason."

Facts = Sequence[tuple[str, str]]
"""(relation, tail) pairs."""


class Question(NamedTuple):
    """Why an item, by its index, gets its score for a history, once the facts `without` are cut."""

    user_id: str | None
    history: History
    item: int
    n_paths: int = N_PATHS
    without: Facts = ()


class _Asker(NamedTuple):
    """What the explanations for one history have in common."""

    listener: Listener
    row: int | None
    """The user's row among the trained users."""
    is_hidden: Flags
    context: Context
    path_state: PathState | None


class Explainer:
    """Cheap to build: make a new one when the catalogue or the deleted users change."""

    def __init__(
        self,
        catalogue: Catalogue,
        deleted_users: Iterable[str] = (),
        templates: Templates | None = None,
    ) -> None:
        self.catalogue, templates = catalogue, templates or Templates()
        self._names = Names(catalogue)
        self._phrasing = Phrasing(self._names, templates)
        self._narrator = Narrator(catalogue.bundle, self._names, templates)
        self._people = People(catalogue.bundle, deleted_users)
        term = catalogue.scorer.terms.get("paths")
        self._paths = term if isinstance(term, Paths) else None

    def warm_up(self) -> None:
        """Read and index now what the first explanation would otherwise wait for."""
        self.catalogue.bundle.users.index("")
        self.explain(None, History.of(like=[0]), len(self.catalogue) - 1)

    def explain(
        self,
        user_id: str | None,
        history: History,
        item: int,
        n_paths: int = N_PATHS,
        without: Facts = (),
    ) -> Explanation:
        """One item's score for a history, with its reason, its splits and up to `n_paths` paths."""
        return self.explain_many([Question(user_id, history, item, n_paths, without)])[0]

    def explain_many(self, questions: Sequence[Question]) -> list[Explanation]:
        """`explain` for several questions at once, which is faster."""
        askers = self._askers([(one.user_id, one.history, one.without) for one in questions])
        splits = breakdowns(
            self.catalogue.scorer,
            [one.history for one in questions],
            np.array([one.item for one in questions], np.intp)[:, None],
            [asker.context for asker in askers],
        )
        return list(map(self._answer, questions, askers, splits))

    def best_reasons(
        self,
        user_id: str | None,
        history: History,
        items: Iterable[int] | Ints,
        without: Facts = (),
    ) -> list[Reason]:
        """One reason for each item of a list, in order.

        It is the one that `explain` gives, unless the list has cited the same history item often
        already and another reason is nearly as strong.
        """
        [asker] = self._askers([(user_id, history, without)])
        splits, all_causes = self._causes_of_list(asker, indices := list(map(int, items)))

        def tabled(place: int) -> dict[int, float]:
            causes, split = all_causes[place], splits[place]
            entries = self._tabled(asker, split, [causes[0], *varied_paths(causes, N_PATHS)])
            return {entry: split.contributions.item(entry) for entry in entries}

        chosen = varied_reasons(all_causes, tabled)
        return [
            self._narrator.reason(asker.listener, cause, item, causes[0].strength)
            for cause, item, causes in zip(chosen, indices, all_causes, strict=True)
        ]

    def add_reasons(
        self,
        user_id: str | None,
        history: History,
        entries: list[dict[str, Any]],
        without: Facts = (),
    ) -> None:
        """Give each entry of a list answer its `reason` and, where that is a path, its `path`."""
        items = [self.catalogue.require(entry["item"]) for entry in entries]
        _attach(entries, self.best_reasons(user_id, history, items, without))

    def add_similar_reasons(
        self, item: int, entries: list[dict[str, Any]], without: Facts = ()
    ) -> None:
        """As `add_reasons`, for a list of the items similar to `item`. Each path starts at it."""
        [asker] = self._askers([(None, History.of(like=[item]), without)])
        listener = asker.listener._replace(is_item=True)
        items = [self.catalogue.require(entry["item"]) for entry in entries]
        reasons = []
        for other, causes in zip(items, self._causes_of_list(asker, items)[1], strict=True):
            best = next((c for c in causes if c.entry is not None), Cause("similar", 0, 0, 0))
            reasons.append(self._narrator.reason(listener, best, other, best.strength))
        _attach(entries, reasons)

    def _askers(self, wanted: Sequence[tuple[str | None, History, Facts]]) -> list[_Asker]:
        catalogue, scorer, askers = self.catalogue, self.catalogue.scorer, []
        contexts = [Context(catalogue.resolve_facts(without)) for *_, without in wanted]
        states: Sequence[PathState | None] = [None] * len(wanted)
        if self._paths is not None:
            states = self._paths.prepare(scorer.batch([one[1] for one in wanted], contexts))
        for (user_id, history, _), context, state in zip(wanted, contexts, states, strict=True):
            row = None if user_id is None else catalogue.bundle.users.index(user_id)
            weights = scorer.weights(history) * (history.kinds != DISLIKE)
            listener = Listener(user_id, history, weights / max(np.add.reduce(weights), 1e-12))
            is_hidden = catalogue.hidden.take(history.items)
            askers.append(_Asker(listener, row, is_hidden, context, state))
        return askers

    def _answer(self, question: Question, asker: _Asker, split: Breakdown) -> Explanation:
        catalogue, item = self.catalogue, question.item
        item_paths = self._item_paths(asker, item, split)
        causes = self._causes(asker, item, split, item_paths)
        best, shown = causes[0], varied_paths(causes, question.n_paths)
        paths = [self._narrator.reason(asker.listener, one, item, best.strength) for one in shown]
        is_first_path = bool(shown) and shown[0] is best
        reason = paths[0] if is_first_path else self._narrator.reason(asker.listener, best, item, 0)
        because = self._because(asker, split, self._tabled(asker, split, [best, *shown]))
        cited = sum([entry["contribution"] for entry in because])
        answer: Explanation = {
            "user": question.user_id,
            "item": catalogue.item_id(item),
            "title": catalogue.title(item),
            "model": catalogue.bundle.version,
            "score": split.score,
            "reason": reason["text"],
            "shares": split.shares,
            "because": because,
            "rest": float(np.add.reduce(split.contributions)) + split.unattributed - cited,
            "facts": item_paths.facts() if item_paths else [],
            "paths": paths,
        }
        if not best.is_path:
            answer["note"] = WEAK_PATHS if paths else NO_PATH
        return answer

    def _causes_of_list(
        self, asker: _Asker, items: list[int]
    ) -> tuple[list[Breakdown], list[list[Cause]]]:
        histories, rows = [asker.listener.history], np.array([items], np.intp)
        splits = breakdowns(self.catalogue.scorer, histories, rows, [asker.context])
        return splits, [
            self._causes(asker, item, split, self._item_paths(asker, item, split))
            for item, split in zip(items, splits, strict=True)
        ]

    def _item_paths(self, asker: _Asker, item: int, split: Breakdown) -> ItemPaths | None:
        if self._paths is None or asker.path_state is None or not split.shares["paths"]:
            return None
        walks = self._paths.walks(asker.path_state, item, split.by_part["paths"])
        return ItemPaths(self._names, self._paths.arrays, walks, item)

    def _causes(
        self, asker: _Asker, item: int, split: Breakdown, paths: ItemPaths | None
    ) -> list[Cause]:
        scored = Scored(self.catalogue, asker.listener.history, asker.context, item, split)
        return Causes(scored).ranked(paths, self._phrasing, Fans(self._people, item, asker.row))

    @staticmethod
    def _tabled(asker: _Asker, split: Breakdown, shown: list[Cause]) -> list[int]:
        """The entries for `because`: those that are cited, then those that move the score most."""
        cited = list({cause.entry for cause in shown if cause.entry is not None})
        sizes = np.abs(split.contributions)
        sizes[cited] = np.finfo(sizes.dtype).max
        sizes[asker.is_hidden] = -np.inf
        entries: list[int] = top_k(sizes, max(N_BECAUSE, len(cited))).items.tolist()
        return entries

    def _because(self, asker: _Asker, split: Breakdown, entries: list[int]) -> list[Contribution]:
        history = asker.listener.history
        items = history.items.take(entries).tolist()
        rows = zip(
            split.contributions.take(entries).tolist(),
            items,
            history.kinds.take(entries).tolist(),
            *self.catalogue.ids_and_titles(items),
            strict=True,
        )
        return [
            {"item": id_, "title": title, "feedback": FEEDBACK[kind], "contribution": value}
            for value, _, kind, id_, title in sorted(rows, reverse=True)
            if value
        ]


def _attach(entries: list[dict[str, Any]], reasons: list[Reason]) -> None:
    for entry, reason in zip(entries, reasons, strict=True):
        entry["reason"] = reason["text"]
        if reason["nodes"]:
            entry["path"] = reason
