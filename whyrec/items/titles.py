"""Finding items by words of their titles, whatever the case and accents."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cached_property, lru_cache

import numpy as np

from whyrec.arrays import Ints
from whyrec.storage.bundle import Bundle

_ACCENTS = re.compile("[\u0300-\u036f]")


def _fold(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()


_fold_live = lru_cache(maxsize=2**16)(_fold)


class TitleSearch:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle

    def matches(self, text: str, live_titles: Mapping[int, str]) -> Ints:
        """The items whose title holds every word: those that start so first, then the most liked.

        An item with no title goes by its id. `live_titles` replace or add to the bundle's.
        """
        words = _fold(text).split()
        longest = max(words, key=len, default="")
        found = [
            pair for pair in self._trained if longest in pair[1] and pair[0] not in live_titles
        ]
        found += [(index, _fold_live(title)) for index, title in live_titles.items()]
        for word in set(words):
            found = [pair for pair in found if word in pair[1]]
        phrase = " ".join(words)
        is_start = np.array([title.startswith(phrase) for _, title in found], bool)
        items = np.array([index for index, _ in found], np.intp)
        return items[np.argsort(~is_start, kind="stable")]

    @cached_property
    def _trained(self) -> list[tuple[int, str]]:
        titles, ids = self._bundle.titles, self._bundle.items.ids
        by_likes = np.argsort(-np.diff(self._bundle.likers.offsets), kind="stable")
        return [(index, _fold(titles[index] or ids[index])) for index in by_likes.tolist()]
