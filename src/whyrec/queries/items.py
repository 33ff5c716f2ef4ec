"""The answers about one item, and about the edits in force."""

from bisect import bisect_right

from whyrec.items.catalogue import Catalogue
from whyrec.items.edits import DETAILS
from whyrec.queries import requests
from whyrec.queries.answers import Json, Subject


def item(subject: Subject, _: requests.NoOptions, item: str, is_admin: bool = False) -> Json:
    """An item as it is served now. Only an admin is told its private relations."""
    catalogue = subject.snapshot.catalogue
    index, is_private = catalogue.require(item), catalogue.rules.is_private
    facts = catalogue.facts(index)
    answer = {
        "item": item,
        "title": catalogue.title(index),
        "model": subject.snapshot.version,
        "hidden": bool(catalogue.hidden[index]),
        "available": not catalogue.unavailable[index],
        "facts": {name: tails for name, tails in facts.items() if is_admin or not is_private(name)},
        "degraded": subject.degraded,
    }
    return answer | {"private": list(filter(is_private, facts))} if is_admin else answer


def edits(subject: Subject, query: requests.EditsQuery) -> Json:
    """A page of the edits in force, in the order of their items' ids."""
    catalogue = subject.snapshot.catalogue
    ids = catalogue.edited_ids
    start = query.offset + (0 if query.after is None else bisect_right(ids, query.after))
    page = ids[start : start + query.k]
    return {
        "model": subject.snapshot.version,
        "total": len(ids),
        "edits": [_edit(catalogue, item_id) for item_id in page],
        "next": page[-1] if start + query.k < len(ids) else None,
        "degraded": subject.degraded,
    }


def _edit(catalogue: Catalogue, item_id: str) -> Json:
    edit, spelled = catalogue.edits[item_id], catalogue.fact_filter.spelled
    details = {name: value for name in DETAILS if (value := getattr(edit, name)) is not None}
    relations = sorted(edit.relations().values())
    return {
        "item": item_id,
        **details,
        "facts": {spelled(relation): list(tails) for relation, tails, _ in relations},
        "replaces_facts": edit.facts is not None,
    }
