"""A bundle: one immutable folder that holds everything needed to serve a trained model.

A *part* is a dataclass of arrays, stored as one `<part>.<field>.npy` per field and loaded
memory-mapped, so that workers share it. A list of texts is one JSON file. Nothing is pickled.
"""

from collections.abc import Sequence
from dataclasses import Field, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import orjson

from whyrec.arrays import Flags
from whyrec.history import Histories, Likers
from whyrec.score.formula import ItemVectors
from whyrec.score.scoring import Scorer
from whyrec.storage.graph import FactGraph
from whyrec.storage.manifest import read_manifest, verify_files
from whyrec.vocabulary import Vocabulary

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Part = TypeVar("Part", bound="DataclassInstance")
REPORT = "report.html"


@dataclass(frozen=True)
class Listing:
    hidden: Flags


def _file_name(part: str, field: Field[Any]) -> str:
    """A field's `file` metadata keeps its stored name when the field is renamed."""
    return f"{part}.{field.metadata.get('file', field.name)}.npy"


def write_part(folder: Path, name: str, part: "DataclassInstance") -> None:
    for field in fields(part):
        if (array := getattr(part, field.name)) is not None:
            np.save(folder / _file_name(name, field), np.asarray(array, order="C"), False)


def write_texts(folder: Path, name: str, texts: Sequence[str | None]) -> None:
    (folder / f"{name}.json").write_bytes(orjson.dumps(texts))


def read_texts(folder: Path, name: str) -> list[Any]:
    texts: list[Any] = orjson.loads((folder / f"{name}.json").read_bytes())
    return texts


class Bundle:
    """A version folder, opened for reading. Each part is loaded when it is first used.

    Every file's checksum is verified at once, unless `verify` is false.
    """

    def __init__(self, folder: Path, *, verify: bool = True) -> None:
        self.folder = folder
        self.manifest = read_manifest(folder)
        if verify:
            verify_files(folder, self.manifest)

    @property
    def version(self) -> str:
        return self.manifest.version

    def has_part(self, name: str) -> bool:
        return any(file.startswith(f"{name}.") for file in self.manifest.checksums)

    def part(self, name: str, kind: type[Part]) -> Part:
        files = {field.name: _file_name(name, field) for field in fields(kind)}
        return kind(
            **{
                # A plain view of the map: indexing a np.memmap is several times slower.
                field: np.asarray(np.load(self.folder / file, mmap_mode="r", allow_pickle=False))
                for field, file in files.items()
                if file in self.manifest.checksums
            }
        )

    @cached_property
    def users(self) -> Vocabulary:
        return self._vocabulary("users")

    @cached_property
    def items(self) -> Vocabulary:
        return self._vocabulary("items")

    @cached_property
    def entities(self) -> Vocabulary:
        return self._vocabulary("entities")

    @cached_property
    def relations(self) -> Vocabulary:
        return self._vocabulary("relations")

    @cached_property
    def titles(self) -> list[str | None]:
        return read_texts(self.folder, "titles")

    @cached_property
    def hidden(self) -> Flags:
        """The items that the items file keeps out of every list."""
        return self.part("listing", Listing).hidden

    @cached_property
    def histories(self) -> Histories:
        return self.part("histories", Histories)

    @cached_property
    def likers(self) -> Likers:
        return self.part("likers", Likers)

    @cached_property
    def graph(self) -> FactGraph:
        return self.part("graph", FactGraph)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.manifest.blend, self.part("vectors", ItemVectors))

    def _vocabulary(self, name: str) -> Vocabulary:
        return Vocabulary(read_texts(self.folder, name))
