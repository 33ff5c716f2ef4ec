"""The reason that names the words which two titles share."""

from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np

from whyrec.explain.cause import Cause, Scored, largest
from whyrec.items.new_items import NewItems
from whyrec.score.words import key_of, readable, words_of

WORDS, DESCRIBED = 0.4, 0.12
"""How much a sentence tells that quotes the words, and one that cannot, beside a fact's 1."""
N_LEADS = 2
LEAST_SHARED = 0.25
"""A phrase is quoted if it has this share of the shorter title's weight. "Of the" has not."""
LEAST_AT_END = 1 / 3
"""A phrase does not start or end with a word that has less than this of its rarest one's weight."""


def causes(scored: Scored) -> Iterator[Cause]:
    """The history items that raise the item most by their words."""
    catalogue, split = scored.catalogue, scored.split
    title = catalogue.title(scored.item) or ""
    for entry, amount in largest(split.by_part["text"], scored.is_citable, N_LEADS):
        other = catalogue.title(scored.history.items.item(entry)) or ""
        # As for a fact, the geometric mean of what the words add and what the whole entry adds.
        strength = (amount * split.contributions.item(entry)) ** 0.5
        phrase = shared_phrase(catalogue.new_items, title, other)
        if phrase is None:
            yield Cause("described", strength * DESCRIBED, amount, entry)
        elif phrase:
            yield Cause("words", strength * WORDS, amount, entry, values={"words": phrase})


def shared_phrase(new_items: NewItems, title: str, other: str) -> str | None:
    """The most telling run of words that both titles have, as `title` spells it.

    It is empty if they share only numbers or common words, and None if they share no word.
    """
    words = words_of(title)
    ours, theirs = [word.folded for word in words], [word.folded for word in words_of(other)]
    if not (shared := set(ours) & set(theirs)):
        return None
    weights = new_items.weights(np.array([key_of(word) for word in [*ours, *theirs]])).tolist()
    best, phrase = LEAST_SHARED * min(sum(weights[: len(ours)]), sum(weights[len(ours) :])), ""
    for place, word in enumerate(ours):
        if word in shared and not word[0].isalpha():
            weights[place] = 0  # A year or a size explains nothing alone.
    for start, _, length in SequenceMatcher(None, ours, theirs, False).get_matching_blocks():
        if (total := sum(run := weights[start : start + length])) > best:
            kept = [n for n, weight in enumerate(run, start) if weight >= LEAST_AT_END * max(run)]
            best, phrase = total, readable(title)[words[kept[0]].start : words[kept[-1]].stop]
    return phrase
