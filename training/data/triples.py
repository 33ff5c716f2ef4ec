"""Reads a table of facts, and the tables that go with it: links to items, and names of entities."""

import re
from dataclasses import dataclass
from unicodedata import normalize

import polars as pl

from whyrec.training.data.facts import TRIPLE_SCHEMA
from whyrec.training.data.formats import read_table
from whyrec.training.data.inputs import RDF_SUFFIXES, Source
from whyrec.training.data.item_columns import plain_text, relation_name
from whyrec.training.data.names import folded
from whyrec.training.data.options import ReadOptions, Role
from whyrec.training.data.rdf import read_rdf
from whyrec.training.data.roles import ENTITY_NAMES, FACTS, LINKS
from whyrec.training.data.table import Table
from whyrec.training.data.values import read_ids

_TYPE_ROLES: dict[str, Role] = {"head": "head_type", "tail": "tail_type"}
_NAMES = pl.Schema({"entity": pl.String, "name": pl.String})


@dataclass(frozen=True)
class Graph:
    tables: dict[str, Table]
    """`facts`, and any of `links` and `names`."""
    triples: pl.DataFrame
    """With TRIPLE_SCHEMA."""
    titles: pl.DataFrame
    """`item` and `title`, from the labels in an RDF file."""


def read_graph(
    sources: dict[str, Source], item_ids: pl.Series, item_column: str, options: ReadOptions
) -> Graph:
    """The facts of `sources["kg"]`, with each end marked as an item or named as an entity."""
    source, tables = sources["kg"], {}
    names, titles = (
        pl.DataFrame(schema=_NAMES),
        pl.DataFrame(schema=dict.fromkeys(("item", "title"), pl.String)),
    )
    if source.parts and source.parts[0].plain_name.suffix in RDF_SUFFIXES:
        table, names, titles = read_rdf(source, item_ids, options.encoding)
    else:
        table = read_table(source, FACTS, options)
    if "links" in sources:
        tables["links"] = links = read_table(
            sources["links"], LINKS, ReadOptions(encoding=options.encoding)
        )
        read_ids(links, "head", "item")
        read_ids(links, "tail", "entity")
    tables["facts"] = table
    # The KGAT authors number items and entities together, so a tail may be an item too.
    _mark_items(table, tables.get("links"), item_ids, item_column, source.label == "kg_final")
    triples = table.frame.select(TRIPLE_SCHEMA.names())
    if "names" in sources:
        tables["names"] = given = read_table(sources["names"], ENTITY_NAMES, options)
        read_ids(given, "entity", "entity")
        own = pl.DataFrame({"entity": given["entity"], "name": given["entity_name"]}).drop_nulls()
        names = pl.concat([own, names]).unique("entity", keep="first")
        if not pl.concat([triples["head"], triples["tail"]]).is_in(own["entity"].implode()).any():
            given.summary.warnings.append(
                "None of its entities is in the facts, so no name is used."
            )
    triples = _named(triples, names) if len(names) else triples
    return Graph(tables, triples.with_columns(_in_one_spelling(triples["relation"])), titles)


def _mark_items(
    table: Table, links: Table | None, item_ids: pl.Series, item_column: str, has_item_tails: bool
) -> None:
    """Add the columns of TRIPLE_SCHEMA to the table."""
    for role in FACTS.needed:
        cells = table[role]
        table.add(**{cells.name: cells.str.replace_all(r"[\t\n\x00]", " ").str.strip_chars()})
        read_ids(table, role, role)
    table.add(head=table["head"], relation=table["relation"], tail=table["tail"])
    items = item_ids.implode()
    for end, role in _TYPE_ROLES.items():
        id_ = pl.col(end)
        # The KGAT authors number items and entities together, so a tail may be an item too.
        is_item = id_.is_in(items) & (end == "head" or has_item_tails)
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


def _named(triples: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """Replace codes by their names. Two entities of one name stay apart, as `Name (2)`."""
    names = names.with_columns(plain_text(pl.col("name"))).filter(pl.col("name") != "")
    relations = names.filter(pl.col("entity").is_in(triples["relation"].unique().implode()))
    ends = [triples.filter(~pl.col(f"{end}_is_item"))[end] for end in _TYPE_ROLES]
    uses = pl.concat(ends).alias("entity").value_counts().join(names, "entity")
    place = pl.int_range(1, pl.len() + 1).over(pl.col("name").str.to_lowercase())
    uses = uses.sort("count", "entity", descending=[True, False]).with_columns(
        name=pl.when(place == 1).then("name").otherwise(pl.format("{} ({})", "name", place))
    )
    return triples.with_columns(
        pl.col("relation").replace(
            {code: relation_name(name) or code for code, name in relations.rows()}
        ),
        *(
            pl.when(f"{end}_is_item")
            .then(end)
            .otherwise(pl.col(end).replace(uses["entity"], uses["name"]))
            for end in _TYPE_ROLES
        ),
    )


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
