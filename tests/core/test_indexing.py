"""Compressed indices, on a catalogue that is just large enough to be given them."""

import subprocess
import sys
import weakref

import faiss
import numpy as np
import pytest

from tests.support.bundles import make_artifacts, plain_model
from tests.support.catalogues import clustered_bundle, facts_of, full_sort, indexed, named
from whyrec.history import History
from whyrec.indexing.compression import IndexBuilder
from whyrec.indexing.plans import share_found
from whyrec.items.catalogue import Catalogue, ItemEdit
from whyrec.lists.recommender import ListOptions, Recommender
from whyrec.score.ranking import rank_exactly
from whyrec.search.candidates import follow, plain_requests, plan_for
from whyrec.search.indices import Indices
from whyrec.search.report import RetrievalPlan
from whyrec.storage.bundle import Bundle

N_ITEMS, N_USERS = 1500, 1100
WITHOUT_FAISS = "import sys; sys.modules['faiss'] = None; "


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compressed")
    return indexed(clustered_bundle(folder, N_ITEMS, N_USERS, hidden=["i3"]), flat_limit=0)


def test_both_indices_are_compressed_and_by_inner_product(bundle):
    search = Indices(bundle)
    assert search.report.item_index == search.report.user_index == "PQ24x4fs"
    assert (search.item_index.ntotal, search.user_index.ntotal) == (N_ITEMS, N_USERS)
    assert search.item_index.metric_type == faiss.METRIC_INNER_PRODUCT
    assert not any(plan.is_scan for plan in [*search.report.plans[:3], search.report.wide_plan])
    assert min(search.report.precomputed_recall, search.report.audience_recall) >= 0.99


@pytest.mark.parametrize("n_disliked", [0, 2])
def test_new_histories_get_the_exact_top_ten_with_exact_scores(bundle, n_disliked):
    rng, scorer = np.random.default_rng(1), bundle.scorer
    histories = []
    for start in rng.integers(N_ITEMS - 40, size=300):
        items = (start + rng.permutation(40)).tolist()
        histories.append(History.of(items[:5], dislike=items[5 : 5 + n_disliked]))
    lists = Recommender(Catalogue(bundle)).recommend_many([(h, ListOptions()) for h in histories])
    exact = [best.items for best in rank_exactly(scorer, histories, 10, bundle.hidden)]
    assert share_found(exact, [ranked.items for ranked in lists], 10) >= 0.99
    for history, (items, scores) in zip(histories, lists, strict=True):
        assert np.array_equal(scores, scorer.scores(scorer.query(history), items))
        assert not {3, *history.items} & set(items)


def test_histories_of_unrelated_items_get_the_exact_top_ten(bundle):
    rng = np.random.default_rng(2)
    histories = [History.of(rng.permutation(N_ITEMS)[:10].tolist()) for _ in range(200)]
    lists = Recommender(Catalogue(bundle)).recommend_many([(h, ListOptions()) for h in histories])
    exact = [best.items for best in rank_exactly(bundle.scorer, histories, 10, bundle.hidden)]
    assert share_found(exact, [ranked.items for ranked in lists], 10) >= 0.99


def test_a_list_of_a_hundred_needs_no_scan_and_is_nearly_exact(bundle, monkeypatch):
    histories = [History.of(bundle.histories[user].items.tolist()) for user in range(200)]
    exact = [best.items for best in rank_exactly(bundle.scorer, histories, 100, bundle.hidden)]
    monkeypatch.setattr(bundle.scorer, "all_scores", None)
    recommender = Recommender(Catalogue(bundle))
    lists = recommender.recommend_many([(h, ListOptions(k=100)) for h in histories])
    assert share_found(exact, [ranked.items for ranked in lists], 100) >= 0.99
    assert len(recommender.recommend(histories[0], ListOptions(diversity=0.5)).items) == 10


def test_an_unusual_request_gets_no_fewer_candidates_than_its_length_needs(bundle):
    indices = Indices(bundle)
    indices.report.plans = [RetrievalPlan(n_indexed=900, n_shortlisted=1)]
    indices.report.wide_plan = RetrievalPlan(n_indexed=5, n_shortlisted=70)
    plan = plan_for(indices, History.of([1, 2], dislike=[3]), 0)
    assert (plan.n_indexed, plan.n_shortlisted) == (900, 70)


def test_no_list_depends_on_the_others_in_its_batch(bundle):
    rng, catalogue = np.random.default_rng(3), Catalogue(bundle)
    catalogue = catalogue.edited({"new": ItemEdit(facts=facts_of(1)), "i9": ItemEdit(hidden=True)})
    requests = []
    for row in range(120):
        items = rng.permutation(N_ITEMS)[: rng.choice([0, 1, 6, 40, 300])].tolist()
        history = History.of(items[row % 4 :] + [N_ITEMS] * (row % 5 == 0), items[1 : row % 4])
        history = History.of(items[2:], items[1:2], items[:1]) if row % 7 == 0 else history
        requests.append((history, ListOptions(k=[10, 60, 130][row % 3])))
    recommender = Recommender(catalogue)
    for request, ranked in zip(requests, recommender.recommend_many(requests), strict=True):
        assert named(catalogue, ranked) == named(catalogue, recommender.recommend(*request))


def test_the_index_is_skipped_only_for_a_history_whose_shortlists_agree(bundle):
    search = Indices(bundle)
    plan = RetrievalPlan(n_indexed=30, n_shortlisted=20, agreement=0.4, n_agreed=60)
    histories = History.of([10, 11, 12, 13]), History.of([10, 400, 800, 1200])
    requests = plain_requests(bundle.scorer, histories)
    found = follow(search, [plan, plan], requests, bundle.hidden)
    assert [len(set(items)) for items in found] == [60, 50]


def test_pages_miss_nothing_even_when_the_search_does(bundle):
    catalogue = Catalogue(bundle).edited({"new": ItemEdit(facts=facts_of(1))})
    catalogue.indices.report.plans = [RetrievalPlan(n_indexed=20, n_shortlisted=0)]
    catalogue.indices.deep_plan = RetrievalPlan(n_indexed=80, n_shortlisted=0)
    recommender, history = Recommender(catalogue), History.of([5, 300, 900])
    expected = full_sort(catalogue, history, ListOptions())
    pages = [ListOptions(), ListOptions(15, 10), ListOptions(50, 25), ListOptions(925, 75)]
    pages.append(ListOptions(1000, 1000))
    paged = [
        one for page in pages for one in named(catalogue, recommender.recommend(history, page))
    ]
    assert paged != expected
    assert sorted(paged) == sorted(expected)


@pytest.mark.parametrize(
    "options",
    [
        ListOptions(filters=("size:7", "colour:red")),
        ListOptions(exclude=tuple(f"i{item}" for item in range(500))),
        ListOptions(include_seen=True),
    ],
)
def test_options_that_the_plans_were_not_measured_on(bundle, options):
    catalogue, history = Catalogue(bundle), History.of([5, 6, 7])
    expected = full_sort(
        catalogue, history, options, lambda id_: not options.filters or int(id_[1:]) % 150 == 57
    )
    assert named(catalogue, Recommender(catalogue).recommend(history, options)) == expected[:10]


def test_requests_that_need_a_scan_are_known_beforehand(bundle, monkeypatch):
    monkeypatch.setattr("whyrec.lists.recommender.SMALL_TABLE", 0)
    is_quick = Recommender(Catalogue(bundle)).is_quick
    assert is_quick(History.of([5]), ListOptions(k=20))
    assert is_quick(History.of(), ListOptions())
    assert not is_quick(History.of([5]), ListOptions(k=21))
    assert not is_quick(History.of(dislike=[5]), ListOptions())
    assert not is_quick(History.of([5]), ListOptions(filters=("size:7",)))


def test_replaced_model_is_freed_without_the_garbage_collector(bundle):
    catalogue = Catalogue(Bundle(bundle.folder))
    Recommender(catalogue).recommend(History.of([5]), ListOptions(filters=("size:7",)))
    embeddings = weakref.ref(catalogue.scorer.vectors.item_embeddings)
    del catalogue
    assert embeddings() is None


def test_list_is_full_when_nearly_everything_is_hidden(bundle):
    edits = {f"i{item}": ItemEdit(hidden=True) for item in range(N_ITEMS - 12)}
    catalogue, history = Catalogue(bundle).edited(edits), History.of([5])
    ranked = Recommender(catalogue).recommend(history, ListOptions())
    assert named(catalogue, ranked) == full_sort(catalogue, history, ListOptions())[:10]


def test_compressed_index_ranks_by_inner_product():
    rng = np.random.default_rng(0)
    embeddings = np.vstack([[[1, 1], [3, 2]], -rng.random((2000, 2))]).astype(np.float32)
    embeddings[2:200] = rng.uniform(-1, 3, (198, 1)) * [1, -1]
    builder = IndexBuilder(np.tile(embeddings[:200], (8, 1)), rng.random((100, 2), np.float32), 8)
    builder.add(embeddings)
    assert builder.index.search(np.ones((1, 2), np.float32), 2)[1].tolist() == [[1, 0]]


def test_search_that_misses_too_much_is_refused(tmp_path):
    """Embeddings differ by far less than a 4-bit code can tell, beside a few that dwarf them."""
    embeddings = np.zeros((4000, 2))
    embeddings[:, 0] = np.random.default_rng(0).permutation(4000) * 1e-6
    embeddings[:50, 0] = np.linspace(-100, -1, 50)
    feedback = [(f"u{user}", str(user), "like") for user in range(51)]
    model = plain_model(embeddings, history=np.ones((4000, 2)))
    bundle = make_artifacts(tmp_path, list(map(str, range(4000))), feedback, model=model)
    catalogue, history = Catalogue(indexed(bundle, flat_limit=0)), History.of([1])
    assert all(plan.is_scan for plan in catalogue.indices.report.plans)
    ranked = Recommender(catalogue).recommend(history, ListOptions())
    assert named(catalogue, ranked) == full_sort(catalogue, history, ListOptions())[:10]


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_without_faiss_the_bundle_is_left_as_it_is(tmp_path):
    before = clustered_bundle(tmp_path, 60, 5)
    python(WITHOUT_FAISS + "import whyrec.indexing.__main__", before.folder)
    assert Bundle(before.folder).manifest == before.manifest


def test_precomputed_list_needs_no_faiss_and_indexing_no_torch(bundle):
    code = (
        "import sys, whyrec.cli; whyrec.cli.build_cli()(standalone_mode=False);"
        "print('faiss' in sys.modules); import whyrec.indexing.build; print('torch' in sys.modules)"
    )
    lines = python(code, "recommend", "u1", "--artifacts", bundle.folder.parents[1]).splitlines()
    assert (len(lines), lines[-2:]) == (13, ["False", "False"])
