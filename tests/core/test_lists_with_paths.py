"""Every kind of list carries the path term: searched, precomputed, cut, similar and audience."""

import numpy as np
import pytest

from tests.support.bundles import random_model
from tests.support.catalogues import full_sort, indexed, named
from tests.support.graphs import artifacts_with_paths
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.lists.click import click_probabilities
from whyrec.lists.recommender import ListOptions, Recommender
from whyrec.score.breakdown import breakdown
from whyrec.score.ranking import rank_exactly

N_ITEMS, N_USERS, N_MAKERS = 1200, 200, 150


@pytest.fixture(scope="module", params=[10**9, 0], ids=["flat", "compressed"])
def bundle(request, tmp_path_factory):
    """Simulated: makers have 8 items each, and the embeddings know nothing of them."""
    rng = np.random.default_rng(0)
    items = [f"i{item}" for item in range(N_ITEMS)]
    feedback = [
        (f"u{user}", items[item], "like")
        for user in range(N_USERS)
        for item in rng.choice(N_ITEMS, rng.integers(1, 6), replace=False)
    ]
    facts = [(id_, "maker", f"m{item % N_MAKERS}") for item, id_ in enumerate(items)]
    folder, model = tmp_path_factory.mktemp("paths"), random_model(N_ITEMS, rng)
    bundle = artifacts_with_paths(
        folder, items, feedback, facts, attend=lambda *_: 1.0, weight=5.0, model=model
    )
    return indexed(bundle, flat_limit=request.param)


def share_of_exact_top_10(bundle, histories, lists):
    exact = rank_exactly(bundle.scorer, histories, 10)
    return np.mean([np.isin(best.items, one.items) for best, one in zip(exact, lists, strict=True)])


def test_searched_and_precomputed_lists_hold_the_items_that_paths_raise(bundle):
    recommender, rng = Recommender(Catalogue(bundle)), np.random.default_rng(1)
    fresh = [History.of(rng.choice(N_ITEMS, 3, replace=False).tolist()) for _ in range(100)]
    lists = recommender.recommend_many([(history, ListOptions()) for history in fresh])
    assert share_of_exact_top_10(bundle, fresh, lists) >= 0.99
    by_paths = [
        np.isin(one.items % N_MAKERS, history.items % N_MAKERS)
        for history, one in zip(fresh, lists, strict=True)
    ]
    assert np.mean(by_paths) > 0.5
    trained = [bundle.histories[user] for user in range(N_USERS)]
    lists = [recommender.precomputed(user, ListOptions()) for user in range(N_USERS)]
    assert share_of_exact_top_10(bundle, trained, lists) >= 0.99


def test_a_cut_takes_just_that_facts_paths_out_of_a_trained_users_list(bundle):
    catalogue, history = Catalogue(bundle), bundle.histories[0]
    recommender, maker = Recommender(catalogue), int(history.items[0]) % N_MAKERS
    options = ListOptions(k=20, without=(("maker", f"m{maker}"), ("maker", "never met")))
    expected = dict(full_sort(catalogue, history, ListOptions()))
    for item in set(range(maker, N_ITEMS, N_MAKERS)) - set(history.items.tolist()):
        expected[f"i{item}"] -= breakdown(catalogue.scorer, history, item).shares["paths"]
    best = sorted(expected.items(), key=lambda pair: -pair[1])[:20]

    assert recommender.precomputed(0, options) is None
    cut = named(catalogue, recommender.recommend(history, options))

    assert cut == [(id_, pytest.approx(score, abs=1e-4)) for id_, score in best]
    assert cut != named(catalogue, recommender.recommend(history, ListOptions(k=20)))


def test_similar_items_audiences_and_clicks_follow_paths(bundle):
    recommender, item = Recommender(Catalogue(bundle)), int(bundle.histories[0].items[0])
    similar = recommender.similar(item, ListOptions(k=5)).items
    assert (similar % N_MAKERS == item % N_MAKERS).all()

    sibling = (item + N_MAKERS) % N_ITEMS
    histories = [bundle.histories[user] for user in range(N_USERS)]
    scores = bundle.scorer.all_scores(bundle.scorer.queries(histories))[:, sibling]
    scores[[sibling in history.items for history in histories]] = -np.inf
    assert recommender.audience(sibling, 5).items.tolist() == (-scores).argsort()[:5].tolist()

    others = np.setdiff1d(np.arange(N_ITEMS), [item])
    chances = click_probabilities(bundle, bundle.scorer, History.of([item]), others)
    assert chances[others % N_MAKERS == item % N_MAKERS].mean() > 1.5 * chances.mean()


def test_an_added_item_is_raised_by_its_facts_and_raises_others(bundle):
    edits = {f"new{n}": ItemEdit(facts=[("maker", f"m{n}")]) for n in range(30)}
    catalogue = Catalogue(bundle).edited(edits)
    # Changing an added item's facts moves it, and enough changes renumber all of them.
    for step in range(4):
        catalogue = catalogue.edited(
            {f"new{n}": ItemEdit(facts=[("maker", f"m{n + step + 40}")]) for n in range(1, 30)}
        )
    recommender, new = Recommender(catalogue), catalogue.require("new0")
    for history in (History.of([0]), History.of([new]), History.of([44])):
        found = named(catalogue, recommender.recommend(history, ListOptions()))
        assert found == full_sort(catalogue, history, ListOptions())[:10]
    assert new in recommender.recommend(History.of([0]), ListOptions()).items
    assert catalogue.require("new1") in recommender.recommend(History.of([44]), ListOptions()).items
    assert recommender.similar(new, ListOptions(k=1)).items[0] % N_MAKERS == 0
