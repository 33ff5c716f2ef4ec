"""Bundles with random or given vectors, made without training."""

from datetime import UTC, datetime

import numpy as np

from whyrec.feedback import EVENT_MEANINGS
from whyrec.items.new_items import FactRegression
from whyrec.lists.click import Calibration
from whyrec.score.blend import LENGTH_KNOTS, Blend, Block, TermWeights
from whyrec.score.formula import ItemVectors
from whyrec.score.parts.neighbours import NeighbourTable
from whyrec.score.parts.popularity import TypicalItem
from whyrec.score.parts.transductive import UserEmbeddings
from whyrec.storage import versions
from whyrec.storage.graph import FactGraph
from whyrec.storage.manifest import Manifest
from whyrec.training.dataset import Interactions, Inventory
from whyrec.training.export import add_indices, write_bundle


def flat(weight):
    return [weight] * len(LENGTH_KNOTS)


def random_model(n_items, rng, width=8):
    """A blend of three blocks, popularity and neighbours, with random vectors."""
    blocks = [
        Block(name=name, width=width, weights=flat(weight))
        for name, weight in [("kgat", 1.0), ("ripple", 0.5), ("sigformer", 2.0)]
    ]
    terms = {"neighbours": TermWeights(weights=flat(0.5), tried=0.25)}
    blend = Blend(blocks=blocks, popularity={"likes": flat(0.2)}, terms=terms)
    items = rng.normal(size=(n_items, blend.width)).astype(np.float32) / np.float32(width**0.5)
    return blend, ItemVectors(
        items,
        items[:, :-1] + rng.normal(0, 0.05, (n_items, blend.width - 1)).astype(np.float32),
        rng.uniform(0, 0.5, (n_items, 3)).astype(np.float32),
    )


def random_neighbours(n_items, rng):
    items = rng.integers(n_items, size=(n_items, 5), dtype=np.int32)
    return NeighbourTable(items, rng.random(items.shape, np.float32))


def plain_model(embeddings, history=None):
    """One block of the given item embeddings, and nothing else that scores."""
    embeddings = np.asarray(embeddings, np.float32)
    n_items, width = embeddings.shape
    block = Block(name="kgat", width=width, weights=flat(1.0))
    return Blend(blocks=[block], popularity={"likes": flat(0.0)}), ItemVectors(
        np.hstack([embeddings, np.zeros((n_items, 1), np.float32)]),
        embeddings if history is None else np.asarray(history, np.float32),
        np.zeros((n_items, 1), np.float32),
    )


def transductive_model(embeddings, users):
    """As `plain_model`, with a given embedding for each trained user."""
    blend, vectors = plain_model(embeddings)
    blocks = [blend.blocks[0].model_copy(update={"kind": "transductive"})]
    arrays = {"transductive": UserEmbeddings(np.asarray(users, np.float32))}
    return blend.model_copy(update={"blocks": blocks}), vectors, arrays


def make_artifacts(
    artifacts,
    items,
    feedback,
    facts=(),
    *,
    titles=None,
    hidden=(),
    model=None,
    indices=False,
    seed=0,
    **manifest_fields,
):
    """Write a version into `artifacts`, switch to it and return its Bundle.

    items: ids, in row order. feedback: (user, item, event name) with an optional time.
    facts: (item or entity, relation, entity). model: (Blend, ItemVectors), and optionally
    the parts' own arrays by name; random by default.
    """
    rng = np.random.default_rng(seed)
    item_rows = {item: row for row, item in enumerate(items)}
    users = sorted({event[0] for event in feedback})
    user_rows = {user: row for row, user in enumerate(users)}
    meanings = [EVENT_MEANINGS[event[2]] for event in feedback]
    rows = Interactions(
        np.array([user_rows[event[0]] for event in feedback], np.int32),
        np.array([item_rows[event[1]] for event in feedback], np.int32),
        np.array([meaning.kind for meaning in meanings], np.uint8),
        np.array([meaning.strength for meaning in meanings], np.float32),
        np.array([meaning.authority for meaning in meanings], np.uint8),
        np.array([event[3] if len(event) > 3 else np.nan for event in feedback], np.float64),
    )
    entities = sorted({f[2] for f in facts} | {f[0] for f in facts if f[0] not in item_rows})
    nodes = {entity: len(items) + row for row, entity in enumerate(entities)}
    relations = sorted({fact[1] for fact in facts})
    graph = FactGraph.of(
        np.array([item_rows.get(fact[0], nodes.get(fact[0])) for fact in facts], np.int32),
        np.array([relations.index(fact[1]) for fact in facts], np.int32),
        np.array([nodes[fact[2]] for fact in facts], np.int32),
        len(items) + len(entities),
    )
    inventory = Inventory(
        users,
        list(items),
        [(titles or {}).get(item) for item in items],
        np.array([item in hidden for item in items]),
        entities,
        relations,
        graph,
    )
    blend, vectors, *given = model or random_model(len(items), rng)
    joined = np.hstack([vectors.item_embeddings, vectors.history])
    n_block_weights = len(blend.blocks) + 1
    click_weights = [0, -1, *[0.5] * n_block_weights, *[0.1] * len(blend.popularity), 0, 0]
    degrees = np.maximum(np.diff(graph.offsets), 1)
    parts = {
        "vectors": vectors,
        "calibration": Calibration(np.array(click_weights), np.array(True)),
        "fact_regression": FactRegression(
            joined.mean(axis=0),
            (joined - joined.mean(axis=0)).astype(np.float16),
            vectors.tried_scales.mean(axis=0),
            specificity=(1 / degrees).astype(np.float32),
        ),
    }
    n_likes = np.bincount(rows.items[rows.is_like], minlength=len(items))
    parts["popularity"] = TypicalItem.of(vectors.item_embeddings[:, blend.blocks_width :], n_likes)
    if "neighbours" in blend.terms:
        parts["neighbours"] = random_neighbours(len(items), rng)
    parts.update(*given)
    version = versions.new_version()
    counts = {"users": len(users), "items": len(items), "interactions": len(rows)}
    defaults = {"recipe": "default", "seed": seed, "blend": blend, "counts": counts}
    manifest = Manifest(version=version, created=datetime.now(UTC), **defaults | manifest_fields)
    with versions.staged(artifacts, version) as folder:
        write_bundle(folder, manifest, inventory, rows, parts)
        if indices:
            add_indices(folder)
    versions.switch_to(artifacts, version)
    return versions.open_current(artifacts)
