from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.bundles import make_artifacts, plain_model
from tests.support.catalogues import clustered_bundle, facts_of, full_sort, indexed, named
from whyrec.errors import RequestError
from whyrec.history import History
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.lists.eligibility import why_empty
from whyrec.lists.recommender import ListOptions, Recommender

N_ITEMS, N_USERS = 200, 30
BOTH = pytest.mark.parametrize("prepare", [lambda bundle: bundle, indexed], ids=["scan", "faiss"])


def recommender_for(tmp_path, prepare, keys, liked, history=None):
    feedback = [("u", str(item), "like") for item in liked]
    items = list(map(str, range(len(keys))))
    bundle = make_artifacts(tmp_path, items, feedback, model=plain_model(keys, history))
    return Recommender(Catalogue(prepare(bundle)))


def both_lists(recommender, options):
    """The trained user's list, which is the same when it is computed for a stranger."""
    trained = recommender.catalogue.bundle.histories[0]
    ranked = recommender.recommend(trained, options)
    computed = recommender.recommend(History.of(trained.items.tolist()), options)
    assert named(recommender.catalogue, ranked) == named(recommender.catalogue, computed)
    return ranked


@BOTH
def test_five_unseen_items_give_five_results(tmp_path, prepare):
    keys = np.random.default_rng(0).normal(size=(12, 4))
    ranked = both_lists(recommender_for(tmp_path, prepare, keys, range(7)), ListOptions(k=50))
    assert sorted(ranked.items) == [7, 8, 9, 10, 11]
    assert np.isfinite(ranked.scores).all()


@BOTH
def test_best_items_already_seen(tmp_path, prepare):
    keys = np.arange(200, 0, -1)[:, None]
    ranked = both_lists(recommender_for(tmp_path, prepare, keys, range(150)), ListOptions())
    assert ranked.items.tolist() == list(range(150, 160))


@BOTH
@pytest.mark.parametrize("n_items", [3, 300])
def test_inner_product_decides_and_not_distance(tmp_path, prepare, n_items):
    keys = np.vstack([[[1, 1], [1, 1], [3, 2]], -np.arange(2 * n_items - 6).reshape(-1, 2)])
    ranked = both_lists(recommender_for(tmp_path, prepare, keys, [0]), ListOptions(k=2))
    assert ranked.items.tolist() == [2, 1]
    assert ranked.scores * 2**0.5 == pytest.approx([5, 2])


@BOTH
@pytest.mark.parametrize("n_tied", [25, 125])
def test_tied_scores_page_without_repeats_or_gaps(tmp_path, prepare, n_tied):
    keys = np.tile(np.random.default_rng(0).normal(size=37), (n_tied + 1, 1))
    recommender = recommender_for(tmp_path, prepare, keys, [0])
    offsets = range(0, n_tied + 10, 10)
    pages = [both_lists(recommender, ListOptions(offset=offset)).items for offset in offsets]
    assert [len(page) for page in pages[-4:]] == [10, 10, 5, 0]
    assert np.concatenate(pages).tolist() == list(range(1, n_tied + 1))


@pytest.fixture(scope="module", params=["scan", "faiss", "repeats"])
def bundle(request, tmp_path_factory):
    hidden = [f"i{item}" for item in range(0, N_ITEMS, 9)]
    folder, repeats = tmp_path_factory.mktemp("lists"), request.param == "repeats"
    bundle = clustered_bundle(folder, N_ITEMS, N_USERS, hidden=hidden, repeats=repeats)
    return bundle if request.param == "scan" else indexed(bundle)


item_ids = st.integers(0, N_ITEMS + 30).map("i{}".format)
edits = st.none() | st.builds(
    ItemEdit,
    facts=st.none() | st.integers(0, 5).map(facts_of),
    hidden=st.none() | st.booleans(),
)
FILTERS = {
    (): lambda facts: True,
    ("colour:red",): lambda facts: facts.get("colour") == "red",
    ("colour:red", "colour:blue"): lambda facts: facts.get("colour") in ("red", "blue"),
    ("colour:green", "size:..4"): lambda facts: (
        facts.get("colour") == "green" and int(facts["size"]) <= 4
    ),
}
options = st.builds(
    ListOptions,
    k=st.integers(1, 60),
    offset=st.sampled_from([0, 0, 0, 10, 45, 170]),
    exclude=st.lists(item_ids, max_size=8).map(tuple),
    filters=st.sampled_from([(), (), *FILTERS]),
    include_seen=st.booleans(),
)


@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(st.lists(st.dictionaries(item_ids, edits, max_size=25), max_size=3), st.data())
def test_lists_agree_with_a_full_sort(bundle, rounds, data):
    catalogue = Catalogue(bundle)
    for changes in rounds:
        catalogue = catalogue.edited(changes)
    made_up = st.lists(st.integers(0, len(catalogue) - 1), unique=True, max_size=9).map(
        lambda items: History.of(items[:5], items[5:7], items[7:])
    )
    histories = made_up | st.integers(0, N_USERS - 1).map(bundle.histories.__getitem__)
    requests = data.draw(st.lists(st.tuples(histories, options), min_size=1, max_size=4))

    def facts(item_id):
        index = catalogue.index(item_id)
        trained = facts_of(index) if index < N_ITEMS else []
        edited = catalogue.edit_of(index).facts
        return dict(trained if edited is None else edited)

    recommender = Recommender(catalogue)
    for (history, asked), ranked in zip(
        requests, recommender.recommend_many(requests), strict=True
    ):
        passes = FILTERS[asked.filters]
        expected = full_sort(catalogue, history, asked, lambda id_, test=passes: test(facts(id_)))
        assert named(catalogue, ranked) == expected[asked.offset : asked.depth]
        if history.user_index is not None and (
            quick := recommender.precomputed(history.user_index, asked)
        ):
            assert named(catalogue, quick) == named(catalogue, ranked)


def test_stored_list_gives_way_when_it_runs_short(tmp_path):
    catalogue = Catalogue(indexed(clustered_bundle(tmp_path, N_ITEMS, N_USERS)))
    top = Recommender(catalogue).precomputed(0, ListOptions(k=45))
    catalogue = catalogue.edited({f"i{item}": ItemEdit(hidden=True) for item in top.items})
    recommender, history = Recommender(catalogue), catalogue.bundle.histories[0]
    assert recommender.precomputed(0, ListOptions(k=5)) is not None
    assert recommender.precomputed(0, ListOptions()) is None
    ranked = recommender.recommend(history, ListOptions())
    assert named(catalogue, ranked) == full_sort(catalogue, history, ListOptions())[:10]


def test_added_item_joins_a_stored_list_only_through_its_filter(tmp_path):
    keys, facts = np.linspace(0.1, 0, 80)[:, None], [(str(i), "kind", "old") for i in range(1, 80)]
    keys[0] = 9
    feedback, facts = [("u", "0", "like")], [*facts, ("0", "kind", "best")]
    items = list(map(str, range(80)))
    bundle = indexed(make_artifacts(tmp_path, items, feedback, facts, model=plain_model(keys)))
    recommender = Recommender(Catalogue(bundle).edited({"new": ItemEdit(facts=[("kind", "best")])}))
    assert recommender.precomputed(0, ListOptions(k=2)).items.tolist() == [80, 1]
    assert recommender.precomputed(0, ListOptions(k=2, filters=("kind:old",))).items.tolist() == [
        1,
        2,
    ]


def test_changed_strength_is_not_served_the_stored_list(bundle):
    catalogue = Catalogue(bundle)
    trained = max((bundle.histories[user] for user in range(N_USERS)), key=len)
    changed = replace(trained, strengths=np.linspace(0.1, 1, len(trained), dtype=np.float32))
    ranked = Recommender(catalogue).recommend(changed, ListOptions())
    assert named(catalogue, ranked) == full_sort(catalogue, changed, ListOptions())[:10]


@pytest.mark.parametrize(
    ("asked", "liked", "reason"),
    [
        (ListOptions(), [0, 1, 2], "Every item has been seen."),
        (ListOptions(exclude=("c",)), [0, 1], "Every item has been seen or excluded."),
        (ListOptions(filters=("colour:pink",)), [0], "No item matches 'colour:pink'."),
        (ListOptions(filters=("colour:red",)), [0], "that matches the filters has been seen."),
        (ListOptions(offset=2), [0], "past the end of the list, which has a length of 2."),
    ],
)
def test_empty_list_says_why(tmp_path, asked, liked, reason):
    bundle = make_artifacts(tmp_path, "abc", [("u", "a", "like")], [("a", "colour", "red")])
    recommender, history = Recommender(Catalogue(bundle)), History.of(liked)
    assert not len(recommender.recommend(history, asked).items)
    assert why_empty(recommender.catalogue, history, asked).endswith(reason)


@pytest.mark.parametrize(
    "bad",
    [
        {"k": 0},
        {"k": 1001},
        {"offset": -1},
        {"diversity": float("nan")},
        {"exclude": ("a",) * 1001},
    ],
)
def test_options_past_a_limit_are_refused(bad):
    with pytest.raises(RequestError, match="must be from"):
        ListOptions(**bad)


def test_diversity_reaches_a_second_taste(tmp_path):
    keys = [
        [1, 0.9],
        *([1 - i / 100, 0] for i in range(10)),
        *([0, 1 - i / 100] for i in range(10)),
    ]
    recommender = recommender_for(tmp_path, indexed, [*keys, [-1, -1]], [0])
    assert both_lists(recommender, ListOptions(k=2)).items.tolist() == [1, 2]
    assert both_lists(recommender, ListOptions(k=2, diversity=0.5)).items.tolist() == [1, 11]


def test_varied_pages_are_cut_from_one_order(bundle):
    recommender, history = Recommender(Catalogue(bundle)), bundle.histories[1]
    whole = recommender.recommend(history, ListOptions(k=N_ITEMS, diversity=0.6)).items.tolist()
    plain = recommender.recommend(history, ListOptions(k=N_ITEMS)).items.tolist()
    pages = [ListOptions(k=7, offset=offset, diversity=0.6) for offset in range(0, 300, 7)]
    paged = [item for page in pages for item in recommender.recommend(history, page).items]
    assert paged == whole != plain
    assert sorted(whole) == sorted(plain)


def test_similar_items_are_of_the_same_group(bundle):
    ranked = Recommender(Catalogue(bundle)).similar(41, ListOptions(k=5))
    assert (ranked.items // 20).tolist() == [2] * 5
    assert 41 not in ranked.items


@pytest.mark.parametrize("item_id", ["i41", "new"])
def test_audience_is_the_best_users_who_may_be_given_the_item(bundle, item_id):
    catalogue = Catalogue(bundle).edited({"new": ItemEdit(facts=facts_of(1))})
    scores = {}
    for user in range(N_USERS):
        listed = dict(full_sort(catalogue, bundle.histories[user], ListOptions()))
        if item_id in listed:
            scores[user] = listed[item_id]
    best = sorted(scores, key=scores.get, reverse=True)
    deleted = {bundle.users[best[0]], "never-trained"}
    ranked = Recommender(catalogue).audience(catalogue.require(item_id), 5, deleted)
    assert ranked.items.tolist() == best[1:6]
    assert ranked.scores.tolist() == [scores[user] for user in best[1:6]]
