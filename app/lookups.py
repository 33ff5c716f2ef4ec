"""The answers that are never cached: rankings, histories, known users and the model's summary."""

import math
from collections.abc import Sequence
from itertools import islice

import numpy as np

from whyrec.app.reads import Subject, with_remarks
from whyrec.app.snapshot import Snapshot
from whyrec.app.writes import feedback_types
from whyrec.feedback import Kind
from whyrec.lists.answers import Json
from whyrec.lists.click import click_probabilities, is_relative


def ranking(subject: Subject, item_ids: Sequence[str]) -> Json:
    snapshot, catalogue = subject.snapshot, subject.snapshot.catalogue
    indices = {id_: catalogue.index(id_) for id_ in item_ids}
    items = [i for i in indices.values() if i is not None and not catalogue.hidden[i]]
    chances = click_probabilities(
        snapshot.bundle, catalogue.scorer, subject.history, np.array(items, np.intp)
    )
    answer = {
        "user": subject.user,
        "model": snapshot.version,
        "source": "personal" if subject.history.n_met else "popular",
        "relative": is_relative(snapshot.bundle),
        "items": [
            {**named(snapshot, items[place]), "probability": float(chances[place])}
            for place in np.argsort(-chances, kind="stable")
        ],
    }
    unknown = [id_ for id_, index in indices.items() if index is None]
    return with_remarks(answer, subject._replace(unknown=unknown))


def user_history(subject: Subject, k: int, offset: int) -> Json:
    snapshot, history = subject.snapshot, subject.history
    page = np.argsort(-history.times, kind="stable")[offset : offset + k]
    columns = (column[page].tolist() for column in (history.items, history.kinds, history.times))
    items = [
        {
            **named(snapshot, item),
            "feedback": Kind(kind).name.lower(),
            "timestamp": None if math.isnan(time) else time,
            "hidden": bool(snapshot.catalogue.hidden[item]),
        }
        for item, kind, time in zip(*columns, strict=True)
    ]
    answer = {"user": subject.user, "model": snapshot.version, "total": len(history)}
    return with_remarks({**answer, "history": items}, subject)


def known_users(snapshot: Snapshot, limit: int) -> Json:
    users = (
        {"user": user, "n_items": len(snapshot.bundle.histories[row])}
        for row, user in enumerate(snapshot.bundle.users.ids)
        if user not in snapshot.deleted
    )
    return {"users": list(islice(users, limit))}


def found_items(snapshot: Snapshot, text: str, k: int) -> Json:
    return {"items": [named(snapshot, item) for item in snapshot.catalogue.search_titles(text, k)]}


def model_summary(snapshot: Snapshot) -> Json:
    manifest = snapshot.bundle.manifest
    shown = {"version", "created", "recipe", "world_size", "counts", "metrics", "notes"}
    return manifest.model_dump(mode="json", include=shown) | {
        "models": list(dict.fromkeys(block.model for block in manifest.blend.blocks)),
        "feedback_types": list(feedback_types(manifest)),
    }


def named(snapshot: Snapshot, item: int) -> Json:
    return {"item": snapshot.catalogue.item_id(item), "title": snapshot.catalogue.title(item)}
