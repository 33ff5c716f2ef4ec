"""Decides what each row says: from its label, rating, event name, order status and amounts."""

from collections.abc import Callable

import polars as pl

from whyrec.feedback import EVENT_MEANINGS, TYPE_NAMES
from whyrec.training.data import names
from whyrec.training.data.columns import NULLS_AMONG_NUMBERS
from whyrec.training.data.options import MEANINGS, ReadOptions, Role
from whyrec.training.data.ratings import like_threshold, unrated_meanings
from whyrec.training.data.rules import Evidence
from whyrec.training.data.table import Table
from whyrec.training.data.values import blanked, read_numbers, read_truths

LEAST_STRENGTH = 0.4
"""What the smallest count keeps of its event's strength. The largest keeps all of it."""
_MEANING = pl.Enum([*MEANINGS, "rate"])
_MARKS: dict[Role, str] = {"disliked": "dislike", "skipped": "skip"}
_TYPE = pl.col("type")
_IS_PURCHASE = _TYPE.is_in(["purchase", "interaction"])


def read_meanings(
    table: Table, implied: str | None, options: ReadOptions, *, is_held_out: bool
) -> tuple[float | None, int]:
    """Add the column `type` to the table, and `strength`, `value` and `quantity` if it has them.

    `implied` is the event that the table's name stands for. Returns the like threshold, and how
    many rows were skipped because what they say cannot be read.
    """
    events = _event_types(table, options) if "event" in table else _usual_type(table, implied)
    ratings = _ratings(table, events, options)
    threshold = options.like_threshold
    verdicts = []
    if "label" in table and not (options.wanted("rating") and not options.wanted("label")):
        verdicts.append(_liked(_labels(table)))
    if ratings is not None:
        ratings, unrated = unrated_meanings(table, ratings, options, is_trusted=is_held_out)
        if threshold is None and ratings.count():
            threshold = like_threshold(table, ratings)
        verdicts.append(_liked(ratings >= (threshold or 0)))
        if unrated is not None:
            is_unclear = events.is_null() | (events == "rate")
            events = pl.when(is_unclear).then(unrated.cast(_MEANING)).otherwise(events)
    if not verdicts and "event" not in table:
        events = events.replace("rate", None).fill_null(_meaning("interaction"))
    marks = {
        role: pl.when(_marked(table, table.roles[role])).then(_meaning(meaning))
        for role, meaning in _MARKS.items()
        if role in table
    }
    table.add(type=pl.coalesce(marks.get("disliked"), *verdicts, marks.get("skipped"), events))
    n_unclear = _skip_unclear(table)
    n_unclear += _read_amounts(table, options)
    _apply_statuses(table, options)
    table.skip(_TYPE == "ignore", "an event that says nothing of taste, or that a flag ignores")
    table.add(type=_TYPE.cast(pl.Enum(TYPE_NAMES)))
    return threshold, n_unclear


def _meaning(name: str | None) -> pl.Expr:
    return pl.lit(name, _MEANING)


def _liked(flags: pl.Series) -> pl.Expr:
    return pl.when(flags).then(_meaning("like")).when(~flags).then(_meaning("tried"))


def _marked(table: Table, column: int) -> pl.Series:
    """Whether each row has a yes or a date in the column. MySQL writes no date as `0000-00-00`."""
    marks = blanked(table.frame[str(column)])
    is_filled = ~marks.is_in(NULLS_AMONG_NUMBERS) & ~marks.str.starts_with("0000")
    return read_truths(marks).fill_null(is_filled).fill_null(False)


def _usual_type(table: Table, implied: str | None) -> pl.Expr:
    """What a row is that has no event name and no verdict. Null if that makes it unusable."""
    if "count" in table and implied is None:
        verbs = map(names.event_meaning, names.words(table.name("count").replace("time", " time")))
        implied = next((verb for verb in verbs if verb in EVENT_MEANINGS), "interaction")
    if implied is None and ("quantity" in table or "basket" in table):
        implied = "purchase"
    return _meaning(None if implied == "ignore" else implied)


def _mapped(
    table: Table, role: Role, known: Callable[[str], str | None], options: ReadOptions
) -> dict[str, str]:
    """The meaning of each name in the role's column. Unknown ones stop the reading."""
    own = {names.value_key(name): meaning for name, meaning in options.event_names.items()}
    counts = blanked(table[role]).drop_nulls().alias("name").value_counts()
    counts = counts.sort(["count", "name"], descending=[True, False])
    meanings, unknown = {}, []
    for name, count in counts.rows():
        if meaning := own.get(names.value_key(name)) or known(name) or options.other_events:
            meanings[name] = meaning
        else:
            unknown.append((name, count))
    if not unknown:
        return meanings
    listed = ", ".join(f"{name[:40]!r} ({count:,})" for name, count in unknown[:10])
    more = f" and {len(unknown) - 10:,} more" if len(unknown) > 10 else ""
    usual = "view" if role == "event" else "purchase"
    choices = [["--other-events", "ignore"]] if meanings else []
    if len(unknown) <= 10 and all(name.isprintable() for name, _ in unknown):
        choices.append([part for name, _ in unknown for part in ("--event", f"{name}={usual}")])
    else:
        choices.append(["--other-events", usual])
    if role == "status":  # Most statuses are steps on the way to a delivery.
        choices.reverse()
    if not meanings and not options.wanted(role):
        choices.append(table.ignore_flag(table.roles[role]))
    raise table.refusal(
        f"{table.name(role)!r} holds names that whyrec does not know: {listed}{more}. Each can "
        f"mean any of {', '.join(MEANINGS)}.",
        *choices,
    )


def _event_types(table: Table, options: ReadOptions) -> pl.Expr:
    def known(name: str) -> str | None:
        meaning = names.event_meaning(name)
        has_verdict = any(role in table.roles for role in ("rating", "label", "value"))
        return meaning if meaning != "rate" or has_verdict else None

    meanings = _mapped(table, "event", known, options)
    table.summary.event_names = {name: each for name, each in meanings.items() if each != "rate"}
    types = table["event"].replace_strict(meanings, default=None, return_dtype=pl.String)
    return pl.lit(types.cast(_MEANING))


def _ratings(table: Table, events: pl.Expr, options: ReadOptions) -> pl.Series | None:
    """The rating column or, as Personalize has it, the value of each event that is a rating."""
    if "rating" in table:
        return read_numbers(table, table.roles["rating"], options)
    if "value" not in table or not table.frame.select((events == "rate").any()).item():
        return None
    table.assign("rating", table.roles["value"])
    values = read_numbers(table, table.roles["value"], options)
    return table.frame.select(pl.when(events == "rate").then(values)).to_series()


def _labels(table: Table) -> pl.Series:
    texts = table["label"]
    numbers = texts.cast(pl.Float64, strict=False).fill_nan(None)
    if (is_other := ~numbers.is_in([-1.0, 0.0, 1.0])).any():
        column = table.roles["label"]
        raise table.refusal(
            f"{table.name('label')} holds {table.example(texts, is_other)}, and a label is 0 or 1.",
            table.column_flag("rating", column),
            table.column_flag("count", column),
        )
    liked = numbers > 0
    return liked.fill_null(read_truths(texts)) if liked.null_count() else liked


def _skip_unclear(table: Table) -> int:
    is_unclear = _TYPE.is_null() | (_TYPE == "rate")
    if not table.frame.select(is_unclear.any()).item():
        return 0
    roles: tuple[Role, ...] = ("rating", "label", "event")
    sources = [role for role in roles if role in table]
    cells = pl.coalesce(str(table.roles[role]) for role in sources)
    n_rows = table.skip(is_unclear & cells.is_null(), f"no {' or '.join(sources)}")
    unread = table.frame.select(cells.filter(is_unclear)).to_series()
    reason = f"the {sources[0]} cannot be read, as in {unread.first()!r:.40}"
    return n_rows + table.skip(is_unclear, reason)


def _read_amounts(table: Table, options: ReadOptions) -> int:
    """Read quantities, money and counts. Returns how many rows had no quantity that can be read."""
    roles: tuple[Role, ...] = ("quantity", "count", "value", "price")
    given = {role for role in roles if role in table}
    if "value" in given:
        given.discard("price")
    table.add(**{role: read_numbers(table, table.roles[role], options) for role in given})
    quantity, value, n_unclear = pl.col("quantity"), pl.col("value"), 0
    if "value" in given and table.roles["value"] == table.roles.get("rating"):
        table.add(value=pl.when(~_TYPE.is_in(["like", "tried"])).then(value))
    if "price" in given:
        units = quantity if "quantity" in given else 1
        table.add(value=pl.when(_IS_PURCHASE | (_TYPE == "return")).then(pl.col("price") * units))

    amount = "count" if "count" in given else None
    if given == {"value"} and not (evidence := Evidence.of(table)).follows(
        evidence.chosen["value"], "item"
    ):
        amount = "value"
    if signed := "quantity" if "quantity" in given else amount:
        if "event" not in table and signed == "quantity":
            n_unclear = table.skip(
                _IS_PURCHASE & quantity.is_null(), "no quantity that can be read"
            )
        if signed != "value":
            is_only_sign = _IS_PURCHASE if "event" in table else ~_TYPE.is_in(["like", "tried"])
            table.skip(is_only_sign & (pl.col(signed) == 0), f"a {signed} of zero")
        # A cart line that shrank is no return, but a rated order line that is negative is one.
        may_return = _IS_PURCHASE | _TYPE.is_in(["like", "tried"])
        is_return = may_return & (pl.col(signed) < 0)
        table.add(type=pl.when(is_return).then(_meaning("return")).otherwise(_TYPE))
    if "quantity" in given:
        table.add(quantity=pl.when(quantity != 0).then(quantity.abs()))
    if amount:
        _add_strengths(table, amount)
    if "value" in table.frame:
        table.add(value=value.abs())
    return n_unclear


def _add_strengths(table: Table, amount: str) -> None:
    """Weigh each event by its amount's rank among its type, which no outlier or unit can sway."""
    amounts = pl.when(~_TYPE.is_in(["like", "tried", "dislike", "skip"])).then(pl.col(amount))
    share = (amounts.rank("max") / amounts.count()).over("type")
    own = {name: meaning.strength for name, meaning in EVENT_MEANINGS.items()}
    full = _TYPE.replace_strict(own, default=None, return_dtype=pl.Float32)
    table.add(strength=(full * (LEAST_STRENGTH + (1 - LEAST_STRENGTH) * share)).cast(pl.Float32))
    name = table.name("count" if amount == "count" else "value")
    table.note(f"A higher {name} makes a row count more, up to {1 / LEAST_STRENGTH:g} times.")


def _apply_statuses(table: Table, options: ReadOptions) -> None:
    """Leave out orders that were cancelled or refunded, and give mapped statuses their meaning."""
    voids = []
    for column in table.columns("status"):
        cells = table.frame[str(column)]
        if column == table.roles["status"]:
            meanings = _mapped(table, "status", names.status_meaning, options)
        else:
            meanings = {
                name: "void"
                for name in cells.drop_nulls().unique()
                if names.status_meaning(name) == "void"
            }
        voids.append(
            pl.col(str(column)).is_in([name for name, each in meanings.items() if each == "void"])
        )
        if own := {name: each for name, each in meanings.items() if each in MEANINGS}:
            types = (
                pl.col(str(column))
                .replace_strict(own, default=None, return_dtype=pl.String)
                .cast(_MEANING)
            )
            is_settled = _TYPE.is_in(["like", "tried", "return"]) & (types != "ignore")
            table.add(type=pl.when(is_settled).then(_TYPE).otherwise(pl.coalesce(types, _TYPE)))
    voids += [pl.lit(_marked(table, column)) for column in table.columns("cancelled")]
    if not voids:
        return
    # A refund that has a row of its own is a return, and is set against its purchase later.
    table.add(is_void=pl.any_horizontal(voids).fill_null(False) & _IS_PURCHASE)
    is_void = pl.col("is_void")
    if "basket" in table:  # A log of statuses lists one line as paid, and later as refunded.
        basket = pl.col(str(table.roles["basket"]))
        has_void = is_void.any().over(basket, str(table.roles["item"]))
        is_void |= has_void & basket.is_not_null() & _IS_PURCHASE
    table.skip(is_void, "the order was cancelled, refunded or never paid")
