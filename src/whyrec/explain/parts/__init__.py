"""Reasons that belong to one part of the score. Each is one module here and one line below."""

from collections.abc import Callable, Iterable

from whyrec.explain.cause import Cause, Scored
from whyrec.explain.parts import sequence, text

PART_CAUSES: dict[str, Callable[[Scored], Iterable[Cause]]] = {
    "sequence": sequence.causes,
    "text": text.causes,
}
"""By the part's name in `shares`. A function is called only where that share is above zero."""
