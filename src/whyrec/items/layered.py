"""An immutable mapping whose updates cost in proportion to the update, and not to the mapping."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Self, TypeVar

V = TypeVar("V")
GROWTH = 4


class Layered(Mapping[str, V]):
    """A few dictionaries, oldest first, which later versions share. In each, None deletes a key.

    Each is at least `GROWTH` times as large as the next, so there are few to look through, and an
    entry is copied only a few times in its life.
    """

    def __init__(self, layers: tuple[dict[str, V | None], ...] = ()) -> None:
        self._layers = layers

    def updated(self, changes: dict[str, V | None]) -> Self:
        """The mapping with these values set, and without the keys whose value is None."""
        if not changes:
            return self
        layers = list(self._layers)
        while layers and len(layers[-1]) < GROWTH * len(changes):
            changes = layers.pop() | changes
        return type(self)((*layers, changes))

    def changed_since(self, earlier: Self) -> set[str]:
        """The keys whose value is not the very object that `earlier` has."""
        ours, theirs = ({id(layer): layer for layer in one._layers} for one in (self, earlier))
        before, now = (
            _merged([layer for id_, layer in own.items() if id_ not in other])
            for own, other in ((theirs, ours), (ours, theirs))
        )
        differing = {key for key, value in now.items() if before.get(key, self) is not value}
        return differing | (before.keys() - now.keys())

    def get(self, key: str, default: V | None = None) -> V | None:  # type: ignore[override]
        for layer in reversed(self._layers):
            if key in layer:
                return default if (value := layer[key]) is None else value
        return default

    def __getitem__(self, key: str) -> V:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @cached_property
    def _keys(self) -> list[str]:
        return [key for key, value in _merged(list(self._layers)).items() if value is not None]


def _merged(layers: list[dict[str, V | None]]) -> dict[str, V | None]:
    merged: dict[str, V | None] = {}
    for layer in layers:
        merged |= layer
    return merged
