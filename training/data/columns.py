"""What the values of a column show: their kind, and whether they follow another column."""

import random
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from whyrec.training.data import names

N_FIRST_ROWS = 5_000
N_RANDOM_ROWS = 15_000
TRUTHS = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "f", "no", "n"], False),
}
NULLS = ["NULL", "null", "\\N", "NaN", "#N/A", "<NA>", "(not set)", "undefined"]
NULLS_AMONG_NUMBERS = ["NA", "N/A", "n/a", "nan", "None", "-"]
DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|"
    r"(\p{L}{3},? )?(\d\d?[- ]\p{L}{3,9}[- ](\d\d){1,2}|\p{L}{3,9} \d\d?,? [\d: +]*\d{4}))([T ,]|$)"
)


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    """The rows to judge columns by: the first, where neighbours repeat, and some from all over."""
    if len(frame) <= N_FIRST_ROWS + N_RANDOM_ROWS:
        return frame
    scattered = random.Random(0).choices(range(len(frame)), k=N_RANDOM_ROWS)
    rows = pl.Series([*range(N_FIRST_ROWS), *scattered]).unique().sort()
    return pl.DataFrame([column.gather(rows) for column in frame])


def mostly(flags: pl.Series) -> bool:
    """Whether at least four in five are true. False if there are none."""
    return flags.sum() >= 0.8 * len(flags) > 0


@dataclass(frozen=True)
class Agreement:
    """Of the rows that repeat a key, how many have the key's usual value in another column."""

    n_agreeing: int
    n_repeats: int

    @property
    def share(self) -> float:
        return self.n_agreeing / self.n_repeats if self.n_repeats else 0.0


@dataclass(frozen=True, eq=False)
class Column:
    """One column's name, and its cells in the table's sample. Evidence is gathered on demand."""

    index: int
    name: str
    cells: pl.Series

    @cached_property
    def values(self) -> pl.Series:
        """The cells that are not empty."""
        filled = self.cells.drop_nulls()
        return filled.filter(~filled.is_in(NULLS))

    @cached_property
    def n_distinct(self) -> int:
        return self.values.n_unique()

    @cached_property
    def _few(self) -> pl.Series:
        """Enough values to tell their kind, which keeps a table of many columns quick."""
        values = self.values.gather_every(len(self.values) // 300 + 1)
        return values.filter(~values.is_in(NULLS_AMONG_NUMBERS))

    def matches(self, pattern: str) -> bool:
        """Whether most values match a regular expression."""
        return mostly(self._few.str.contains(pattern))

    @cached_property
    def numbers(self) -> pl.Series:
        """The values as numbers, roughly, or nothing unless most of them are numbers."""
        if not self.matches(
            r"^[-+\x{2212}(\p{Sc}\s]*[\d.,'\s]*\d[eE+\d]*\)?\s*(\p{L}+\.?|/\s*\d+|%|\p{Sc})?$"
        ):
            return pl.Series(dtype=pl.Float64)
        distinct = self.values.unique()
        digits = distinct.str.extract(r"(-?\d*[.,]?\d+([eE]\+?\d+)?)").str.replace(",", ".")
        numbers = self.values.replace_strict(distinct, digits.cast(pl.Float64, strict=False))
        return numbers.filter(numbers.is_finite())

    @property
    def is_numeric(self) -> bool:
        return len(self.numbers) > 0

    @cached_property
    def holds_dates(self) -> bool:
        return self.matches(DATE)

    @cached_property
    def holds_unix_times(self) -> bool:
        """Whether the values are seconds, or thousandths and so on, from 1995 to 2039."""
        return self.matches(r"^([89]\d{8}|(1\d|2[01])\d{8})(\d{3}){0,3}([.,]\d+)?$")

    @property
    def holds_times(self) -> bool:
        """Dates, Unix times, or days written as 20240131 or as a spreadsheet's serial number."""
        days = r"^((19|20)\d\d[01]\d[0-3]\d(\d{6})?|[34]\d{4}([.,]\d+)?)$"
        return self.holds_dates or self.holds_unix_times or self.matches(days)

    @cached_property
    def holds_truths(self) -> bool:
        return mostly(self._few.str.to_lowercase().is_in([*TRUTHS, "-1", "-1.0"]))

    @cached_property
    def holds_counts(self) -> bool:
        """Whether the numbers thin out towards a high top, as counts do and ratings do not."""
        numbers = self.numbers.filter(self.numbers > 0)
        if len(numbers) < 8 or numbers.n_unique() < 4 or (self.numbers < -1).any():
            return False
        # A code for "not rated", such as 99, is more common than the value below it.
        counts = numbers.alias("value").value_counts().sort("value")
        if counts["count"][-1] > 1 and counts["value"][-1] >= 2 * counts["value"][-2]:
            numbers = numbers.filter(numbers < counts["value"][-1])
        top = numbers.quantile(0.99, "lower") or 0
        return top > 3 and (numbers > top / 2).sum() <= (0.25 if top > 10 else 0.15) * len(numbers)

    @cached_property
    def holds_stars(self) -> bool:
        """Whether the numbers are the whole or half steps of a scale up to 5 or 10."""
        numbers = self.numbers.unique()
        is_stepped = (numbers.is_between(0, 10) & (numbers * 2 % 1 == 0)).all()
        return len(numbers) > 2 and is_stepped and numbers.max() in (5, 9, 10)

    @cached_property
    def event_share(self) -> float:
        """The share of values that are known event names."""
        known = [name for name in self._few.unique() if names.event_meaning(name)]
        return int(self._few.is_in(known).sum()) / max(len(self._few), 1)

    @cached_property
    def holds_statuses(self) -> bool:
        return mostly(self._few.is_in([*filter(names.status_meaning, self._few.unique())]))

    def agreement(self, key: "Column", across: "Column | None" = None) -> Agreement:
        """How far `key` settles this column. Rows that also share `across` count only once."""
        rows = pl.DataFrame({"key": key.cells, "value": self.cells})
        if across is not None:
            rows = rows.with_columns(across=across.cells).unique()
        counts = rows.drop_nulls(["key", "value"]).group_by("key", "value").len()
        by_key = counts.group_by("key").agg(usual=pl.max("len"), n_rows=pl.sum("len"))
        usual, n_rows = (int(by_key[name].sum()) - len(by_key) for name in ("usual", "n_rows"))
        return Agreement(usual, n_rows)

    def is_one_to_one_with(self, other: "Column") -> bool:
        """Whether the two columns are different codes for the same things."""
        n_pairs = pl.DataFrame({"a": self.cells, "b": other.cells}).n_unique()
        return 1 < self.cells.n_unique() == other.cells.n_unique() == n_pairs
