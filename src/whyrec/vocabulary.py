"""The map between outside ids and array rows."""

from functools import cached_property


class Vocabulary:
    """Ids exactly as spelled. An id's index is its position in `ids`."""

    def __init__(self, ids: list[str]) -> None:
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> str:
        return self.ids[index]

    def index(self, id_: str) -> int | None:
        """The row of an id, or None if it is unknown."""
        return self._indices.get(id_)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {id_: index for index, id_ in enumerate(self.ids)}
