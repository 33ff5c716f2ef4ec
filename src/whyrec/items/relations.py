"""Which relations are private, and which say whether an item can be had.

Both go by a relation's name, so they hold alike for a column, a facts file and a live edit.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from whyrec.items.spelling import number_in, truth_word

_PRIVATE = re.compile(
    r" (margin|cost|cog|stock|restock|reorder|supplier|wholesale|inventory|warehouse|profit"
    r"|profitability|markup|commission|internal|private|(purchase|buy|buying|trade) price) "
    r"| (gross|net|profit)margin | (unit|landed)cost | costprice | (stock|supplier|margin)"
    r"(level|qty|quantity|status|id|name|code|pct|percent) "
)
_AMOUNT = "(qty|quantity|unit|count|level|statu|amount)"
_IN_STOCK = re.compile(
    rf"(i|total|current|variant|product|item)?{_AMOUNT}?"
    rf"(instock|stock|inventory|onhand|stockonhand|available|availablestock|availability)"
    rf"{_AMOUNT}?|availableforsale"
)
_OUT_OF_STOCK = re.compile("i?(outofstock|soldout|discontinued|unavailable)")
_OUT_WORDS = re.compile(
    r"(.*/)?(out|oos|none|outofstock|notinstock|nostock|soldout|discontinued|notavailable"
    r"|(temporarily|currently)?(unavailable|outofstock))"
)


@lru_cache(maxsize=4096)
def _words(relation: str) -> tuple[str, ...]:
    """A name's words without a final s, and without the ending that a date's column has."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", relation).casefold()
    words = [re.sub("ies$", "y", word).removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)]
    is_dated = len(words) > 1 and words[-1] in ("date", "year", "at", "on")
    return tuple(words[:-1] if is_dated else words)


def same_relation(first: str, second: str) -> bool:
    """Whether a flag's name means a relation: `Unit Costs` means `unit_cost`."""
    return "".join(_words(first)) == "".join(_words(second))


@dataclass(frozen=True)
class RelationRules:
    """The rules of one model. The fields are the reading options of the same names."""

    private: tuple[str, ...] = ()
    public: tuple[str, ...] = ()
    availability: str | None = None

    @classmethod
    def of(cls, reading: Mapping[str, Any]) -> Self:
        """The rules in a manifest's `reading`."""
        private, public = (tuple(reading.get(name, ())) for name in ("private", "public"))
        return cls(private, public, reading.get("availability"))

    def is_private(self, relation: str) -> bool:
        """Whether a relation stays out of the model and of every answer to a customer."""
        return _is_private(self, relation)

    def is_availability(self, relation: str) -> bool:
        """Whether a relation says if an item can be had."""
        if self.availability is not None:
            return self.availability != "none" and same_relation(self.availability, relation)
        return _sounds_like_availability(relation)


def _sounds_like_availability(relation: str) -> bool:
    name = "".join(_words(relation))
    is_date = re.search("(?i)(date|year|[ _](at|on))$", relation)
    return not is_date and bool(_IN_STOCK.fullmatch(name) or _OUT_OF_STOCK.fullmatch(name))


@lru_cache(maxsize=4096)
def _is_private(rules: RelationRules, relation: str) -> bool:
    if any(same_relation(name, relation) for name in rules.private):
        return True
    if any(same_relation(name, relation) for name in rules.public):
        return False
    is_stock = rules.is_availability(relation) or _sounds_like_availability(relation)
    return is_stock or bool(_PRIVATE.search(f" {' '.join(_words(relation))} "))


@lru_cache(maxsize=65536)
def is_out_of_stock(relation: str, tail: str) -> bool:
    """Whether this value of an availability relation says that the item cannot be had."""
    value = tail.removeprefix(f"{relation} ")
    is_yes = None if (word := truth_word(value)) is None else word == "yes"
    if is_yes is None and not math.isnan(number := number_in(value)):
        is_yes = number > 0
    if is_yes is None:
        return bool(_OUT_WORDS.fullmatch(re.sub(r"[\s_-]+", "", value.casefold())))
    return is_yes == bool(_OUT_OF_STOCK.fullmatch("".join(_words(relation))))
