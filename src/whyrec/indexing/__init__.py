"""The last step of training: a bundle's FAISS indices, shortlists and precomputed lists."""

from importlib.util import find_spec
from pathlib import Path

FLAT_LIMIT = 8_000_000
"""Up to this many numbers, rows times width, vectors are indexed as they are."""


def build_indices(folder: Path, flat_limit: int = FLAT_LIMIT) -> None:
    """Add to a complete bundle and rewrite its manifest. Without FAISS, leave it as it is."""
    if find_spec("faiss") is not None:
        from whyrec.indexing.build import Indexer

        Indexer(folder, flat_limit).run()
