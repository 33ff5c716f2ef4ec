"""Knows columns by their usual spellings."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from whyrec.training.data.options import ReadOptions, Role

_USERS = "user customer client member visitor account reviewer buyer shopper subscriber"
_ITEMS = (
    "item product movie film book article song track artist album video game anime recipe course "
    "content listing business show episode news post job"
)


def _ids(nouns: str) -> str:
    forms = ("{}id", "id{}", "{}no", "{}number", "{}code", "{}key", "{}uuid", "{}idx")
    return " ".join(form.format(noun) for noun in nouns.split() for form in forms)


def _names(nouns: str) -> str:
    return " ".join(noun + end for noun in nouns.split() for end in ("name", "title"))


_ITEM_IDS = f"item iid sku lineitemsku stockcode asin isbn {_ids(_ITEMS)}"
_TIERS: dict[Role, tuple[str, ...]] = {
    "user": (
        f"user uid custid {_ids(_USERS)}",
        _USERS,
        f"{_names(_USERS)} email customeremail useremail",
        "sessionid session",
    ),
    "item": (_ITEM_IDS, _ITEMS, f"parentasin title {_names(_ITEMS)}"),
    "item_key": (f"id {_ITEM_IDS}", _ITEMS, f"title name {_names(_ITEMS)}"),
    "rating": ("rating", "ratings stars starrating userrating bookrating overall", "score"),
    "label": ("label", "liked like islike isliked", "clicked click isclick"),
    "event": (
        "event eventtype",
        "eventname action actiontype interaction interactiontype behavior behaviour behaviortype",
        "feedback feedbacktype activity",
        "type",
    ),
    "quantity": (
        "quantity qty",
        "orderquantity quantityordered lineitemquantity units",
        "count plays playcount",
    ),
    "time": (
        "timestamp",
        "datetime eventtime eventtimestamp timestampms timems unixtime unixreviewtime ts",
        "date eventdate invoicedate orderdate purchasedate transactiondate reviewdate tdat",
        "time createdat created ratedat occurredat purchasedat orderedat",
    ),
    "title": ("title", f"lineitemname {_names(_ITEMS)}", "name", _ITEMS, "description"),
    "hidden": ("hidden ishidden",),
    "head": ("head headid h subject source", _ITEM_IDS),
    "relation": ("relation relationid r predicate rel relationship property",),
    "tail": ("tail tailid t object target", "value entity entityid"),
    "head_type": ("headtype subjecttype sourcetype",),
    "tail_type": ("tailtype objecttype targettype",),
}
_RANKS = {
    role: {name: rank for rank, tier in reversed(list(enumerate(tiers))) for name in tier.split()}
    for role, tiers in _TIERS.items()
}


@dataclass(frozen=True)
class Layout:
    """The roles of one kind of table."""

    needed: tuple[Role, ...]
    optional: tuple[Role, ...]
    positional: tuple[Role, ...]
    """What the columns of a file with no header are taken for."""


INTERACTIONS = Layout(
    ("user", "item"),
    ("rating", "label", "event", "quantity", "time", "title"),
    ("user", "item", "rating", "time"),
)
ITEMS = Layout(("item_key",), ("title", "hidden"), ("item_key", "title"))
FACTS = Layout(
    ("head", "relation", "tail"), ("head_type", "tail_type"), ("head", "relation", "tail")
)
LINKS = Layout(("head", "tail"), (), ("head", "tail"))


def folded(name: str) -> str:
    """A name without its case, spacing, punctuation or RecBole type: `User ID` is `userid`."""
    name = re.sub(r":(token|float)(_seq)?$", "", name.strip())
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def candidates(role: Role, names: Sequence[str], options: ReadOptions) -> list[int]:
    """The columns that have the best claim to a role."""
    keys = [folded(name) for name in names]
    if wanted := options.columns.get(role):
        exact = [n for n, name in enumerate(names) if name.strip() == wanted]
        return exact or [n for n, key in enumerate(keys) if key and key == folded(wanted)]
    if role == "item_key" and (item := folded(options.columns.get("item", ""))) and item in keys:
        return [keys.index(item)]
    taken = {folded(name) for name in (*options.ignored_columns, *options.columns.values())}
    ranks = {
        n: _RANKS[role][key]
        for n, key in enumerate(keys)
        if key in _RANKS[role] and key not in taken
        # Beside `item_id`, a column `item` is a name.
        if role == "title" or f"{key}id" not in keys
    }
    return [n for n, rank in ranks.items() if rank == min(ranks.values())]


def n_roles_named(row: Sequence[str], roles: Sequence[Role], options: ReadOptions) -> int:
    """How many of the roles have a column of their own in this row, taken as a header."""
    return len({found[0] for role in roles if (found := candidates(role, row, options))})
