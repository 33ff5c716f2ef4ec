"""Each paper's mechanisms, on simulated data that cannot be solved without them.

Users and items each have one of a few tastes. The *probes* are items with no feedback in training,
so their embeddings learn nothing from it, and only the mechanism under test can reveal their taste.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.graphs import CPU, interactions, inventory, model_settings
from whyrec.feedback import Kind
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import Trainer
from whyrec.training.models import ripple_layers
from whyrec.training.tensors.task import Task

N_TASTES, N_USERS, N_TRAINED, N_ITEMS = 8, 320, 160, 224
TRAINED, PROBES = range(N_TRAINED), range(N_TRAINED, N_ITEMS)
"""User n and item n both have the taste n % N_TASTES."""
NOISY = {"dimension": 64, "noise": 3, "learning_rate": 0.04}
"""Under heavy noise a model learns to rely on its layers, and not on an item's own embedding."""

SEED = 0


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def given_by(rng, taste, n_users, item, kind=Kind.LIKE):
    """Rows in which this many users of one taste give one item this kind of feedback."""
    users = rng.choice(np.arange(taste % N_TASTES, N_USERS, N_TASTES), n_users, replace=False)
    return [(user, item, kind) for user in users]


def liked_by_their_own(rng, n_users):
    return [row for item in TRAINED for row in given_by(rng, item, n_users, item)]


def task_of(rows, facts=()):
    known = inventory(N_USERS, N_ITEMS, facts)
    return Task(
        known, interactions(*zip(*rows, strict=True)), None, False, CPU, dislike_strength=0.3
    )


def train(name, task, recipe="default", **changes):
    changes = {"epochs": 40, "learning_rate": 0.1, **changes}
    settings = model_settings(name, recipe, task, **changes)
    return Trainer(ProcessGroup(CPU), SEED).train(name, settings, task).model


def probes_placed(name, task, later_rows=(), **changes):
    """The share of the probes that score highest with the users of their own taste.

    `later_rows` join the graph after training. By chance, the share would be an eighth.
    """
    model, shown = train(name, task, **changes), task
    if later_rows:
        rows = zip(task.rows.users, task.rows.items, task.rows.kinds, strict=True)
        shown = replace(task, rows=task_of([*rows, *later_rows]).rows)
    block = model.block(shown.feedback)
    by_taste = block.user_vectors(task.feedback).view(-1, N_TASTES, block.history.shape[1]).mean(0)
    best = (block.item_embeddings[N_TRAINED:] @ by_taste.T).argmax(1)
    return float((best == torch.tensor(PROBES) % N_TASTES).float().mean())


def maker(taste):
    return N_ITEMS + taste % N_TASTES


def two_facts_away(rng):
    """A trained item names its maker. A probe names only its own series, which names the maker."""
    facts = [(item, 0, maker(item)) for item in TRAINED]
    for series, item in enumerate(PROBES, N_ITEMS + N_TASTES):
        facts += [(item, 1, series), (series, 0, maker(item))]
    return task_of(liked_by_their_own(rng, 6), facts)


def test_kgat_needs_a_second_layer_for_a_maker_two_facts_away(rng):
    """TransR would also carry the maker to the series, so it is off."""
    task = two_facts_away(rng)
    assert probes_placed("kgat", task, transr=False) > 0.9
    assert probes_placed("kgat", task, transr=False, depth=1) < 0.4


def test_kgat_needs_transr_for_an_entity_that_the_ranking_loss_never_reaches(rng):
    task = two_facts_away(rng)
    assert probes_placed("kgat", task, depth=1) > 0.9
    assert probes_placed("kgat", task, depth=1, transr=False) < 0.4


def test_kgat_needs_attention_to_tell_the_maker_from_three_random_firms(rng):
    facts = [(item, 0, maker(item)) for item in range(N_ITEMS)]
    for item in range(N_ITEMS):
        facts += [(item, 1, maker(item + n)) for n in 1 + rng.choice(N_TASTES - 1, 3, False)]
    task = task_of(liked_by_their_own(rng, 6), facts)
    assert probes_placed("kgat", task) > 0.9
    assert probes_placed("kgat", task, attention=False) < 0.5


def test_ripples_need_a_second_hop_for_a_maker_two_facts_away(rng):
    """The loss on facts would also carry the maker to the series, so it is off."""
    task, common = two_facts_away(rng), {**NOISY, "co_liked": 0, "lambda2": 0}
    assert probes_placed("ripple", task, **common) > 0.9
    assert probes_placed("ripple", task, **common, hops=1) < 0.4


def test_ripples_need_the_query_for_users_with_two_tastes(rng):
    """In three dimensions, the mean of two tastes lies nearer to a third than to one of them."""
    tastes = np.array([rng.choice(N_TASTES, 2, replace=False) for _ in range(N_USERS)])
    fits = (tastes[:, :, None] == np.arange(N_ITEMS) % N_TASTES).any(1)
    is_known = fits & (rng.random(fits.shape) < 0.25)
    rows = [(user, item, Kind.LIKE) for user, item in np.argwhere(is_known)]
    task = task_of(rows, [(item, 0, maker(item)) for item in range(N_ITEMS)])

    def precision(**changes):
        model = train(
            "ripple", task, "paper", dimension=3, hops=1, set_size=16, epochs=80, **changes
        )
        users, items = torch.tensor(np.argwhere(~is_known)).T
        scores = torch.full(fits.shape, -torch.inf)
        scores[users, items] = model.click_logits(task.feedback, users, items, task.feedback)
        return np.take_along_axis(fits, scores.topk(35).indices.numpy(), 1).mean()

    assert precision() > 0.8
    assert precision(attention=False) < 0.7


def test_trained_ripple_attention_is_not_a_mean(rng, monkeypatch):
    """A third of each item's likes are stray, and the attention should pass over their items."""
    rows = liked_by_their_own(rng, 6)
    for item in TRAINED:
        rows += given_by(rng, item + rng.integers(1, N_TASTES), 3, item)
    task, mix, seen = task_of(rows), ripple_layers.SparseMemory.mix, []
    model = train("ripple", task, dimension=32)

    def record(memory, attention):
        seen.append((memory.value_edges.columns.view_as(attention), attention))
        return mix(memory, attention)

    monkeypatch.setattr(ripple_layers.SparseMemory, "mix", record)
    model.block(task.feedback, quick=True)
    tails, attention = (each[:N_TRAINED] for each in seen[0])
    items = torch.tensor(TRAINED)[:, None]
    is_other, is_stray = tails != items, tails % N_TASTES != items % N_TASTES
    stray_attention = (attention * is_stray).sum() / (attention * is_other).sum()
    assert stray_attention < 0.75 * is_stray.sum() / is_other.sum()


def test_sigformer_needs_signs_to_tell_an_item_s_fans_from_those_who_dislike_it(rng):
    """One taste tries each probe, and the next dislikes it. Nobody likes it."""
    task, later = task_of(liked_by_their_own(rng, 12)), []
    for item in PROBES:
        later += given_by(rng, item, 5, item, Kind.TRIED)
        later += given_by(rng, item + 1, 10, item, Kind.DISLIKE)
    likes = [(user, item, Kind.LIKE) for user, item, _ in later]
    assert probes_placed("sigformer", task, later, **NOISY) > 0.8
    assert probes_placed("sigformer", task, later, **NOISY, negative_edges=False) < 0.4
    assert probes_placed("sigformer", task, likes, **NOISY) < 0.4


def test_sigformer_needs_its_path_encoding_when_the_wrong_people_try_an_item(rng):
    """The spectral encoding also sees signs, so it is off."""

    def rows(items):
        for item in items:
            yield from given_by(rng, item, 10, item)
            yield from given_by(rng, item + rng.integers(1, N_TASTES), 14, item, Kind.TRIED)

    task, later = task_of(list(rows(TRAINED))), list(rows(PROBES))
    common = {**NOISY, "learning_rate": 0.1, "spectral_encoding": False, "beta": 0}
    assert probes_placed("sigformer", task, later, **common) > 0.7
    assert probes_placed("sigformer", task, later, **common, path_encoding=False) < 0.4


def test_sigformer_needs_its_spectral_encoding_when_negative_edges_must_cancel_likes(rng):
    """Another taste likes each probe a little more than its own does, but also only tries it.
    Attention by path can at best ignore those edges, while the signed spectrum subtracts them.
    The published form is used, since it starts with the encoding at full strength."""
    task, later = task_of(liked_by_their_own(rng, 16)), []
    for item in PROBES:
        others = given_by(rng, item + rng.integers(1, N_TASTES), 13, item)
        later += given_by(rng, item, 8, item) + others[:9]
        later += [(user, item, Kind.TRIED) for user, _, _ in others[9:]]
    common = {
        "recipe": "paper",
        "gamma": -0.5,
        "eigenvectors": 8,
        "depth": 1,
        "walk_length": 1,
        "epochs": 20,
    }
    assert probes_placed("sigformer", task, later, **common) > 0.7
    assert probes_placed("sigformer", task, later, **common, spectral_encoding=False) < 0.5
