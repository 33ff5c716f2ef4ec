"""What a caller may ask of a list, and the limits on it."""

from dataclasses import dataclass

from whyrec.errors import RequestError

MAX_K = 1_000
MAX_OFFSET = 10_000
MAX_EXCLUDED = 1_000
MAX_FILTERS = 50


@dataclass(frozen=True, slots=True)
class ListOptions:
    """Hashable, and checked when made."""

    k: int = 10
    offset: int = 0
    exclude: tuple[str, ...] = ()
    """Item ids. Those that are not in the catalogue are ignored."""
    filters: tuple[str, ...] = ()
    """`relation:value`, or `relation:low..high` with either end optional and both included.

    A leading `!` leaves the matching items out.
    """
    include_seen: bool = False
    """Let liked and tried items back in. A disliked item always stays out."""
    diversity: float = 0.0
    """From 0, the best scores, to 1, the most varied."""
    without: tuple[tuple[str, str], ...] = ()
    """Facts, as (relation, tail), whose paths are cut out of the score."""
    scenario: str | None = None
    """The name of the rules to apply. With none, those named `default` apply, if there are any."""
    caps: tuple[tuple[str, int], ...] = ()
    """The most items with one value of a relation, as (relation, count)."""

    def __post_init__(self) -> None:
        for name, value, low, high in (
            ("k", self.k, 1, MAX_K),
            ("offset", self.offset, 0, MAX_OFFSET),
            ("diversity", self.diversity, 0, 1),
            ("The number of excluded items", len(self.exclude), 0, MAX_EXCLUDED),
            ("The number of filters", len(self.filters), 0, MAX_FILTERS),
        ):
            if not low <= value <= high:
                raise RequestError(f"{name} must be from {low} to {high:,}, not {value}.")

    @property
    def depth(self) -> int:
        return self.offset + self.k
