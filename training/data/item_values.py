"""What the files say of each item, and what has changed since the serving model read them.

A bundle keeps these values, so that the next training can tell which edits must give way, and
which items have left the items file.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl
from xxhash import xxh3_64_hexdigest

from whyrec.errors import BundleError
from whyrec.items.edits import FACT, ItemEdit
from whyrec.items.relations import RelationRules
from whyrec.items.spelling import caseless
from whyrec.storage import versions
from whyrec.storage.bundle import read_texts, write_texts
from whyrec.storage.manifest import read_manifest, verify_files

FILE = "item_values.parquet"
SCHEMA = pl.Schema({"item": pl.String, "field": pl.String, "value": pl.String})
LISTED = "listed"
"""A field that is `yes` for an item in the items file, and `no` for one that has left it."""
CATALOGUE_SHARE = 0.5
"""An items file with this share of the interactions' items is taken for the whole catalogue."""


@dataclass(frozen=True)
class ItemValues:
    values: pl.DataFrame
    """With SCHEMA: a row for each value of each field. `whyrec.items.edits` names the fields."""
    outdated: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """By item and field, the stamp of the latest edit that has given way to the files."""

    @classmethod
    def served(cls, artifacts: Path) -> Self | None:
        """Those of a folder's current version, or None if it has none that can be read."""
        try:
            folder = versions.version_folder(artifacts, versions.current_version(artifacts))
            manifest = read_manifest(folder)
            own = {
                n: sum_ for n, sum_ in manifest.checksums.items() if n in (FILE, "outdated.json")
            }
            verify_files(folder, manifest.model_copy(update={"checksums": own}))
        except BundleError:
            return None
        if FILE not in own:
            return None
        outdated = read_texts(folder, "outdated") if "outdated.json" in own else []
        return cls(pl.read_parquet(folder / FILE, glob=False), dict(outdated))

    def write(self, folder: Path) -> None:
        """Save them in a bundle's folder."""
        self.values.sort("field", "item", "value").write_parquet(folder / FILE)
        if self.outdated:
            write_texts(folder, "outdated", sorted(self.outdated.items()))

    def listed(self, *answers: str) -> pl.Series:
        """The items whose field `LISTED` has one of these values."""
        return self.values.filter(pl.col("field") == LISTED, pl.col("value").is_in(answers))["item"]

    def after(
        self, earlier: Self | None, edits: Mapping[str, ItemEdit], rules: RelationRules
    ) -> Self:
        """These values, with the `edits` outdated whose field has changed since `earlier`.

        An item that leaves the items file loses only its edits of availability. An edit that has
        given way stays so, even when the file goes back to its old value.
        """
        if earlier is None or not edits:
            return self
        is_edited = pl.col("item").is_in(pl.Series(list(edits), dtype=pl.String).implode())
        old, new = (one.values.filter(is_edited).unique() for one in (earlier, self))
        changed = pl.concat([old, new]).unique(keep="none").select("item", "field").unique()
        gone, had_gone = set(self.listed("no")), set(earlier.listed("no"))
        fields = [row for row in changed.rows() if row[0] not in gone and row[1] != LISTED]
        for item in (gone - had_gone) & edits.keys():
            fields += [
                (item, FACT + r) for r in edits[item].relations() if rules.is_availability(r)
            ]
        outdated = {
            item: {
                name: until
                for name, until in own.items()
                if (stamp := edits[item].stamp_of(name)) is not None and stamp <= until
            }
            for item, own in earlier.outdated.items()
            if item in edits
        }
        for item, name in sorted(fields):
            if (stamp := edits[item].stamp_of(name)) is not None:
                outdated.setdefault(item, {})[name] = stamp
        return type(self)(self.values, {item: own for item, own in outdated.items() if own})


def departed_items(
    listed: pl.Series, met: pl.Series, earlier: ItemValues | None, edits: Mapping[str, ItemEdit]
) -> pl.Series:
    """The ids of the items that have left the items file, which lists `listed`.

    They were in an earlier items file. Or they are among those `met` in the files' interactions,
    no edit has added them, and the items file has enough of those to be the whole catalogue.
    """
    known = earlier.listed("yes", "no") if earlier else listed.clear()
    if met.is_in(listed.implode()).sum() >= CATALOGUE_SHARE * len(met):
        added = pl.Series([item for item, edit in edits.items() if edit.adds], dtype=pl.String)
        known = pl.concat([known.alias(met.name), met.filter(~met.is_in(added.implode()))])
    return known.filter(~known.is_in(listed.implode())).unique().sort()


def as_text(facts: pl.DataFrame) -> pl.DataFrame:
    """Facts as `head`, `relation` and `value`: the tail without its relation, or the number."""
    tail = pl.col("tail").str.strip_prefix(pl.col("relation") + " ")
    number = pl.col("number").cast(pl.String).str.strip_suffix(".0")
    return facts.select("head", "relation", value=pl.coalesce(tail, number))


def item_values(
    details: pl.DataFrame, facts: pl.DataFrame, listed: pl.Series, departed: pl.Series
) -> ItemValues:
    """`details` has each item's title, description and hidden mark. `facts` come from `as_text`."""
    fields = {name: FACT + caseless(name) for name in facts["relation"].unique()}
    digests = [text and xxh3_64_hexdigest(text.encode()) for text in details["description"]]
    named = details.select(
        "item",
        "title",
        description=pl.Series(digests, dtype=pl.String),
        hidden=pl.when("hidden").then(pl.lit("yes")),
    )
    parts = [
        named.unpivot(index="item", variable_name="field").drop_nulls(),
        facts.select(item="head", field=pl.col("relation").replace(fields), value="value"),
        *(
            ids.unique().to_frame("item").with_columns(field=pl.lit(LISTED), value=pl.lit(answer))
            for ids, answer in ((listed, "yes"), (departed, "no"))
        ),
    ]
    return ItemValues(pl.concat([part.cast(SCHEMA) for part in parts]))
