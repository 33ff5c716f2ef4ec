"""The served path term, against a sum over every path of a small graph."""

from collections import defaultdict

import numpy as np
import pytest

from tests.support.bundles import flat
from whyrec.history import History
from whyrec.score.blend import TermWeights
from whyrec.score.formula import Context, HistoryBatch
from whyrec.score.part import AddedItems
from whyrec.score.parts.path_steps import MAX_ARRIVALS, N_LINKED
from whyrec.score.parts.paths import Paths
from whyrec.storage.graph import FactGraph
from whyrec.training.parts.paths.steps import Chains, Steps
from whyrec.training.parts.paths.tables import path_arrays

N_ITEMS, N_NODES = 12, 20


def term_of(facts, n_items, n_nodes, rng):
    graph = FactGraph.of(*np.array(facts).T, n_nodes)
    steps = Steps.of(graph, n_items)
    attention = rng.uniform(0.1, 1, (len(steps), 2)).astype(np.float32)
    arrays = path_arrays(graph, steps, Chains.of(steps), attention, np.zeros(n_items))
    return Paths(arrays, TermWeights(weights=flat(1.0)), n_items), steps, attention


def random_term(seed):
    """Facts from items to entities, between items and between entities."""
    rng = np.random.default_rng(seed)
    ends = [rng.integers([0, N_ITEMS], [N_ITEMS, N_NODES - 2]) for _ in range(18)]
    ends += [rng.choice(N_ITEMS, 2, replace=False) for _ in range(5)]
    ends += [N_ITEMS + rng.choice(N_NODES - N_ITEMS, 2, replace=False) for _ in range(7)]
    facts = sorted({(head, rng.integers(3), tail) for head, tail in ends})
    return term_of(facts, N_ITEMS, N_NODES, rng)


def every_path(steps, attention, start):
    """(item, the relation and node that it arrives by, the product of attention)."""
    onward = defaultdict(list)
    columns = steps.heads, steps.tails, steps.relations, steps.edges, attention
    for head, *rest in zip(*columns, strict=True):
        onward[head].append(rest)
    reached = [(node, leaving) for node, _, _, (leaving, _) in onward[start]]
    for first, amount in [pair for pair in reached if pair[0] >= N_ITEMS]:
        for second, _, _, (along, _) in onward[first]:
            reached.append((second, amount * along))
            further = [(n, a[0]) for n, _, _, a in onward[second] if n != first]
            reached += [(third, amount * along * more) for third, more in further]
    for item in set(range(N_ITEMS)) - {start}:
        for tail, relation, edge, (_, arriving) in onward[item]:
            for node, amount in reached:
                if node == tail and edge >= 0:
                    yield item, (relation // 2, tail), amount * arriving


def state_of(term, like, without=()):
    return term.prepare(HistoryBatch([History.of(like)], None, [Context(tuple(without))]))[0]


def scores_of(term, state):
    scores = np.zeros((1, term.n_items), np.float32)
    term.add_to([state], scores)
    return scores[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_term_is_the_sum_of_every_path_that_is_not_cut(seed):
    term, steps, attention = random_term(seed)
    like, items = [0, 3, 4, 9], np.arange(N_ITEMS)
    paths = [path for start in like for path in every_path(steps, attention, start)]
    for without in [[], *([fact] for fact in {fact for _, fact, _ in paths})]:
        kept = [(item, amount / 2) for item, fact, amount in paths if fact not in without]
        expected = pytest.approx(np.bincount(*zip(*kept, strict=True), N_ITEMS), abs=1e-5)
        state = state_of(term, like, without)
        share = term.split(state, items)

        assert scores_of(term, state) == expected
        assert share.total == expected
        assert [
            term.walks(state, i, share.by_entry[i]).contributions.sum() for i in items
        ] == expected


def test_an_added_item_takes_the_mean_attention_of_its_entity():
    facts = [(0, 0, 3), (1, 0, 3), (2, 0, 4), (2, 1, 5), (1, 1, 5)]
    term, steps, attention = term_of(facts, 3, 6, np.random.default_rng(0))
    # Item 3 shares node 3 with two items, and node 4 with one. Item 4's relation is unknown.
    added = AddedItems(5, np.array([3, 3, 4]), np.array([0, 0, -1]), np.array([3, 4, 3]))
    extended = term.with_items(added)
    own = attention[steps.tails == 3]
    leaving, arriving = own.mean(axis=0)

    from_trained = scores_of(extended, state_of(extended, [0]))
    assert from_trained[:3] == pytest.approx(scores_of(term, state_of(term, [0])))
    assert from_trained[3:] == pytest.approx([own[0, 0] * arriving, 0])
    from_added = scores_of(extended, state_of(extended, [3]))
    assert from_added == pytest.approx([*(leaving * own[:, 1]), leaving * arriving, 0, 0])
    cut = scores_of(extended, state_of(extended, [0, 3], [(0, 3)]))
    assert cut == pytest.approx([0, 0, leaving * arriving / 2**0.5, 0, 0], abs=1e-6)


def test_a_hub_links_an_item_to_a_bounded_number_of_others():
    n_items = 2 * MAX_ARRIVALS
    facts = [(item, 0, n_items) for item in range(n_items)]
    term, _, attention = term_of(facts, n_items, n_items + 1, np.random.default_rng(0))
    term = term.with_items(AddedItems(n_items + 1, *np.array([[n_items], [0], [n_items]])))

    for start in (0, n_items):
        raised = np.flatnonzero(scores_of(term, state_of(term, [start])))
        most_attended = [item for item in np.argsort(-attention[:, 1]) if item != start]
        assert set(raised) == set(most_attended[:N_LINKED])
