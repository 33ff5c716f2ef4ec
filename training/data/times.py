"""Reads a time column as Unix seconds. A time with no zone is taken as UTC."""

import polars as pl

from whyrec.training.data.names import folded
from whyrec.training.data.options import DateOrder, ReadOptions
from whyrec.training.data.table import Table
from whyrec.training.data.values import read_numbers

_CLOCKS = (
    *(" %H:%M:%S", "T%H:%M:%S%.f", " %H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z"),
    *("", " %H:%M", "T%H:%M", "T%H:%M%#z", " %H:%M:%S%.f UTC", " %H:%M:%S%.f %z", " %H:%M:%S GMT"),
    *(" %I:%M %p", " %I:%M:%S %p", ", %H:%M", ", %H:%M:%S", ", %I:%M %p", ", %I:%M:%S %p"),
)
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%d-%B-%y"),
    *("%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"),
)
_OTHER_FORMATS = ("%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y")
_DAY_AND_MONTH = r"^(\d{1,2})[/.-](\d{1,2})[/.-]\d{2}"
_YEAR_1900_SECONDS = -2_208_988_800
_SPREADSHEET_DAYS_TO_1970 = 25_569
_MAX_FORMATS = 8


def read_times(table: Table, options: ReadOptions) -> tuple[pl.Series, DateOrder | None]:
    """Seconds, null where unknown, and the order of day and month where the column shows one."""
    texts, order = _with_clock(table), options.date_order
    if texts.drop_nulls().head(100).str.contains(r"^[-+]?[\d ]+([.,]\d+)?([eE]\+?\d+)?$").any():
        seconds = seconds_of(read_numbers(table, table.roles["time"], options))
    else:
        seconds = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
    if (is_unread := seconds.is_null() & texts.is_not_null()).any():
        order = order or _date_order(table, texts)
        seconds = seconds.scatter(is_unread.arg_true(), _from_dates(texts.filter(is_unread), order))
    if (is_unread := seconds.is_null() & texts.is_not_null()).any():
        name, example = table.name("time"), table.example(texts, is_unread)
        if is_unread.sum() > texts.count() / 2:
            raise table.refusal(
                f"{name} holds {example}, which is not a time that whyrec reads. Write seconds or "
                "dates such as 2024-01-31, in the order of day and month that any flag gives.",
                *([] if options.wanted("time") else [table.ignore_flag(table.roles["time"])]),
            )
        table.note(f"{is_unread.sum():,} rows have a time that cannot be read, such as {example}.")
    if seconds.null_count():
        table.note(f"{seconds.null_count():,} rows have no time, and count as the earliest.")
    return seconds, order


def _with_clock(table: Table) -> pl.Series:
    """The time column, joined with the time of day where that has a column of its own."""
    dates = table["time"]
    for column, name in enumerate(table.names):
        if folded(name) == "time" and column != table.roles["time"]:
            clocks = table.frame[str(column)]
            if clocks.str.contains(r"^\d{1,2}:\d\d").all() and not dates.str.contains(":").any():
                return (dates + " " + clocks).fill_null(dates)
    return dates


def seconds_of(numbers: pl.Series) -> pl.Series:
    """Unix seconds from spreadsheet serial days, days such as 20240131, or any Unix unit."""
    if numbers.is_between(20_000, 80_000).all():
        return ((numbers - _SPREADSHEET_DAYS_TO_1970) * 86_400).round(3)
    for low, high, format_ in ((19e6, 21e6, "%Y%m%d"), (19e12, 21e12, "%Y%m%d%H%M%S")):
        if numbers.is_between(low, high).all():
            dates = _parse(numbers.cast(pl.Int64).cast(pl.String), format_)
            if dates.null_count() == numbers.null_count():
                return dates
    # Seconds until the year 5138; beyond that milli-, micro- or nanoseconds.
    scale = 1000.0 ** sum((numbers >= limit).cast(pl.Float64) for limit in (1e11, 1e14, 1e17))
    return numbers / scale


def _date_order(table: Table, texts: pl.Series) -> DateOrder | None:
    if not texts.str.contains(_DAY_AND_MONTH).any():
        return None
    first, second = (
        texts.str.extract(_DAY_AND_MONTH, n).cast(pl.Int8, strict=False) for n in (1, 2)
    )
    is_dmy, is_mdy = first > 12, second > 12
    if is_dmy.any() and is_mdy.any():
        raise table.refusal(
            f"{table.name('time')} holds both {table.example(texts, is_dmy)} and "
            f"{table.example(texts, is_mdy)}. Write every date in one order, or go without the "
            "dates that are in the rarer one.",
            ["--date-order", "dmy" if is_dmy.sum() >= is_mdy.sum() else "mdy"],
        )
    if is_mdy.any():
        return "mdy"
    if is_dmy.any() or (first == second).all() or texts.str.contains(r"^\d+\.\d+\.").all():
        return "dmy"
    raise table.refusal(
        f"{table.name('time')} holds {table.example(texts, first != second)}, and no row shows "
        "whether the day or the month comes first.",
        ["--date-order", "dmy"],
        ["--date-order", "mdy"],
    )


def _from_dates(texts: pl.Series, order: DateOrder | None) -> pl.Series:
    start = ("%m", "%d") if order == "mdy" else ("%d", "%m")
    local = [mark.join((*start, year)) for mark in "/.-" for year in ("%Y", "%y")]
    formats = [date + clock for date in (*_DATES, *local) for clock in _CLOCKS]
    formats += _OTHER_FORMATS
    seconds = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
    for _ in range(_MAX_FORMATS):
        unread = seconds.is_null().arg_true()
        sample = texts.gather(unread.gather_every(len(unread) // 50 + 1))
        best = (
            next((each for each in formats if _parse(sample, each).count()), None)
            if len(unread)
            else None
        )
        if best is None:
            break
        seconds = seconds.scatter(unread, _parse(texts.gather(unread), best))
    return seconds


def _parse(texts: pl.Series, format_: str) -> pl.Series:
    moments = texts.str.to_datetime(format_, time_unit="us", strict=False, cache=False)
    seconds = moments.dt.epoch("us") / 1e6
    # %Y also takes the `01` of 01/02/24 for a year.
    return pl.select(pl.when(seconds >= _YEAR_1900_SECONDS).then(seconds)).to_series()
