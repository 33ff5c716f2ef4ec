"""The reason of the `sequence` part, which names the item that this one tends to follow."""

from collections.abc import Iterator

from whyrec.explain.cause import Cause, Scored, largest

CLARITY = 0.2
"""How much the sentence tells a customer, beside a named fact's 1."""
N_ENTRIES = 3


def causes(scored: Scored) -> Iterator[Cause]:
    """The history entries that add most to the score through the sequence part."""
    for entry, amount in largest(scored.split.by_part["sequence"], scored.is_citable, N_ENTRIES):
        yield Cause("next", amount * CLARITY, amount, entry)
