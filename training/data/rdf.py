"""Reads a knowledge graph in N-Triples or Turtle as a table of facts and the names in it."""

from collections import Counter
from urllib.parse import unquote

import polars as pl

from whyrec.errors import DataError
from whyrec.training.data import limits
from whyrec.training.data.inputs import Source
from whyrec.training.data.item_columns import MAX_VALUE_LENGTH
from whyrec.training.data.roles import FACTS
from whyrec.training.data.table import Table
from whyrec.training.data.text import LINE, as_utf8

_LABELS = (
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://www.w3.org/2004/02/skos/core#prefLabel",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
)
_DATE_TYPES = ("#date", "#dateTime", "#gYear")
_SCHEMA = pl.Schema(
    {"head": pl.String, "relation": pl.String, "tail": pl.String, "language": pl.String}
)


def read_rdf(
    source: Source, item_ids: pl.Series, encoding: str | None
) -> tuple[Table, pl.DataFrame, pl.DataFrame]:
    """A table of facts, the `name` of each `entity` in it, and the `title` of each `item`.

    An IRI is an item if it, or its last part, is an item's id. Anything with no label is named by
    its IRI's last part.
    """
    triples = _parse(source, encoding).with_row_index(LINE, 1)
    is_literal, is_label = pl.col("language").is_not_null(), pl.col("relation").is_in(_LABELS)
    is_english = pl.col("language").str.contains("^(en|$)")
    labels = (
        triples.filter(is_label, is_literal)
        .sort(~is_english, pl.col("relation").cast(pl.Enum(_LABELS)), "language", "tail")
        .unique("head", keep="first")
    )
    ends = [triples["head"], triples["relation"], triples.filter(~is_literal)["tail"]]
    iris = pl.concat([end.alias("iri") for end in ends]).drop_nulls().unique().sort().to_frame()
    iris = iris.with_columns(
        space=pl.col("iri").str.extract(r"^(.*[/#:])."),
        last=pl.col("iri").str.extract(r"([^/#:]+)/?$").map_batches(_unquoted),
        label=pl.col("iri").replace_strict(labels["head"], labels["tail"], default=None),
    )
    items = _items_among(iris, item_ids)

    table = Table(source.name, triples, ["subject", "predicate", "object", "", ""])
    table.skip(is_label, "labels, which are used as names")
    table.skip(pl.col("head").is_null() | pl.col("tail").is_null(), "a node that has no IRI")
    is_prose = (pl.col("tail").str.len_chars() > MAX_VALUE_LENGTH) | ~is_english
    table.skip(
        is_literal & is_prose & is_english.any().over("head", "relation"), "long or translated text"
    )
    cells = {"1": pl.col("relation")}
    for end, id_column, type_column in (("head", "0", "3"), ("tail", "2", "4")):
        item = pl.col(end).replace_strict(
            items["iri"], items["item"], default=None, return_dtype=pl.String
        )
        item = pl.when(~is_literal).then(item) if end == "tail" else item
        cells[id_column] = pl.coalesce(item, end)
        cells[type_column] = (
            pl.when(item.is_null()).then(pl.lit("entity")).otherwise(pl.lit("item"))
        )
    table.frame = table.frame.select(LINE, **cells)
    table.roles = {role: n for n, role in enumerate(FACTS.roles)}
    spelled = pl.coalesce("label", pl.col("last").str.replace_all("_", " "), "iri")
    names = iris.join(items, "iri", "anti").select(entity="iri", name=spelled)
    return table, names, items.select("item", title="label")


def _parse(source: Source, encoding: str | None) -> pl.DataFrame:
    """The triples. A literal has a `language`, which may be empty, and a blank node is null."""
    import pyoxigraph as rdf  # Slow to import, and most graphs are tables.

    rows = []
    for file in source.parts:
        text = as_utf8(file.name, file.read(), encoding)[0]
        limits.check_shape(file.name, text.count(b"\n"), 3)
        try:
            # N-Triples is a subset of Turtle.
            for quad in rdf.parse(text, rdf.RdfFormat.TURTLE, base_iri="file:///", lenient=True):
                head, tail = quad.subject, quad.object
                value, language = tail.value if isinstance(tail, rdf.NamedNode) else None, None
                if isinstance(tail, rdf.Literal):
                    is_date = tail.datatype.value.endswith(_DATE_TYPES)
                    value, language = tail.value[:4] if is_date else tail.value, tail.language or ""
                iri = head.value if isinstance(head, rdf.NamedNode) else None
                rows.append((iri, quad.predicate.value, value, language))
        except SyntaxError as error:
            raise DataError(f"{file.name} is not valid N-Triples or Turtle: {error.msg}.") from None
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _unquoted(texts: pl.Series) -> pl.Series:
    return pl.Series([text and unquote(text) for text in texts], dtype=pl.String)


def _items_among(iris: pl.DataFrame, item_ids: pl.Series) -> pl.DataFrame:
    """The IRIs that are items. `/genre/5` is not item 5 if most items lie under `/movie/`."""
    known = item_ids.implode()
    whole = iris.filter(pl.col("iri").is_in(known)).with_columns(item="iri")
    matching = iris.filter(pl.col("last").is_in(known)).with_columns(item="last")
    if len(whole) or not len(matching):
        return whole
    counts = Counter(matching["space"])
    is_own = pl.col("space") == counts.most_common(1)[0][0]
    # An id that is not a number can only be that item, wherever it lies.
    is_unmistakable = ~pl.col("last").str.contains(r"^\d+$") & pl.col("last").is_unique()
    return matching.filter(is_own | is_unmistakable)
