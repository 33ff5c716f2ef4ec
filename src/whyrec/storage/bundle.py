"""A bundle: one immutable folder that holds everything needed to serve a trained model.

Arrays are stored by dataclass, as one `<name>.<field>.npy` for each field, and are loaded
memory-mapped, so that workers share them. A list of texts is one JSON file. Nothing is pickled.
"""

from collections.abc import Sequence
from dataclasses import Field, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import orjson
from numpy.typing import NDArray

from whyrec.arrays import Flags
from whyrec.history import Histories, Likers
from whyrec.score.formula import ItemVectors
from whyrec.score.parts import TERMS, VECTOR_PARTS
from whyrec.score.scoring import Scorer, part_names
from whyrec.storage import format_1
from whyrec.storage.graph import FactGraph
from whyrec.storage.manifest import read_manifest, verify_files
from whyrec.vocabulary import Vocabulary

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Part = TypeVar("Part", bound="DataclassInstance")
REPORT = "report.html"


@dataclass(frozen=True)
class Listing:
    """`hidden: [n_items]` flags the items that the items file keeps out of every list."""

    hidden: Flags


def _file_name(part: str, field: Field[Any]) -> str:
    """A field's `file` metadata keeps its stored name when the field is renamed."""
    return f"{part}.{field.metadata.get('file', field.name)}.npy"


def write_part(folder: Path, name: str, part: "DataclassInstance") -> None:
    """Save each array of a dataclass as `<name>.<field>.npy`. A field that is None is skipped."""
    for field in fields(part):
        if (array := getattr(part, field.name)) is not None:
            np.save(folder / _file_name(name, field), np.asarray(array, order="C"), False)


def write_texts(folder: Path, name: str, texts: Sequence[object]) -> None:
    """Save a list of texts, or of rows that hold them, as `<name>.json`."""
    (folder / f"{name}.json").write_bytes(orjson.dumps(texts))


def read_texts(folder: Path, name: str) -> list[Any]:
    """The list that `write_texts` saved."""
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
        """Whether the bundle has any file of this name."""
        return any(file.startswith(f"{name}.") for file in self.manifest.checksums)

    def part(self, name: str, kind: type[Part]) -> Part:
        """The dataclass that `write_part` saved under this name, with its arrays memory-mapped."""
        files = {field.name: _file_name(name, field) for field in fields(kind)}
        present = self.manifest.checksums
        return kind(**{key: self._array(file) for key, file in files.items() if file in present})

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
    def item_relations(self) -> frozenset[int]:
        """The relations that have an item as the tail of some fact, such as `bought_together`."""
        graph = self.graph
        edges = slice(graph.offsets[len(self.hidden)])
        return frozenset(np.unique(graph.relations[edges][graph.inverse[edges]]).tolist())

    @cached_property
    def scorer(self) -> Scorer:
        """The score over the trained items."""
        blend = self.manifest.blend
        if self.manifest.format_version == 1:
            return format_1.open_scorer(blend, lambda stem: self._array(f"{stem}.npy"))
        types = {name: (VECTOR_PARTS | TERMS)[name].arrays_type for name in part_names(blend)}
        arrays: dict[str, Any] = {
            name: self.part(name, kind) for name, kind in types.items() if kind is not None
        }
        return Scorer(blend, self.part("vectors", ItemVectors), arrays)

    def _array(self, file: str) -> NDArray[Any]:
        # A plain view of the map: indexing a np.memmap is several times slower.
        return np.asarray(np.load(self.folder / file, mmap_mode="r", allow_pickle=False))

    def _vocabulary(self, name: str) -> Vocabulary:
        return Vocabulary(read_texts(self.folder, name))
