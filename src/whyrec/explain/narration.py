"""A chosen cause, put into a sentence and into the nodes and edges of an answer."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from whyrec.arrays import Floats
from whyrec.explain.answer import Edge, Node, Reason
from whyrec.explain.cause import Cause
from whyrec.explain.names import Hop, Names, spoken
from whyrec.explain.templates import Templates
from whyrec.feedback import TYPE_NAMES, Kind
from whyrec.history import History
from whyrec.score.formula import TRIED
from whyrec.storage.bundle import Bundle

USUAL_SHARE = 0.95
_OPENINGS = {
    "like": ("like",),
    "interaction": ("like",),
    "tried": ("tried",),
    "purchase": ("did", "like"),
    "skip": ("did", "tried"),
    "cart": ("cart", "interest"),
}
"""By event type, the template that opens a sentence, and then its more general ones."""
_VIEWING = "did", "interest"


class Listener(NamedTuple):
    """Who a sentence is for."""

    user_id: str | None
    history: History
    attention: Floats
    """Each entry's part of the user's total weight: the attention of its feedback edge."""
    is_item: bool = False
    """The history is one item, whose similar items are explained. There is no user."""


class Narrator:
    def __init__(self, bundle: Bundle, names: Names, templates: Templates) -> None:
        self._names, self._sentences, self._verbs = names, templates.sentences, templates.verbs
        if bundle not in _USUAL_EVENTS:
            _USUAL_EVENTS[bundle] = _usual_event(bundle)
        self._usual_event = _USUAL_EVENTS[bundle]

    def reason(self, listener: Listener, cause: Cause, item: int, strongest: float) -> Reason:
        """A cause of `item`'s score in words. Its `weight` is its strength over `strongest`."""
        text = self._sentence(listener, cause)
        reason: Reason = {
            "text": text[:-1] if text.endswith("..") and text[-3:] != "..." else text,
            "kind": cause.kind,
            "weight": cause.strength / strongest if strongest else 0.0,
            "contribution": cause.contribution,
            "nodes": [],
            "edges": [],
        }
        if cause.is_path and cause.entry is not None:
            reason["nodes"], reason["edges"] = self._path(listener, cause, cause.entry, item)
        if cause.others:
            others = listener.history.items.take(cause.others).tolist()
            reason["others"] = [self._names.item(other)["id"] or "" for other in others]
        return reason

    def _path(
        self, listener: Listener, cause: Cause, entry: int, item: int
    ) -> tuple[list[Node], list[Edge]]:
        history = listener.history
        nodes = [self._names.item(history.items.item(entry))]
        if cause.hops:
            nodes += [hop.node for hop in cause.hops]
            edges = [*map(_edge, cause.hops)]
        else:
            nodes += [{"type": "people", "count": cause.n_people}, self._names.item(item)]
            edges = [{"relation": "like", "inverse": True}, {"relation": "like"}]
        if listener.is_item:
            return nodes, edges
        feedback: Edge = {
            "relation": "tried" if history.kinds.item(entry) == TRIED else "like",
            "event": TYPE_NAMES[history.types.item(entry)],
            "attention": listener.attention.item(entry),
        }
        return [{"type": "user", "id": listener.user_id}, *nodes], [feedback, *edges]

    def _sentence(self, listener: Listener, cause: Cause) -> str:
        history, entry = listener.history, cause.entry
        if entry is None:
            general = () if cause.kind == "popular" else ("none",)
            return self._fill(cause.kind, *general, **cause.values)
        title = spoken(self._names.item(history.items.item(entry)))
        if cause.kind == "unlike":
            return self._fill("unlike", "none", item=title)
        if cause.kind == "behaviour":
            return self._about_people(title, cause.n_people, history.kinds.item(entry) == TRIED)
        if cause.others:
            title = self._fill("many", item=title, count=len(cause.others))
        opening = self._opening(
            listener, entry, self._fill("this") if cause.kind == "again" else title
        )
        if cause.words is not None:
            return self._fill(
                "fact_many" if cause.others else "fact", opening=opening, steps=cause.words.text
            )
        if listener.is_item and cause.kind == "similar":
            return self._fill("alike_only", opening=opening)
        return self._fill(cause.kind, "similar", opening=opening, item=title, **cause.values)

    def _opening(self, listener: Listener, entry: int, title: str) -> str:
        if listener.is_item:
            return self._fill("alike", item=title)
        event = TYPE_NAMES[listener.history.types.item(entry)]
        verb = getattr(self._verbs, event, self._verbs.mixed)
        return self._fill(*_OPENINGS.get(event, _VIEWING), item=title, verb=verb)

    def _about_people(self, title: str, count: int, is_tried: bool) -> str:
        if is_tried or self._usual_event == "like":
            return self._fill("people_tried" if is_tried else "people", item=title, count=count)
        verb = getattr(self._verbs, self._usual_event, self._verbs.mixed)
        return self._fill("people_did", "people", item=title, count=count, verb=verb)

    def _fill(self, *keys: str, **values: object) -> str:
        template: str = getattr(self._sentences, self._sentences.key(*keys))
        return template.format(**values)


_USUAL_EVENTS: WeakKeyDictionary[Bundle, str] = WeakKeyDictionary()


def _usual_event(bundle: Bundle) -> str:
    """The event type behind nearly all likes that the model learned from, or else `mixed`."""
    histories = bundle.histories
    sampled = [histories[user] for user in range(0, len(histories), len(histories) // 200 + 1)]
    types = np.concatenate([[], *(one.types[one.kinds == Kind.LIKE.value] for one in sampled)])
    counts = dict(
        zip(TYPE_NAMES, np.bincount(types.astype(int), minlength=len(TYPE_NAMES)), strict=True)
    )
    counts["like"] += counts.pop("interaction")
    return next((name for name, n in counts.items() if n >= USUAL_SHARE * len(types)), "mixed")


def _edge(hop: Hop) -> Edge:
    edge: Edge = {"relation": hop.relation}
    if hop.inverse:
        edge["inverse"] = True
    edge["attention"] = hop.attention
    return edge
