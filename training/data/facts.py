"""Reads the facts file, joins it with facts from item columns and edits, and numbers the graph."""

import re
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np
import polars as pl

from whyrec.arrays import Floats, Ints
from whyrec.storage.graph import FactGraph
from whyrec.training.data.columns import FACTS, LINKS, folded
from whyrec.training.data.formats import read_table
from whyrec.training.data.item_columns import plain_text, with_ranges
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.sources import plain_name
from whyrec.training.data.table import Table
from whyrec.training.data.values import read_ids

TRIPLE_SCHEMA = pl.Schema(
    {
        "head": pl.String,
        "relation": pl.String,
        "tail": pl.String,
        "head_is_item": pl.Boolean,
        "tail_is_item": pl.Boolean,
    }
)
_TYPE_ROLES: dict[str, Role] = {"head": "head_type", "tail": "tail_type"}
_SYNONYMS = {"directedby": "director", "starring": "actor", "cast": "actor", "writtenby": "author"}


@dataclass(frozen=True)
class Facts:
    entity_ids: list[str]
    relation_names: list[str]
    graph: FactGraph
    numbers: dict[str, Floats]
    n_repeated: int


def indices_of(values: pl.Series, ids: pl.Series) -> Ints:
    """The position in `ids` of each value. Every value must be there."""
    return values.cast(pl.Enum(ids)).to_physical().cast(pl.Int32).to_numpy()


def read_links(path: Path, options: ReadOptions) -> Table:
    """RecBole's table of which entity each item is."""
    table = read_table(path, LINKS, ReadOptions(encoding=options.encoding))
    read_ids(table, "head", "item")
    read_ids(table, "tail", "entity")
    return table


def read_triples(
    path: Path, links: Table | None, item_ids: pl.Series, item_column: str, options: ReadOptions
) -> tuple[Table, pl.DataFrame]:
    table = read_table(path, FACTS, options)
    for role in FACTS.needed:
        cells = table[role]
        table.add(**{cells.name: cells.str.replace_all(r"[\t\n\x00]", " ").str.strip_chars()})
        read_ids(table, role, role)
    table.add(head=table["head"], relation=_in_one_spelling(table["relation"]), tail=table["tail"])
    items = item_ids.implode()
    for end, role in _TYPE_ROLES.items():
        id_ = pl.col(end)
        # The KGAT authors number items and entities together, so a tail may be an item too.
        is_item = id_.is_in(items) & (end == "head" or plain_name(path).stem == "kg_final")
        if links is not None:
            linked = pl.DataFrame({"item": links["head"], "entity": links["tail"]})
            linked = (
                linked.filter(pl.col("item").is_in(items))
                .sort("item")
                .unique("entity", keep="first")
            )
            is_item = id_.is_in(linked["entity"].implode())
            id_ = id_.replace(linked["entity"], linked["item"])
        elif role in table:
            kind = pl.col(str(table.roles[role])).str.to_lowercase()
            is_own_noun = kind == folded(item_column).removesuffix("id")
            is_item = (kind == "item").fill_null(False) | (is_item & (kind.is_null() | is_own_noun))
            table.skip(is_item & ~id_.is_in(items), f"the {end} is an item that no other table has")
        table.add(**{end: id_, f"{end}_is_item": is_item})
    is_same_kind = pl.col("head_is_item") == pl.col("tail_is_item")
    table.skip(is_same_kind & (pl.col("head") == pl.col("tail")), "the head is its own tail")
    for end in ("head", "tail"):
        id_ = pl.col(end)
        table.add(**{end: pl.when(f"{end}_is_item").then(id_).otherwise(plain_text(id_))})
    return table, table.frame.select(TRIPLE_SCHEMA.names())


def _in_one_spelling(relations: pl.Series) -> pl.Series:
    """`Directed By` and `directed_by` are one relation, under its most common spelling."""
    counts = relations.alias("name").value_counts()
    usual: dict[str, str] = {}
    names = {
        name: usual.setdefault(
            re.sub(r"[\s_]+", "_", normalize("NFKC", name).casefold().rstrip(".")), name
        )
        for name in counts.sort(["count", "name"], descending=True)["name"]
    }
    return relations if len(usual) == len(names) else relations.replace(names)


def build_facts(
    triples: pl.DataFrame,
    columns: pl.DataFrame,
    edits: pl.DataFrame,
    edited: list[str],
    item_ids: pl.Series,
) -> Facts:
    """`columns` and `edits` hold facts about items; those of the `edited` replace the files'."""
    columns = _named_as_in(columns, triples["relation"].unique().sort())
    edits = _spelled_as_in(edits, columns)
    is_edited = pl.col("head").is_in(edited)
    triples = triples.filter(~(is_edited & pl.col("head_is_item")))
    own = with_ranges(pl.concat([columns.filter(~is_edited), edits]))
    numbers = pl.concat([own.drop_nulls("number"), _numbers_in(triples, own)], how="diagonal")
    # Where the facts file gives an item's number, its range would say the same thing twice.
    stated = triples.filter("head_is_item").select("head", "relation")
    ranges = own.drop_nulls("number").join(stated, on=["head", "relation"], how="anti")
    own = pl.concat([own.filter(pl.col("number").is_null()), ranges])
    own = own.with_columns(head_is_item=True, tail_is_item=False).select(TRIPLE_SCHEMA.names())
    triples = pl.concat([triples, own])

    ends = [triples.filter(~pl.col(f"{end}_is_item"))[end] for end in ("head", "tail")]
    entity_ids = pl.concat(ends).unique().sort()
    relation_names = triples["relation"].unique().sort()
    nodes = {}
    for end in ("head", "tail"):
        is_item = triples[f"{end}_is_item"]
        nodes[end] = np.empty(len(triples), np.int32)
        nodes[end][is_item.to_numpy()] = indices_of(triples[end].filter(is_item), item_ids)
        entities = indices_of(triples[end].filter(~is_item), entity_ids)
        nodes[end][~is_item.to_numpy()] = len(item_ids) + entities
    relations = indices_of(triples["relation"], relation_names)
    numbered = pl.DataFrame([nodes["head"], relations, nodes["tail"]], orient="col").unique()
    heads, relations, tails = (column.to_numpy() for column in numbered.sort(pl.all()))
    return Facts(
        entity_ids.to_list(),
        relation_names.to_list(),
        FactGraph.of(heads, relations, tails, len(item_ids) + len(entity_ids)),
        _by_item(numbers, item_ids),
        len(triples) - len(numbered),
    )


def _named_as_in(columns: pl.DataFrame, relations: pl.Series) -> pl.DataFrame:
    """Give `genres` the name `genre` where the facts file uses that."""

    def stem(name: str) -> str:
        singular = re.sub(r"ies$", "y", folded(name)).removesuffix("s")
        return _SYNONYMS.get(singular, singular)

    theirs = {stem(name): name for name in relations}
    names = {name: theirs.get(stem(name), name) for name in columns["relation"].unique()}
    return columns.with_columns(pl.col("relation").replace(names)) if names else columns


def _spelled_as_in(edits: pl.DataFrame, columns: pl.DataFrame) -> pl.DataFrame:
    """Give an edit's numbers, codes and yes-or-no values the form that item columns have."""
    relation, tail = pl.col("relation"), pl.col("tail")
    numeric = columns.drop_nulls("number")["relation"].unique().implode()
    number = tail.cast(pl.Float64, strict=False)
    prefixed = relation + " " + tail
    return edits.with_columns(
        number=pl.when(relation.is_in(numeric) & number.is_finite()).then(number),
        tail=pl.when(prefixed.is_in(columns["tail"].unique().implode()))
        .then(prefixed)
        .otherwise(tail),
    )


def _numbers_in(triples: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    """Facts of named relations whose every tail is a number, such as `year`."""
    named = pl.col("relation").str.contains(r"\p{L}{2}")
    facts = pl.concat(
        [
            triples.filter("head_is_item", ~pl.col("tail_is_item")),
            own.filter(pl.col("number").is_null()),
        ],
        how="diagonal",
    )
    facts = facts.with_columns(number=pl.col("tail").cast(pl.Float64, strict=False))
    is_numeric = pl.col("number").is_finite().fill_null(False).all().over("relation")
    return facts.filter(is_numeric).filter(named).select("head", "relation", "number")


def _by_item(numbers: pl.DataFrame, item_ids: pl.Series) -> dict[str, Floats]:
    lowest = numbers.group_by("relation", "head").agg(pl.col("number").min()).sort("relation")
    by_item: dict[str, Floats] = {}
    for (relation,), own in lowest.group_by("relation", maintain_order=True):
        by_item[relation] = np.full(len(item_ids), np.nan)
        by_item[relation][indices_of(own["head"], item_ids)] = own["number"].to_numpy()
    return by_item
