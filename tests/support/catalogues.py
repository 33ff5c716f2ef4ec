"""Bundles for the tests of lists, and the full sort that lists are checked against."""

import numpy as np

from tests.support.bundles import make_artifacts, random_model
from whyrec.feedback import Kind
from whyrec.indexing import build_indices
from whyrec.score.formula import ItemVectors
from whyrec.storage.bundle import Bundle

COLOURS = ["red", "green", "blue"]


def facts_of(item):
    return [("colour", COLOURS[item % 3]), ("size", str(item % 50))]


def indexed(bundle, **settings):
    build_indices(bundle.folder, **settings)
    return Bundle(bundle.folder)


def clustered_bundle(artifacts, n_items, n_users, *, hidden=(), repeats=False):
    """Simulated: items fall into groups of 20, and each user likes items of two groups."""
    rng = np.random.default_rng(0)
    blend, vectors = random_model(n_items, rng, width=16)
    centres = rng.normal(0, 0.25, (n_items // 20, blend.width)).astype(np.float32)
    embeddings = np.repeat(centres, 20, axis=0) + 0.5 * vectors.item_embeddings
    vectors = ItemVectors(embeddings, embeddings[:, :-1], vectors.tried_scales)
    feedback = []
    for user in range(n_users):
        groups = rng.choice(n_items // 20, 2, replace=False)
        items = rng.permutation((groups[:, None] * 20 + np.arange(20)).ravel())
        feedback += [(f"u{user}", f"i{item}", "like") for item in items[: rng.integers(1, 12)]]
    return make_artifacts(
        artifacts,
        [f"i{item}" for item in range(n_items)],
        feedback,
        [(f"i{item}", *fact) for item in range(n_items) for fact in facts_of(item)],
        hidden=hidden,
        model=(blend.model_copy(update={"repeats": repeats}), vectors),
    )


def full_sort(catalogue, history, options, passes=lambda item_id: True):
    """Every eligible item's id and score, best first."""
    scorer = catalogue.scorer
    scores = scorer.scores(scorer.query(history), np.arange(len(catalogue))).tolist()
    are_seen_eligible = options.include_seen or scorer.blend.repeats
    seen = history.items[history.kinds == Kind.DISLIKE] if are_seen_eligible else history.items
    ids = list(map(catalogue.item_id, range(len(catalogue))))
    eligible = [
        index
        for index in set(range(len(catalogue))) - set(seen.tolist())
        if not catalogue.hidden[index] and ids[index] not in options.exclude and passes(ids[index])
    ]
    eligible.sort(key=lambda index: (-scores[index], min(index, catalogue.n_trained), ids[index]))
    return [(ids[index], scores[index]) for index in eligible]


def named(catalogue, ranked):
    return list(zip(map(catalogue.item_id, ranked.items), ranked.scores.tolist(), strict=True))
