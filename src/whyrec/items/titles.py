"""Finding items by words of their titles, whatever the case and accents."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, cycle

import numpy as np

from whyrec.arrays import Flags, Ints
from whyrec.storage.bundle import Bundle

_ACCENTS = re.compile("[\u0300-\u036f]")


def _fold(text: str) -> str:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold()


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


class _Lines:
    """Some items' folded titles as the lines of one text, which `bytes.find` searches at once."""

    def __init__(self, items: Sequence[int], titles: Iterator[str]) -> None:
        self._items = items
        lines = [_encode(_fold(title.replace("\n", " "))) for title in titles]
        self._text = b"\n".join([b"", *lines, b""])
        self._breaks = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord("\n"))

    def starting(self, phrase: bytes) -> Iterator[int]:
        at = -1
        while 0 <= (at := self._text.find(b"\n" + phrase, at + 1)) < len(self._text) - 1:
            yield self._item_after(at)

    def holding(self, words: Sequence[bytes]) -> Iterator[int]:
        """Each word in turn skips to the next line that has it, until all have the same one."""
        text, line, n_found = self._text, 0, 0
        for word in cycle(words):
            if (at := text.find(word, line)) < 0:
                return
            before, line = line, text.rfind(b"\n", line, at)
            n_found = n_found + 1 if line == before else 1
            if n_found == len(words):
                yield self._item_after(line)
                line, n_found = text.find(b"\n", at), 0

    def _item_after(self, line_break: int) -> int:
        return self._items[int(self._breaks.searchsorted(line_break))]


class TitleSearch:
    """Finds items by the words in their titles."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._live: tuple[Mapping[int, str], _Lines] = {}, _Lines([], iter(()))

    def matches(self, text: str, live_titles: Mapping[int, str], hidden: Flags, limit: int) -> Ints:
        """The items whose title holds every word: those that start so first, then the most liked.

        An item with no title goes by its id. `live_titles` replace or add to the bundle's, and
        must not change once passed. The search stops at `limit` items that are not `hidden`.
        """
        words = list(map(_encode, _fold(text).split()))
        phrase, distinct = b" ".join(words), sorted(set(words), key=len, reverse=True)
        trained, live = self._trained, self._live_lines(live_titles)
        found: dict[int, None] = {}
        for item in chain(
            (item for item in trained.starting(phrase) if item not in live_titles),
            live.starting(phrase),
            (item for item in trained.holding(distinct) if item not in live_titles),
            live.holding(distinct),
        ):
            if not hidden[item]:
                found[item] = None
            if len(found) == limit:
                break
        return np.array(list(found), np.intp)

    @cached_property
    def _trained(self) -> _Lines:
        titles, ids = self._bundle.titles, self._bundle.items.ids
        by_likes = np.argsort(-np.diff(self._bundle.likers.offsets), kind="stable").data
        return _Lines(by_likes, (titles[item] or ids[item] for item in by_likes))

    def _live_lines(self, titles: Mapping[int, str]) -> _Lines:
        known, lines = self._live
        if titles is not known:
            lines = _Lines(list(titles), iter(titles.values()))
            self._live = titles, lines
        return lines
