"""The parts of the served score. A new part is one module here and one line below."""

from typing import Any

from whyrec.score.part import AnyTerm, VectorPart
from whyrec.score.parts.history_blocks import HistoryBlocks
from whyrec.score.parts.neighbours import Neighbours
from whyrec.score.parts.paths import Paths
from whyrec.score.parts.popularity import Popularity
from whyrec.score.parts.sequence import SequenceBlock, Successors
from whyrec.score.parts.text import Text
from whyrec.score.parts.transductive import TransductiveBlocks

VECTOR_PARTS: dict[str, type[VectorPart[Any]]] = {
    "history": HistoryBlocks,
    "transductive": TransductiveBlocks,
    "sequence": SequenceBlock,
    "popularity": Popularity,
}
"""By the kind of column that they fill. A part's own arrays are stored under the same name."""

TERMS: dict[str, type[AnyTerm]] = {
    "neighbours": Neighbours,
    "text": Text,
    "paths": Paths,
    "successors": Successors,
}
"""By their name in the blend, in `shares` and in the bundle's files."""
