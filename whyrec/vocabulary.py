"""The map between outside ids and array rows."""

from functools import cached_property
from itertools import count

from whyrec.pacing import pause

IDS_PER_STEP = 2_000


class Vocabulary:
    """Ids exactly as spelled. An id's index is its position in `ids`.

    The first `n_scans` look-ups scan the list, each for a small part of what indexing it costs.
    """

    def __init__(self, ids: list[str], n_scans: int = 0) -> None:
        self.ids, self._n_scans = ids, n_scans

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> str:
        return self.ids[index]

    def index(self, id_: str) -> int | None:
        if self._n_scans <= 0:
            return self._indices.get(id_)
        self._n_scans -= 1
        try:
            return self.ids.index(id_)
        except ValueError:
            return None

    @cached_property
    def _indices(self) -> dict[str, int]:
        indices: dict[str, int] = {}
        for start in range(0, len(self.ids), IDS_PER_STEP):
            indices.update(zip(self.ids[start : start + IDS_PER_STEP], count(start)))
            pause()
        return indices
