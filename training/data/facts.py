"""Joins a graph's facts with those from item columns and edits, and numbers the graph."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from whyrec.arrays import Floats, Ints
from whyrec.items.edits import ItemEdit
from whyrec.items.spelling import caseless, truth_word
from whyrec.storage.graph import FactGraph
from whyrec.training.data.item_columns import with_ranges
from whyrec.training.data.names import folded

TRIPLE_SCHEMA = pl.Schema(
    {
        "head": pl.String,
        "relation": pl.String,
        "tail": pl.String,
        "head_is_item": pl.Boolean,
        "tail_is_item": pl.Boolean,
    }
)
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


def build_facts(
    triples: pl.DataFrame,
    columns: pl.DataFrame,
    edits: pl.DataFrame,
    edited: Mapping[str, ItemEdit],
    item_ids: pl.Series,
) -> Facts:
    """`columns` and `edits` hold facts about items; `edited` says which these replace."""
    edits = _spelled_as_in(edits, columns, triples["relation"])
    is_edited = _is_overridden(edited, pl.concat([columns["relation"], triples["relation"]]))
    triples = triples.filter(~(is_edited & pl.col("head_is_item")))
    own = with_ranges(pl.concat([columns.filter(~is_edited), edits]))
    numbers = pl.concat([own.drop_nulls("number"), _numbers_in(triples, own)], how="diagonal")
    # Where the facts file gives an item's number, its range would say the same thing twice.
    stated = triples.filter("head_is_item").select("head", "relation")
    ranges = own.drop_nulls("number").join(stated, on=["head", "relation"], how="anti")
    own = pl.concat([own.filter(pl.col("number").is_null()), ranges])
    own = own.with_columns(head_is_item=True, tail_is_item=False).select(TRIPLE_SCHEMA.names())
    triples, entity_ids = _in_one_case(pl.concat([triples, own]))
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


def _is_overridden(edits: Mapping[str, ItemEdit], relations: pl.Series) -> pl.Expr:
    """Whether an edit gives the values of a fact's `relation` for its `head`."""
    heads: dict[str, list[str]] = {}
    names = {name: caseless(name) for name in relations.unique()}
    keys = set(names.values())
    for item, edit in edits.items():
        for key in (
            keys & edit.patched.keys() if edit.facts is None else filter(edit.overrides, keys)
        ):
            heads.setdefault(key, []).append(item)
    return pl.any_horizontal(
        pl.lit(False),
        *(
            (pl.col("relation") == name) & pl.col("head").is_in(heads[key])
            for name, key in names.items()
            if key in heads
        ),
    )


def _in_one_case(triples: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """`Drama` and `DRAMA` are one entity, in its usual spelling. Also returns the entities."""
    ends = [triples.filter(~pl.col(f"{end}_is_item"))[end] for end in ("head", "tail")]
    uses = pl.concat(ends).alias("entity").value_counts()
    entity = pl.col("entity")
    is_code = entity.str.contains(r"^\S{6,}$") & entity.str.contains(r"\d")  # Codes differ by case.
    rivals = uses.filter(~is_code).filter(entity.str.to_uppercase().is_duplicated())
    is_shouted = entity == entity.str.to_uppercase()
    usual: dict[str, str] = {}
    spellings = {
        name: usual.setdefault(caseless(name), name)
        for name in rivals.sort("count", ~is_shouted, entity, descending=[True, True, False])[
            "entity"
        ]
    }
    if not spellings:
        return triples, uses["entity"].sort()
    triples = triples.with_columns(
        pl.when(f"{end}_is_item").then(end).otherwise(pl.col(end).replace(spellings))
        for end in ("head", "tail")
    )
    return triples, uses["entity"].replace(spellings).unique().sort()


def named_as_in(columns: pl.DataFrame, relations: pl.Series) -> pl.DataFrame:
    """Give `genres` the name `genre` where the facts file uses that."""

    def stem(name: str) -> str:
        singular = re.sub(r"ies$", "y", folded(name)).removesuffix("s")
        return _SYNONYMS.get(singular, singular)

    theirs = {stem(name): name for name in relations.unique().sort()}
    names = {name: theirs.get(stem(name), name) for name in columns["relation"].unique()}
    return columns.with_columns(pl.col("relation").replace(names)) if names else columns


def _spelled_as_in(edits: pl.DataFrame, columns: pl.DataFrame, others: pl.Series) -> pl.DataFrame:
    """Give an edit's relations, numbers, codes and answers the form that the files' facts have."""
    if edits.is_empty():
        return edits
    relation, tail = pl.col("relation"), pl.col("tail")
    theirs = {caseless(name): name for name in pl.concat([columns["relation"], others]).unique()}
    names = {name: theirs.get(caseless(name), name) for name in edits["relation"].unique()}
    edits = edits.with_columns(relation.replace(names))
    is_answer = (tail == relation + " yes") | (tail == relation + " no")
    answered = columns.filter(is_answer)["relation"].unique().implode()
    words = {text: truth_word(text) for text in edits["tail"].unique()}
    answer = relation + " " + tail.replace_strict(words, return_dtype=pl.String)
    edits = edits.with_columns(
        tail=pl.coalesce(pl.when(relation.is_in(answered)).then(answer), tail)
    )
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
