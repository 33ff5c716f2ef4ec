"""Finds a rating scale, its cut between liked and tried, and codes that mean "not rated"."""

import polars as pl

from whyrec.training.data.options import ReadOptions
from whyrec.training.data.table import Table

LIKE_SHARE = 0.7
BLANK = "blank"


def like_threshold(table: Table, ratings: pl.Series) -> float:
    """The lowest rating that is a like: 70% of the way up the scale that the ratings show."""
    # A few mistyped ratings, far above the rest, must not stretch the scale.
    highest, usual = ratings.quantile(1) or 0, ratings.quantile(0.99, "lower") or 0
    if ratings.count() >= 20 and highest >= 2 * usual > 0:
        highest = usual
    lowest = min(ratings.quantile(0.01, "lower") or 0, 0)
    is_own_top = highest in (2, 3, 6, 7) or highest > 100
    top = highest if is_own_top else next(top for top in (1, 5, 10, 20, 100) if highest <= top)
    threshold = round(lowest + LIKE_SHARE * (top - lowest), 6)
    table.note(
        f"Ratings run up to {top:g}, so {threshold:g} or more is a like; "
        "--like-threshold changes that."
    )
    if (is_above := ratings > top).any():
        example = table.example(table["rating"], is_above)
        table.note(f"{is_above.sum():,} ratings are above that scale, such as {example}.")
    return threshold


def unrated_meanings(
    table: Table, ratings: pl.Series, options: ReadOptions, *, is_trusted: bool
) -> tuple[pl.Series, pl.Expr | None]:
    """The ratings without the codes that `--unrated` names, and what those rows mean instead.

    A value that looks like such a code, and that no flag explains, stops the reading.
    """
    meanings = None
    if options.unrated:
        codes = {float(code): each for code, each in options.unrated.items() if code != BLANK}
        coded = ratings.replace_strict(codes, default=None, return_dtype=pl.String)
        blank = pl.lit(options.unrated.get(BLANK), pl.String)
        meanings = pl.when(ratings.is_null()).then(blank).otherwise(coded)
        ratings = pl.select(pl.when(coded.is_null()).then(ratings)).to_series()
    if not is_trusted and (code := _code_for_unrated(ratings)) is not None:
        order = ("view", "ignore", "tried") if code <= 0 else ("ignore", "view", "like")
        raise table.refusal(
            f"{table.name('rating')!r} is {code:g} on {(ratings == code).sum():,} of "
            f"{ratings.count():,} rows, which stands apart from the other ratings and may mean "
            '"not rated". Say whether those rows are views, nothing, or real ratings.',
            *(["--unrated", f"{code:g}={meaning}"] for meaning in order),
        )
    return ratings, meanings


def _code_for_unrated(ratings: pl.Series) -> float | None:
    """A value at either end that lies far from the scale, or a 0 that is far too common for it."""
    counts = ratings.drop_nulls().alias("value").value_counts().sort("value")
    if len(counts) < 4:
        return None
    values, n_rows = counts["value"].to_list(), counts["count"].to_list()
    least = max(2, 0.01 * ratings.count())
    if n_rows[-1] >= least and values[-1] - values[-2] > 2 * (values[-2] - values[0]):
        return float(values[-1])
    if n_rows[0] >= least and values[1] - values[0] > 2 * (values[-1] - values[1]):
        return float(values[0])
    is_below_scale = values[0] < 0 <= values[1] and values[-1] > 2 * -values[0]
    # A real lowest rating is about as common as the ones next to it.
    is_heap = values[0] == 0 and values[-1] > 3 and n_rows[0] > 2 * max(n_rows[1:3]) + 2
    return float(values[0]) if n_rows[0] >= least and (is_below_scale or is_heap) else None
