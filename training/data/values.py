"""Reads ids, numbers and yes-or-no values from text cells."""

import polars as pl

from whyrec.training.data.columns import NULLS, NULLS_AMONG_NUMBERS, TRUTHS
from whyrec.training.data.limits import MAX_ID_LENGTH
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.table import Table

NO_VALUES = [
    *(text.lower() for text in NULLS + NULLS_AMONG_NUMBERS if text != "NA"),
    *("unknown", "(no genres listed)", "[]", ""),
]
_UNIT = r"\s*(?:\p{L}+\.?|/\s*\d+|%)$"


def _without_nulls(distinct: pl.Series) -> tuple[pl.Series, list[str]]:
    """A column's different ids, and the texts in it that stand for no id, such as `NULL`."""
    ids = distinct.filter(~distinct.is_in(NULLS + NULLS_AMONG_NUMBERS))
    if len(ids) == len(distinct):
        return ids, []
    is_numeric = bool(ids.str.contains(r"^-?\d+(\.0+)?$").all())
    return ids, NULLS + NULLS_AMONG_NUMBERS * is_numeric


def blanked(cells: pl.Series) -> pl.Series:
    """A column of ids or names, with null for each text that stands for none."""
    if not cells.is_in(NULLS + NULLS_AMONG_NUMBERS).any():
        return cells
    return cells.replace(_without_nulls(cells.unique().drop_nulls())[1], None)


def read_ids(table: Table, role: Role, what: str) -> None:
    """Settle the role's column as ids, and skip the rows that have none."""
    column = str(table.roles[role])
    ids, nulls = _without_nulls(table.distinct(role))
    is_blank = pl.col(column).is_null()
    table.skip(is_blank | pl.col(column).is_in(nulls) if nulls else is_blank, f"no {what}")
    is_unusable = (ids.str.len_chars() > MAX_ID_LENGTH) | ids.str.contains(r"\p{Cc}")
    if is_unusable.any():
        reason = f"the {what} has a control character or over {MAX_ID_LENGTH} characters"
        table.skip(pl.col(column).is_in(ids.filter(is_unusable).implode()), reason)
    whole = _as_whole_numbers(ids)
    if whole is not None and len(table.frame):
        saved = table[role][0]
        table.add(**{column: table[role].replace(ids, whole)})
        table.note(
            f"{table.name(role)} is saved as decimals throughout: "
            f"{saved} is the id {table[role][0]}."
        )
    elif (is_rounded := table[role].head(100_000).str.contains(r"^\d\.\d+[eE]\+\d+$")).any():
        table.summary.warnings.append(
            f"{table.name(role)} holds {table.example(table[role], is_rounded)}: a spreadsheet may "
            "have rounded long ids, so that different ones are now the same. Export them as text."
        )


def warn_of_lookalikes(table: Table, role: Role) -> None:
    """Ids stay as spelled, so `12` and `12.0`, or two encodings of an accent, are two ids."""
    ids = table.distinct(role)
    looks = ids.str.normalize("NFKC").str.replace(r"^(\d+)\.0$", "$1")
    if (looks != ids).any() and (is_alike := looks.is_duplicated()).any():
        pair = ids.filter(looks == looks.filter(is_alike).min()).sort()
        table.summary.warnings.append(
            f"{is_alike.sum():,} ids in {table.name(role)} look like another and are kept apart, "
            f"such as {pair[0]!a} and {pair[1]!a}. If they are the same, spell them alike."
        )


def _as_whole_numbers(ids: pl.Series) -> pl.Series | None:
    """The ids without the `.0` or the exponent that a float column gave to all of them."""
    if ids.str.contains(r"^-?\d+[.,]0+$").all():
        return ids.str.replace(r"[.,]0+$", "")
    if ids.str.contains(r"^\d(\.\d+)?[eE]\+\d+$").all():
        numbers = ids.cast(pl.Float64, strict=False)
        # Spreadsheets start to round at twelve digits.
        if ((numbers % 1 == 0) & (numbers < 1e11)).all(ignore_nulls=False):
            return numbers.cast(pl.Int64).cast(pl.String)
    return None


def read_truths(texts: pl.Series) -> pl.Series:
    """True, False, or null for anything else."""
    return texts.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)


def read_numbers(table: Table, column: int, options: ReadOptions) -> pl.Series:
    """Finite numbers, null where a cell is not one. The whole column decides the decimal mark."""
    texts = table.frame[str(column)]
    numbers = texts.cast(pl.Float64, strict=False)
    may_group_by_points = options.decimal == "," or table.separator == ";"
    if numbers.null_count() > texts.null_count() or may_group_by_points:
        distinct = texts.drop_nulls().unique(maintain_order=True)
        digits = _without_units(distinct)
        mark = _decimal_mark(table, column, distinct, digits, options)
        group, point = ("[.]", ",") if mark == "," else (",", r"\.")
        spelling = rf"^[-+]?(\d{{1,3}}(({group}|[ '])\d{{3}})+|\d*)({point}\d*)?([eE][-+]?\d+)?$"
        plain = digits.str.replace_all(f"{group}|[ ']", "").str.replace(",", ".", literal=True)
        values = (
            pl.select(pl.when(digits.str.contains(spelling)).then(plain).otherwise(digits))
            .to_series()
            .cast(pl.Float64, strict=False)
        )
        numbers = texts.replace_strict(distinct, values, default=None, return_dtype=pl.Float64)
    return pl.select(pl.when(numbers.is_finite()).then(numbers)).to_series()


def _without_units(texts: pl.Series) -> pl.Series:
    texts = (
        texts.str.normalize("NFKC")
        .str.replace("\N{MINUS SIGN}", "-")
        .str.replace(r"^\((.*)\)$", "-$1")
    )
    texts = texts.str.replace(r"\s*\p{Sc}\s*", "")
    units = texts.str.extract(rf"^[-+]?\d[\d.,' ]*?({_UNIT})").drop_nulls()
    # Cells such as `500 g` and `2 kg` are not on one scale.
    if units.str.strip_chars().str.to_lowercase().str.strip_suffix("s").n_unique() == 1:
        return texts.str.replace(_UNIT, "")
    return texts


def _decimal_mark(
    table: Table, column: int, texts: pl.Series, digits: pl.Series, options: ReadOptions
) -> str:
    if options.decimal and table.separator:
        return options.decimal

    def shows(mark: str, other: str) -> int:
        """How many values cannot be read with `mark` as the thousands separator."""
        grouped = rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?$"
        decimal = rf"^[-+]?[\d{other} ']*[{mark}]\d+([eE][-+]?\d+)?$"
        repeated = rf"^[-+]?\d{{1,3}}([{other}]\d{{3}}){{2,}}$"
        is_proof = digits.str.contains(decimal) & ~digits.str.contains(grouped)
        return int((is_proof | digits.str.contains(repeated)).sum())

    n_points, n_commas = shows(".", ","), shows(",", ".")
    if n_points or n_commas:
        return "," if n_commas > n_points else "."
    marks = {";": ".,", ",": ""}.get(table.separator or ",", ",")
    if (
        marks
        and (unclear := texts.filter(digits.str.contains(rf"^[-+]?\d+[{marks}]\d{{3}}$"))).len()
    ):
        cells = table.frame[str(column)]
        raise table.refusal(
            f"{table.names[column]} holds {table.example(cells, cells == unclear[0])}, which may "
            "be a fraction or thousands, depending on the decimal mark.",
            ["--decimal", "."],
            ["--decimal", ","],
        )
    return "."
