"""The one tokeniser, for training and for serving: from a text to its words and word pairs.

A *token* is a word or two adjacent words. It is known by a hash of its text, so a bundle needs no
vocabulary, and two new items can share a word that training never met.
"""

import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

MAX_WORDS = 200
"""Only so many words of a text are read. A description says what the item is at its start."""

_UNSPACED = (
    "\u0e00-\u0eff\u0f40-\u0fbc\u1000-\u1049\u1780-\u17d3"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u3005\u3041-\u30fa\u30fc-\u30ff"  # Japanese kana
    "\u3400-\u9fff\U00020000-\U0003134f"  # Chinese characters
    "\uac00-\ud7a3"  # Korean, which has spaces, but joins nouns and particles
)
_MARKS = "\u0300-\u036f\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
"""Accents and vowel signs, which `\\w` leaves out although they are inside words."""
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_MARKS}])"
_JOINER = r"(?:['\u2019]|(?<=\d)[.,](?=\d))"
"""What a word may have inside it, as in "men's" and "3.5"."""
_WORD = re.compile(rf"([{_UNSPACED}]{{1,{MAX_WORDS}}})|{_LETTER}+(?:{_JOINER}{_LETTER}+)*")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*>|&#?\w{2,8};")
_ACCENTS = re.compile("[\u0300-\u036f]")


class Word(NamedTuple):
    """A word in the form that is compared, and where it stands in `readable(text)`."""

    folded: str
    start: int
    stop: int


def readable(text: str) -> str:
    """The text without HTML tags, with single spaces, and with full-width letters made ordinary."""
    return " ".join(unicodedata.normalize("NFKC", _MARKUP.sub(" ", text)).split())


def words_of(text: str) -> list[Word]:
    """The words of a text, in order, whatever their case and accents.

    In a script that is written without spaces, every two adjacent characters count as a word.
    """
    words: list[Word] = []
    for match in _WORD.finditer(readable(text)):
        word, (start, stop) = match[0], match.span()
        if match[1] is None:
            words.append(Word(_folded(word), start, stop))
        else:
            for at in range(max(len(word) - 1, 1)):
                words.append(Word(word[at : at + 2], start + at, min(start + at + 2, stop)))
        if len(words) >= MAX_WORDS:
            break
    return words[:MAX_WORDS]


def tokens_of(text: str) -> set[int]:
    """The keys of a text's words and of its pairs of adjacent words."""
    words = words_of(text)
    # A comma or a bracket, with its space, ends a phrase.
    pairs = [f"{a.folded} {b.folded}" for a, b in pairwise(words) if b.start - a.stop <= 1]
    return set(map(key_of, [*(word.folded for word in words), *pairs]))


def key_of(token: str) -> int:
    """A token's hash. It is negative, so that it is never the number of a graph node."""
    return ~(xxh3_64_intdigest(token.encode()) >> 1)


def _folded(word: str) -> str:
    if not word.isascii():
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word)).replace("\u2019", "'")
    return word.casefold()
