"""The steps of a path in words: the part of a sentence that follows "You liked Alien"."""

from collections.abc import Sequence
from typing import NamedTuple

from whyrec.explain.english import is_two_way, phrase, value_of
from whyrec.explain.names import Hop, Names, spoken
from whyrec.explain.templates import Templates

UNNAMED, WINDING, VAGUE = 0.6, 0.6, 0.15
"""How much a phrase tells a customer, beside a named fact's 1: "from the same maker"; a path by way
of a third item; and "which has something in common with this one"."""


class StepWords(NamedTuple):
    text: str
    clarity: float
    is_plural: bool = False
    """Whether the text fits after several items, as in "Jaws and 5 more"."""


class Phrasing:
    def __init__(self, names: Names, templates: Templates) -> None:
        self._names = names
        self._relations, self._sentences = templates.relations, templates.sentences
        # "And 5 more" is English, so it stays out of sentences that a team has reworded.
        self._can_gather = self._sentences.key("many", "like", "interest", "fact") == "many"

    def of(self, hops: Sequence[Hop], title: str, can_gather: bool) -> StepWords:
        """The words for a path from the item with this title.

        They are plural if `can_gather` and a plural phrase exists.
        """
        first, can_gather = hops[0], can_gather and self._can_gather
        clarity = WINDING if len(hops) > 1 and first.node["type"] == "item" else 1
        is_shared = len(hops) == 2 and _is_shared(*hops)
        if any(self._names.is_code(hop) and hop.relation not in self._relations for hop in hops):
            if is_shared and (text := phrase(first.relation, "unnamed", spoken(first.node))):
                return StepWords(text, UNNAMED, can_gather)
            return StepWords(self._sentences.linked.format(), VAGUE)
        if not is_shared:
            return StepWords(self._in_sequence(hops), clarity)
        # "You bought Whole Milk, also in Whole Milk" would say the same thing twice.
        value = spoken(first.node).casefold()
        is_echo = 2 * len(value) > len(title) and value in title.casefold()
        unnamed = first.relation not in self._relations and phrase(first.relation, "unnamed", value)
        if is_echo and unnamed:
            return StepWords(unnamed, clarity, can_gather)
        if can_gather and (text := self._phrase(first.relation, "many", spoken(first.node))):
            return StepWords(text, clarity, is_plural=True)
        return StepWords(self._phrase(first.relation, "shared", spoken(first.node)), clarity)

    def _in_sequence(self, hops: Sequence[Hop]) -> str:
        names, phrases = [spoken(hop.node) for hop in hops[:-1]], []
        for place, name in enumerate([*names, self._sentences.this.format()]):
            hop = hops[place]
            form = "inverse" if hop.inverse else "forward"
            is_alike = place > 0 and _is_shared(hops[place - 1], hop)
            phrases.append(self._phrase(hop.relation, form, name, is_alike))
        return self._sentences.separator.format().join(phrases)

    def _phrase(self, relation: str, form: str, name: str, is_alike: bool = False) -> str:
        """The team's phrase or else the built-in one. Empty if there is no plural phrase."""
        phrases = self._relations.get(relation)
        own: str | None = getattr(phrases, form, None)
        if own is not None:
            if (value := value_of(relation, name)) is not None:
                name = value.replace("..", self._sentences.range.format())
            return own.format(name=name)
        if form == "many" and phrases is not None and phrases.shared is not None:
            return ""
        return phrase(relation, "alike" if is_alike else form, name) or ""


def _is_shared(there: Hop, back: Hop) -> bool:
    """Whether two hops say that both of their outer nodes have the same fact."""
    is_out_and_back = back.inverse and not there.inverse
    return there.relation == back.relation and (is_out_and_back or is_two_way(there.relation))
