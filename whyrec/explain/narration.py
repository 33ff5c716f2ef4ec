"""A chosen path, put into words and into the nodes and edges of an answer."""

from whyrec.explain.answer import Edge, Node, Reason
from whyrec.explain.english import phrase, value_of
from whyrec.explain.links import Hop, Key, Links
from whyrec.explain.routes import is_shared
from whyrec.explain.selection import Candidate, Start
from whyrec.explain.templates import Templates
from whyrec.feedback import Authority
from whyrec.history import History
from whyrec.items.catalogue import Catalogue
from whyrec.score.scoring import TRIED


class Narrator:
    def __init__(self, catalogue: Catalogue, links: Links, templates: Templates) -> None:
        self._catalogue, self._links = catalogue, links
        self._relations, self._sentences = templates.relations, templates.sentences

    def path(
        self, user_id: str | None, history: History, item: int, path: Candidate, attention: float
    ) -> Reason:
        """`attention` is that of the feedback edge."""
        is_tried = history.kinds[path.start.position] == TRIED
        nodes: list[Node] = [{"type": "user", "id": user_id}, self._item_node(path.start.item)]
        edges: list[Edge] = [{"relation": "tried" if is_tried else "like"}]
        if self._links.has_attention:
            edges[0]["attention"] = attention
        if path.hops:
            nodes += [self._node(hop.tail) for hop in path.hops]
            edges += map(_edge, path.hops)
            names = [node.get("name") or node["id"] or "" for node in nodes[2:-1]]
            text = self._sentences.fact.format(
                opening=self._opening(history, path.start), steps=self._steps(path.hops, names)
            )
        else:
            nodes += [{"type": "people", "count": path.n_people}, self._item_node(item)]
            edges += [{"relation": "like", "inverse": True}, {"relation": "like"}]
            template = self._sentences.people_tried if is_tried else self._sentences.people
            text = template.format(item=nodes[1]["name"], count=path.n_people)
        return {
            "text": text[:-1] if text.endswith("..") and text[-3:] != "..." else text,
            "kind": "fact" if path.hops else "behaviour",
            "weight": path.weight,
            "nodes": nodes,
            "edges": edges,
        }

    def without_path(self, history: History, start: Start | None, is_popular: bool) -> Reason:
        """The best that is true: the item that contributes most, or else popularity."""
        reason: Reason = {"text": "", "kind": "none", "weight": 0.0, "nodes": [], "edges": []}
        if start is not None:
            text = self._sentences.similar.format(opening=self._opening(history, start))
            return {**reason, "kind": "similar", "text": text}
        if is_popular:
            return {**reason, "kind": "popular", "text": self._sentences.popular.format()}
        return {**reason, "text": self._sentences.none.format()}

    def _opening(self, history: History, start: Start) -> str:
        at, sentences = start.position, self._sentences
        if history.kinds[at] == TRIED:
            template = sentences.tried
        elif history.strengths[at] < 1 and history.authorities[at] == Authority.IMPLICIT.value:
            template = sentences.interest
        else:
            template = sentences.like
        return template.format(item=self._item_name(start.item))

    def _steps(self, hops: list[Hop], names: list[str]) -> str:
        if len(hops) == 2 and is_shared(*hops):
            return self._phrase(hops[0].relation, "shared", names[0])
        phrases = []
        for place, name in enumerate([*names, self._sentences.this.format()]):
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
        return {"type": "item", "id": self._catalogue.item_id(item), "name": self._item_name(item)}

    def _item_name(self, item: int) -> str:
        return self._catalogue.title(item) or self._catalogue.item_id(item)


def _edge(hop: Hop) -> Edge:
    edge: Edge = {"relation": hop.relation}
    if hop.inverse:
        edge["inverse"] = True
    if hop.attention is not None:
        edge["attention"] = hop.attention
    return edge
