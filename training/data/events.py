"""Reads an interactions file as events: who met what, when, and what that says."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from whyrec.feedback import EVENT_MEANINGS
from whyrec.training.data.columns import INTERACTIONS, folded
from whyrec.training.data.formats import USER_LISTS, read_table
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.table import Table
from whyrec.training.data.times import read_times
from whyrec.training.data.values import read_ids, read_numbers, read_truths, warn_of_lookalikes

LIKE_SHARE = 0.7
_SPELLINGS = {
    "like": "liked likes favorite favourite fav thumbsup upvote love",
    "tried": "",
    "dislike": "disliked thumbsdown downvote notinterested",
    "purchase": "purchased buy bought order ordered transaction sale",
    "cart": "addtocart addedtocart addcart addtobasket basket wishlist addtowishlist",
    "click": "clicked",
    "view": "viewed pv pageview viewitem productview detail watch watched play played read",
    "skip": "skipped removefromcart",
    "return": "returned refund refunded",
}
_EVENT_NAMES = {name: ours for ours, names in _SPELLINGS.items() for name in (ours, *names.split())}
_VERDICTS: tuple[Role, ...] = ("rating", "label")
_MEANING = pl.Enum([*EVENT_MEANINGS, "return", "ignore"])


@dataclass(frozen=True)
class Events:
    table: Table
    frame: pl.DataFrame
    """As `number_events` takes it, one row for each row of `table.frame`."""
    options: ReadOptions
    """With the like threshold and date order that this file showed, for the files that follow."""


def read_events(path: Path, options: ReadOptions, train: Events | None = None) -> Events:
    has_user_lists = None if train is None else train.table.names == USER_LISTS
    options = options if train is None else train.options
    table = read_table(path, INTERACTIONS, options, has_user_lists=has_user_lists)
    if not table.has_header and "rating" in table and "rating" not in options.columns:
        _name_third_column(table, options)
    _name_worded_verdicts(table)
    read_ids(table, "user", "user")
    read_ids(table, "item", "item")
    if train is None:
        table.require_rows()
    threshold = _read_meanings(table, options)
    _read_quantities(table, options)
    times, order = read_times(table, options) if "time" in table else (None, options.date_order)
    if train is None:
        table.require_rows()
    for role in INTERACTIONS.needed:
        warn_of_lookalikes(table, role)
    frame = pl.DataFrame({"user": table["user"], "item": table["item"]}).with_columns(
        type=table.frame["meaning"].cast(pl.String), time=pl.lit(times, pl.Float64)
    )
    if "quantity" in table:
        frame = frame.with_columns(quantity=table.frame["quantity"].abs())
    settled = options.model_copy(update={"like_threshold": threshold, "date_order": order})
    return Events(table, frame, settled)


def _name_third_column(table: Table, options: ReadOptions) -> None:
    """With no header, the third column may hold times or event names in place of ratings."""
    numbers = read_numbers(table, table.roles["rating"], options)
    is_text = numbers.count() < table["rating"].count() / 2
    is_time = (table["rating"].str.contains(r"\d") if is_text else numbers > 1e7).all()
    if is_time or is_text:
        column = table.release("rating")
        if is_time and "time" in table:
            table.assign("rating", table.roles["time"])
        table.assign("time" if is_time else "event", column)


def _name_worded_verdicts(table: Table) -> None:
    """A rating or label column that says `like` and `dislike` holds event names."""
    for role in _VERDICTS:
        if role in table and "event" not in table:
            words = table[role].head(1000).drop_nulls().unique()
            if len(words) and all(folded(word) in _EVENT_NAMES for word in words):
                table.assign("event", table.release(role))


def _meaning(name: str) -> pl.Expr:
    return pl.lit(name, _MEANING)


def _read_meanings(table: Table, options: ReadOptions) -> float | None:
    """Add the column `meaning`, from the most explicit thing that each row says."""
    threshold = options.like_threshold
    verdicts = []
    if "label" in table and not ("rating" in options.columns and "label" not in options.columns):
        verdicts.append(_labels(table))
    if "rating" in table:
        ratings = read_numbers(table, table.roles["rating"], options)
        if threshold is None and ratings.count():
            threshold = _like_threshold(table, ratings)
        verdicts.append(ratings >= (threshold or 0))
    meanings: list[pl.Expr] = [
        pl.when(liked).then(_meaning("like")).when(~liked).then(_meaning("tried"))
        for liked in verdicts
    ]
    if "event" in table:
        meanings.append(pl.lit(_event_meanings(table, options)))
    elif "quantity" in table or not verdicts:
        meanings.append(_meaning("purchase" if "quantity" in table else "interaction"))
    table.add(meaning=pl.coalesce(meanings))
    sources = [role for role in ("rating", "label", "event") if role in table.roles]
    if table.frame["meaning"].null_count():
        cells = pl.coalesce(str(column) for role, column in table.roles.items() if role in sources)
        table.skip(pl.col("meaning").is_null() & cells.is_null(), f"no {' or '.join(sources)}")
        unread = table.frame.select(cells.filter(pl.col("meaning").is_null())).to_series()
        reason = f"the {sources[0]} cannot be read, as in {unread.first()!r:.40}"
        table.skip(pl.col("meaning").is_null(), reason)
    table.skip(pl.col("meaning") == "ignore", "an event that --event says to ignore")
    return threshold


def _labels(table: Table) -> pl.Series:
    texts = table["label"]
    numbers = texts.cast(pl.Float64, strict=False).fill_nan(None)
    if (is_other := ~numbers.is_in([-1.0, 0.0, 1.0])).any():
        raise table.error(
            f"{table.name('label')} holds {table.example(texts, is_other)}, and a label is 0 or 1. "
            f"If these are ratings, say so with --column rating={table.name('label')}."
        )
    liked = numbers > 0
    return liked.fill_null(read_truths(texts)) if liked.null_count() else liked


def _like_threshold(table: Table, ratings: pl.Series) -> float:
    # A few mistyped ratings, far above the rest, must not stretch the scale.
    highest, usual = ratings.quantile(1) or 0, ratings.quantile(0.99, "lower") or 0
    if ratings.count() >= 20 and highest >= 2 * usual > 0:
        highest = usual
    bottom = min(ratings.quantile(0.01, "lower") or 0, 0)
    is_own_top = highest in (2, 3, 6, 7) or highest > 100
    top = highest if is_own_top else next(top for top in (1, 5, 10, 20, 100) if highest <= top)
    threshold = round(bottom + LIKE_SHARE * (top - bottom), 6)
    table.note(
        f"Ratings run up to {top:g}, so {threshold:g} or more is a like; "
        "--like-threshold changes that."
    )
    if (is_above := ratings > top).any():
        example = table.example(table["rating"], is_above)
        table.note(f"{is_above.sum():,} ratings are above that scale, such as {example}.")
    return threshold


def _event_meanings(table: Table, options: ReadOptions) -> pl.Series:
    known = _EVENT_NAMES | {folded(name): ours for name, ours in options.event_names.items()}
    counts = table["event"].drop_nulls().alias("name").value_counts()
    counts = counts.sort(["count", "name"], descending=[True, False])
    meanings = {name: known.get(folded(name)) for name in counts["name"]}
    if unknown := [(name, count) for name, count in counts.rows() if meanings[name] is None]:
        listed = ", ".join(f"{name[:40]!r} ({count:,})" for name, count in unknown[:10])
        more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
        table.summary.warnings.append(
            f"Unknown event names count as likes: {listed}{more}. Map each with a flag such as "
            f"--event {unknown[0][0][:40] + '=view'!r}; the meanings are "
            f"{', '.join(_MEANING.categories)}."
        )
    table.summary.event_names = {name: meaning for name, meaning in meanings.items() if meaning}
    meanings = {name: meaning or "like" for name, meaning in meanings.items()}
    return (
        table["event"].replace_strict(meanings, default=None, return_dtype=pl.String).cast(_MEANING)
    )


def _read_quantities(table: Table, options: ReadOptions) -> None:
    """Add the column `quantity`. A negative one makes its row a return."""
    meaning, quantity = pl.col("meaning"), pl.col("quantity")
    if "quantity" in table:
        table.add(quantity=read_numbers(table, table.roles["quantity"], options))
        if "event" not in table:
            table.skip((meaning == "purchase") & quantity.is_null(), "no quantity that can be read")
        table.skip((meaning == "purchase") & (quantity == 0), "a quantity of zero")
        table.add(meaning=pl.when(quantity < 0).then(_meaning("return")).otherwise(meaning))
