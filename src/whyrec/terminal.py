"""Plain tables, with a line per row so that they can be piped."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.cells import cell_len


def printable(text: str) -> str:
    """Text from the data, with its control characters spelled out rather than obeyed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> str:
    """`alignments` holds `<` or `>` for each column."""
    columns = []
    for cells, alignment in zip(zip_longest(header, *rows, fillvalue=""), alignments, strict=True):
        texts = list(map(printable, cells))
        width = max(map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        pairs = zip(texts, gaps, strict=True)
        columns.append([text + gap if alignment == "<" else gap + text for text, gap in pairs])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
