"""Turns item columns into facts: lists are split, and numbers become ranges."""

import re

import numpy as np
import polars as pl

from whyrec.training.data.columns import mostly
from whyrec.training.data.names import words
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.table import Table
from whyrec.training.data.times import seconds_of
from whyrec.training.data.values import NO_VALUES, read_numbers, read_truths

FACT_SCHEMA = pl.Schema(
    {"head": pl.String, "relation": pl.String, "tail": pl.String, "number": pl.Float64}
)
"""The head is an item. A fact has a `tail` or, until it is put in a range, a `number`."""
N_RANGES = 8
MAX_VALUE_LENGTH = 60
_CODE_NAME = re.compile(
    r"(^|_)(id|ids|code|no|number|index|isbn\d*|ean|upc|sku|zip|unnamed)(_\d+)?$|"
    r"(category|brand|author|artist|parent|group|type|store|shop|seller)id$"
)
_MEASURE_NAME = re.compile("price|cost|year|weight|length|duration|runtime|minutes|pages|size")
_DATE_NAME = re.compile("(^|_)(date|released|published|created|added|launched)(_|$)|_(at|on)$")
_LIST_NAME = re.compile(r"(s|cast|genre|tag|starring)$")
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w+[-/. ]\d{4}|\p{L}+ \d\d?, \d{4})([T ]\d|$)"


def relation_name(header: str) -> str:
    """`Unit Price`, `unitPrice` and `properties.unit_price` are all `unit_price`."""
    return "_".join(
        words(re.sub(r"^((properties|attributes|fields|items|products)\.)+", "", header))
    )


def plain_text(texts: pl.Expr) -> pl.Expr:
    """One spelling for text that looks the same: composed accents and ordinary, single spaces."""
    return texts.str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()


def facts_of_columns(
    table: Table, items: pl.Series, columns: list[int], options: ReadOptions
) -> pl.DataFrame:
    """The facts in these columns, with FACT_SCHEMA. `items` has the item of each row."""
    parts, left_out = [pl.DataFrame(schema=FACT_SCHEMA)], []
    for column in columns:
        header = table.names[column]
        if not table.frame[str(column)].count():
            continue
        facts = _facts_of_column(table, items, column, options)
        # Filters and rules can use a relation that would be of no use to a model.
        name, rules = relation_name(header), options.rules
        is_for_rules = (
            len(facts) and name and (rules.is_private(name) or rules.is_availability(name))
        )
        if not is_for_rules and (reason := _reason_to_leave_out(facts, items.n_unique())):
            left_out.append(f"{header or f'column {column + 1}'} ({reason})")
        else:
            parts.append(facts)
            table.summary.fact_columns.append(header)
    if left_out:
        table.note(f"Not used as facts: {', '.join(left_out)}.")
    return pl.concat(parts)


def _facts_of_column(
    table: Table, items: pl.Series, column: int, options: ReadOptions
) -> pl.DataFrame:
    header = table.names[column]
    relation = relation_name(header)
    cells = pl.DataFrame({"head": items, "tail": table.frame[str(column)]}).with_columns(
        plain_text(pl.col("tail")), number=pl.lit(None, pl.Float64)
    )
    has_value = ~cells["tail"].str.to_lowercase().is_in(NO_VALUES).fill_null(True)
    cells = cells.filter(has_value)
    texts, tail = cells["tail"], pl.col("tail")
    truths = read_truths(texts)
    if not _CODE_NAME.search(relation) and not truths.null_count():
        answer = pl.when(truths).then(pl.lit("yes")).otherwise(pl.lit("no"))
        cells = cells.with_columns(tail=f"{relation} " + answer)
    elif (years := _years(texts, relation)) is not None:
        relation = re.sub(r"(_?date|_at|_on)?$", "_year", relation, count=1).strip("_")
        cells = _numeric(cells, years)
    elif (numbers := _measures(table, column, relation, texts, has_value, options)) is not None:
        if (is_unread := has_value.clone().scatter(has_value.arg_true(), numbers.is_null())).any():
            example = table.example(table.frame[str(column)], is_unread)
            table.note(f"{header} has {is_unread.sum():,} cells that are no number, as {example}.")
        cells = _numeric(cells, numbers)
    else:
        cells = cells.with_columns(tail=_split(texts, header, relation))
        cells = cells.explode("tail", empty_as_null=True).with_columns(tail.str.strip_chars())
        cells = cells.filter(~tail.str.to_lowercase().is_in(NO_VALUES))
        # Brand 5 and category 5 are different things.
        code = tail.str.extract(r"^(\d+)(\.0+)?$")
        cells = cells.with_columns(tail=pl.coalesce(f"{relation} " + code, tail))
    return cells.with_columns(relation=pl.lit(relation)).select(FACT_SCHEMA.names()).unique()


def _years(texts: pl.Series, relation: str) -> pl.Series | None:
    """The year of each date. Under a name such as `release_date`, a long number is a date too."""
    if mostly(texts.str.contains(_DATE)):
        return texts.str.extract(r"(\d{4})").cast(pl.Float64, strict=False)
    if not _DATE_NAME.search(relation) or not mostly(texts.str.contains(r"^\d{5,}([.,]\d+)?$")):
        return None
    numbers = texts.str.replace(",", ".").cast(pl.Float64, strict=False)
    moments = pl.from_epoch(seconds_of(numbers).cast(pl.Int64, strict=False))
    return moments.dt.year().cast(pl.Float64)


def _numeric(cells: pl.DataFrame, numbers: pl.Series) -> pl.DataFrame:
    return cells.with_columns(tail=pl.lit(None, pl.String), number=numbers).drop_nulls("number")


def _measures(
    table: Table,
    column: int,
    relation: str,
    texts: pl.Series,
    has_value: pl.Series,
    options: ReadOptions,
) -> pl.Series | None:
    """The column's numbers, unless it holds text or codes."""
    is_code = _CODE_NAME.search(relation) or texts.str.contains(r"^0\d+$").any()
    if is_code or table.names[column].endswith("_seq") or not mostly(texts.str.contains(r"\d")):
        return None
    numbers = read_numbers(table, column, options).filter(has_value)
    return numbers if mostly(numbers.is_not_null()) else None


def _split(texts: pl.Series, header: str, relation: str) -> pl.Series:
    if mostly(texts.str.contains(r"^\[.*\]$")):
        quoted = r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
        named = rf"""["']name["']: ?{quoted}"""
        pattern = named if texts.str.contains(named).any() else rf"{quoted}|[^\[\], ][^\[\],]*"
        part = pl.element().str.replace(r"""^["']name["']: ?""", "")
        part = part.str.replace(r"""^["'](.*)["']$""", "$1").str.replace_all(r"""\\(["'])""", "$1")
        return texts.str.extract_all(pattern).list.eval(part)
    if header.endswith(":token_seq"):
        return texts.str.split(", " if texts.str.contains(", ").any() else " ")
    for separator in ("|", " > ", ";", ","):
        if not texts.str.contains(separator, literal=True).any():
            continue
        lists = texts.str.split(separator)
        parts = lists.explode(empty_as_null=True).str.strip_chars()
        # `Comedy, Drama` is a list, since its parts recur in others; `Tolkien, J. R. R.` is not.
        is_list = parts.n_unique() <= texts.n_unique() or _LIST_NAME.search(relation)
        if separator != "," or is_list:
            return lists
    return texts.str.split("|")


def _reason_to_leave_out(facts: pl.DataFrame, n_items: int) -> str | None:
    if facts.is_empty():
        return "no values"
    relation, numbers = facts["relation"][0], facts["number"].drop_nulls()
    if not relation:
        return "it has no name"
    sharing = facts.group_by(pl.col("tail").str.to_lowercase(), "number").len()["len"]
    if (sharing == n_items).all():
        return "the same for all items"
    if len(numbers):
        is_serial = (sharing == 1).all() and (numbers == numbers.round()).all()
        return "unique to each item" if is_serial and not _MEASURE_NAME.search(relation) else None
    if sharing.filter(sharing > 1).sum() < 0.05 * len(facts):
        return "unique to each item"
    is_prose = (facts["tail"].str.len_chars() > MAX_VALUE_LENGTH) | facts["tail"].str.contains(
        "://"
    )
    if is_prose.sum() > len(facts) / 2 or re.search(
        "description|summary|overview|synopsis", relation
    ):
        return "free text or links"
    return None


def with_ranges(facts: pl.DataFrame) -> pl.DataFrame:
    """Give each number its range as a tail, such as `year 1990..1999`."""
    parts = [facts.filter(pl.col("number").is_null())]
    for (relation,), own in facts.drop_nulls("number").group_by("relation"):
        values, places = np.unique(own["number"].to_numpy(), return_inverse=True)
        is_years = bool(np.all((values % 1 == 0) & (values >= 1500) & (values <= 2200)))
        if is_years and np.ptp(values) >= 20 and not re.search("price|cost", relation):
            lows, highs = values // 10 * 10, values // 10 * 10 + 9
        elif len(values) <= N_RANGES:
            lows = highs = values
        else:
            cuts = np.quantile(values[places], np.arange(N_RANGES) / N_RANGES, method="lower")
            starts = np.searchsorted(values, np.unique(cuts))
            ranges = np.searchsorted(starts, np.arange(len(values)), side="right") - 1
            lows, highs = values[starts][ranges], values[np.append(starts[1:], 0) - 1][ranges]
        ends = list(zip(lows.tolist(), highs.tolist(), strict=True))
        names = {
            pair: f"{relation} " + "..".join(map(_spelled, sorted({*pair}))) for pair in {*ends}
        }
        parts.append(
            own.with_columns(tail=pl.Series([names[pair] for pair in ends]).gather(places))
        )
    return pl.concat(parts)


def _spelled(number: float) -> str:
    return np.format_float_positional(number, trim="-")
