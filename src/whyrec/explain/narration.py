"""A chosen path, put into words and into the nodes and edges of an answer."""

from whyrec.arrays import Floats
from whyrec.explain.answer import Edge, Node, Reason
from whyrec.explain.english import phrase, value_of
from whyrec.explain.links import Hop, Key, Links
from whyrec.explain.routes import is_shared
from whyrec.explain.selection import Candidate, Start
from whyrec.explain.templates import Templates
from whyrec.feedback import Authority
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.score.formula import TRIED

IMPLICIT = Authority.IMPLICIT.value


class Narrator:
    def __init__(self, catalogue: Catalogue, links: Links, templates: Templates) -> None:
        self._catalogue, self._links = catalogue, links
        self._relations, self._sentences = templates.relations, templates.sentences

    def paths(
        self,
        user_id: str | None,
        history: History,
        parts: Floats,
        item: int,
        chosen: list[Candidate],
    ) -> list[Reason]:
        """`parts` are the attention of each feedback edge."""
        user: Node = {"type": "user", "id": user_id}
        end = self._item_node(item)
        return [self._path(user, history, parts, path, end) for path in chosen]

    def without_path(self, history: History, start: Start | None, is_popular: bool) -> Reason:
        """The best that is true: the item that contributes most, or else popularity."""
        reason: Reason = {"text": "", "kind": "none", "weight": 0.0, "nodes": [], "edges": []}
        if start is not None and start.pull > 0:
            opening = self._opening(history, start.position, self._item_node(start.item))
            text = self._sentences.similar.format(opening=opening)
            return {**reason, "kind": "similar", "text": text}
        if is_popular:
            return {**reason, "kind": "popular", "text": self._sentences.popular.format()}
        return {**reason, "text": self._sentences.none.format()}

    def _path(
        self, user: Node, history: History, parts: Floats, path: Candidate, end: Node
    ) -> Reason:
        at, hops, start = path.start.position, path.hops, self._item_node(path.start.item)
        is_tried = history.kinds.item(at) == TRIED
        feedback: Edge = {"relation": "tried" if is_tried else "like"}
        if self._links.has_attention:
            feedback["attention"] = parts.item(at)
        if hops:
            between = [self._node(hop.tail) for hop in hops[:-1]]
            edges = [feedback, *map(_edge, hops)]
            text = self._sentences.fact.format(
                opening=self._opening(history, at, start), steps=self._steps(hops, between)
            )
        else:
            between = [{"type": "people", "count": path.n_people}]
            edges = [feedback, {"relation": "like", "inverse": True}, {"relation": "like"}]
            template = self._sentences.people_tried if is_tried else self._sentences.people
            text = template.format(item=start["name"], count=path.n_people)
        return {
            "text": text[:-1] if text.endswith("..") and text[-3:] != "..." else text,
            "kind": "fact" if hops else "behaviour",
            "weight": path.weight,
            "nodes": [user, start, *between, end],
            "edges": edges,
        }

    def _opening(self, history: History, at: int, start: Node) -> str:
        if history.kinds.item(at) == TRIED:
            template = self._sentences.tried
        elif history.strengths.item(at) < 1 and history.authorities.item(at) == IMPLICIT:
            template = self._sentences.interest
        else:
            template = self._sentences.like
        return template.format(item=start["name"])

    def _steps(self, hops: list[Hop], between: list[Node]) -> str:
        if len(hops) == 2 and is_shared(*hops):
            return self._phrase(hops[0].relation, "shared", _name(between[0]))
        phrases = []
        for place, name in enumerate([*map(_name, between), self._sentences.this.format()]):
            hop = hops[place]
            form = "inverse" if hop.inverse else "forward"
            is_alike = place > 0 and is_shared(hops[place - 1], hop)
            phrases.append(self._phrase(hop.relation, form, name, is_alike))
        return self._sentences.separator.format().join(phrases)

    def _phrase(self, relation: str, form: str, name: str, is_alike: bool = False) -> str:
        own: str | None = getattr(self._relations.get(relation), form, None)
        if own is None:
            return phrase(relation, "alike" if is_alike else form, name)
        if (value := value_of(relation, name)) is not None:
            name = value.replace("..", self._sentences.range.format())
        return own.format(name=name)

    def _node(self, node: Key) -> Node:
        if (item := self._links.item(node)) is not None:
            return self._item_node(item)
        return {"type": "entity", "id": self._links.entity_name(node)}

    def _item_node(self, item: int) -> Node:
        item_id = self._catalogue.item_id(item)
        return {"type": "item", "id": item_id, "name": self._catalogue.title(item) or item_id}


def _name(node: Node) -> str:
    return node.get("name") or node["id"] or ""


def _edge(hop: Hop) -> Edge:
    edge: Edge = {"relation": hop.relation}
    if hop.inverse:
        edge["inverse"] = True
    if hop.attention is not None:
        edge["attention"] = hop.attention
    return edge
