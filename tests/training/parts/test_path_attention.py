"""On simulated fans of makers, the trained attention finds the makers and not the noise."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support.graphs import CPU, fans_of_makers, interactions, inventory
from whyrec.training.parts import paths
from whyrec.training.parts.paths import fitting
from whyrec.training.parts.paths.network import Attention, PathScores
from whyrec.training.parts.paths.steps import Chains, Steps
from whyrec.training.parts.paths.tables import path_arrays
from whyrec.training.recipes import resolve_settings
from whyrec.training.tensors.task import Task

N_USERS, N_MAKERS, N_ITEMS = 600, 20, 400


def world(**options):
    return fans_of_makers(n_users=N_USERS, n_makers=N_MAKERS, **options)


def fitted(rows, facts, *assignments, previous=None):
    torch.manual_seed(0)
    task = Task(inventory(N_USERS, N_ITEMS, facts), rows, None, False, CPU)
    settings = resolve_settings("default", None, list(assignments))
    return paths.fit(SimpleNamespace(task=task, settings=settings, previous=previous))


def share_within_makers(learned):
    [arrays] = learned.terms["paths"].tables
    is_same_maker = arrays.items // 20 == np.arange(N_ITEMS)[:, None] // 20
    return arrays.scores[is_same_maker].sum() / arrays.scores.sum()


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, 0.999), ({"noise_relations": (0, 0, 0)}, 0.85), ({"hops": 4}, 0.999)],
)
def test_trained_paths_join_the_items_of_a_maker_and_uniform_ones_do_not(options, least):
    rows, facts, _ = world(**options)

    assert share_within_makers(fitted(rows, facts)) > least
    assert share_within_makers(fitted(rows, facts, "kgat.attention=false")) < 0.4


def test_there_is_no_term_where_every_fact_is_noise_or_paths_are_off():
    rows, facts, _ = world()

    assert not fitted(rows, facts[facts[:, 1] > 0]).terms
    assert not fitted(rows, facts, "blend.paths=false").terms
    assert not fitted(rows, facts[:0]).terms


def test_no_target_is_among_the_likes_that_features_are_made_from(monkeypatch):
    seen, features, train = [], fitting.step_features, fitting.train_attention

    def pairs(feedback):
        return set((feedback.edges.rows * N_ITEMS + feedback.edges.columns).tolist())

    def spy_on_features(steps, likes):
        seen.append((features(steps, likes), pairs(likes)))
        return seen[-1][0]

    def spy_on_training(steps, chains, given, data):
        [known] = [known for made, known in seen if made is given]
        assert pairs(data.targets)
        assert not pairs(data.targets) & (known | pairs(data.visible))
        return train(steps, chains, given, data)

    monkeypatch.setattr(fitting, "step_features", spy_on_features)
    monkeypatch.setattr(fitting, "train_attention", spy_on_training)
    assert fitted(*world()[:2]).terms


def test_one_like_each_is_too_little_to_train_on_and_still_gives_paths():
    learned = fitted(interactions([0, 1], [0, 1]), [(0, 0, N_ITEMS), (2, 0, N_ITEMS)])

    assert learned.terms["paths"].tables[0].items[0, 0] == 2


def test_what_is_trained_is_what_is_served():
    rows, facts, _ = world(hops=4)
    graph = inventory(N_USERS, N_ITEMS, [*facts, (0, 5, 1), (2, 5, 1)]).graph
    steps = Steps.of(graph, N_ITEMS)
    chains, likes = Chains.of(steps), Task(inventory(N_USERS, N_ITEMS), rows, None, False, CPU)
    features = fitting.step_features(steps, likes.feedback)
    network = Attention(features._replace(is_random=torch.zeros_like(features.is_random)))
    for parameter in network.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    attention = network(features.table, torch.from_numpy(steps.relations)).detach().numpy()
    served = path_arrays(graph, steps, chains, attention, np.zeros(N_ITEMS))

    scores = PathScores(steps, chains, features.table, network)
    trained = scores(np.array([0]), torch.ones(1, 1), np.arange(N_ITEMS)).detach().numpy()[:, 0]
    expected = np.bincount(served.items[0], served.scores[0], N_ITEMS)
    assert trained[1:] == pytest.approx(expected[1:], rel=1e-4)
