"""The measures and the protocol, on cases worked by hand."""

import numpy as np
import pytest

from whyrec.feedback import Kind
from whyrec.score.blend import Blend
from whyrec.score.formula import ItemVectors
from whyrec.score.parts.popularity import TypicalItem
from whyrec.score.scoring import Scorer
from whyrec.training.comparisons.questions import plain_answer
from whyrec.training.comparisons.without import muted
from whyrec.training.dataset import Holdout, Interactions
from whyrec.training.evaluation import metrics
from whyrec.training.evaluation.rules import Rule
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.report.figures import Estimate
from whyrec.training.report.measuring import Meter, Trial, click_figures

LIKE, TRIED, DISLIKE = Kind
N_ITEMS = 30
NONE_HIDDEN = np.zeros(N_ITEMS, bool)


def rows(*triples):
    users, items, kinds = np.array(sorted(triples), np.int32).reshape(-1, 3).T
    n = len(users)
    ones, undated = np.ones(n, np.float32), np.full(n, np.nan)
    return Interactions(users, items, kinds.astype(np.uint8), ones, np.zeros(n, np.uint8), undated)


def in_index_order(repeats=False):
    """Lists item 0 first, then item 1, and so on. Its one block is stored, for 2 users."""
    blend = Blend(blocks=[], popularity={"likes": [1] * 6}, repeats=repeats)
    column = -np.arange(N_ITEMS, dtype=np.float32)[:, None]
    vectors = ItemVectors(column, column[:, :0], column[:, :0])
    return Scorer(blend, vectors, {"popularity": TypicalItem(np.zeros(1))})


def evaluated(history, targets, hidden=NONE_HIDDEN, repeats=False):
    panel = EvaluationUsers.of(Holdout(history, targets), 2, hidden)
    return panel.evaluate(in_index_order(repeats))[np.argsort(panel.users)]


def test_one_hit_of_three_at_rank_one():
    hits, n_targets = np.array([[True, False, False]]), np.array([3])
    assert metrics.ndcg(hits, n_targets) == pytest.approx([0.4693], abs=5e-5)
    for measure in (metrics.recall, metrics.precision, metrics.f1):
        assert measure(hits, n_targets) == pytest.approx([1 / 3])


def test_the_ideal_list_is_no_longer_than_the_list():
    hits, n_targets = np.array([[True, True], [False, True]]), np.array([9, 1])
    assert metrics.ndcg(hits, n_targets) == pytest.approx([1, 1 / np.log2(3)])
    assert metrics.f1(hits, n_targets) == pytest.approx([4 / 11, 2 / 3])


def test_click_measures():
    chances, labels = np.array([0.9, 0.5, 0.5, 0.2]), np.array([True, True, False, False])
    assert metrics.auc(chances, labels) == 3.5 / 4
    assert metrics.log_loss(chances, labels) == pytest.approx(-np.log(0.9 * 0.5 * 0.5 * 0.8) / 4)


def test_intervals_hold_the_true_mean_95_times_in_100():
    samples = np.random.default_rng(0).random((2000, 200))
    held = [abs(sample.mean() - 0.5) <= metrics.margin(sample) for sample in samples]
    assert np.mean(held) == pytest.approx(0.95, abs=0.015)
    assert metrics.margin(samples[0, :3]) is None


def test_every_user_with_a_like_is_evaluated_and_unreachable_likes_are_misses():
    history = rows((0, 0, LIKE), (0, 1, TRIED), (1, 5, LIKE))
    past_the_catalogue, newcomer = N_ITEMS + 3, 7
    targets = rows(
        *[(0, item, LIKE) for item in (0, 2, past_the_catalogue)],
        (1, 0, TRIED),
        (newcomer, 1, LIKE),
    )
    outcome = evaluated(history, targets)
    assert outcome.lists[:, :3].tolist() == [[2, 3, 4], [0, 1, 2]]
    assert outcome.history_lengths.tolist() == [2, 0]
    assert outcome.per_user("recall") == pytest.approx([1 / 3, 1])
    assert outcome.per_user("ndcg") == pytest.approx([0.4693, 1 / np.log2(3)], abs=5e-5)


def test_repeats_and_hidden_items():
    history, hidden = rows((0, 0, LIKE), (0, 1, DISLIKE)), np.arange(N_ITEMS) == 2
    outcome = evaluated(history, rows((0, 0, LIKE), (0, 2, LIKE)), hidden, repeats=True)
    assert outcome.lists[0, :2].tolist() == [0, 3]
    assert outcome.headline()["recall@20"] == 0.5


def test_the_popular_list_counts_likes_and_leaves_out_seen_and_hidden_items():
    train = rows(
        (0, 9, LIKE), (1, 9, LIKE), (1, 8, LIKE), (1, 7, LIKE), (0, 6, TRIED), (1, 6, TRIED)
    )
    panel = EvaluationUsers.of(Holdout(train, rows((0, 8, LIKE))), 2, np.arange(N_ITEMS) == 7)
    assert panel.evaluate_popularity(train, repeats=False).lists[0, :2].tolist() == [8, 0]
    assert panel.evaluate_popularity(train, repeats=True).lists[0, :2].tolist() == [9, 8]


def test_coverage_groups_and_items_that_were_not_liked():
    history = rows(*[(0, item, LIKE) for item in range(5)])
    targets = rows((0, 5, LIKE), (0, 6, TRIED), (0, 29, DISLIKE), (1, 29, LIKE))
    outcome, names = evaluated(history, targets), [*map(str, range(N_ITEMS))]
    trial = Trial(None, 2, outcome, outcome, Rule(), outcome)
    ranking = Meter(names, names, NONE_HIDDEN, False).ranking("test", trial)
    assert ranking.whyrec.coverage == 25 / 30
    assert ranking.whyrec.not_liked.value == 0.5
    assert [(g.history, g.whyrec.measures["recall@20"].value) for g in ranking.groups] == [
        ("none", 0),
        ("5 to 14", 1),
    ]
    assert (ranking.most_listed[0].item, ranking.most_listed[0].share) == ("5", 1)
    assert Meter(names, names, NONE_HIDDEN, True).quality(outcome).not_liked is None


def test_click_figures_leave_out_learned_pairs_and_unknown_items():
    scorer = in_index_order()
    targets = rows(
        (0, 0, TRIED), (0, 1, LIKE), (0, 9, TRIED), (0, 99, LIKE), (7, 2, TRIED), (7, 3, LIKE)
    )

    def predict(history, items):
        return 0.7 + scorer.scores(scorer.query(history), items) / 20

    click = click_figures(predict, Holdout(rows((0, 0, LIKE)), targets), scorer, 2, relative=False)
    assert (click.n_rows_left_out, click.all_users.n_rows) == (2, 4)
    assert (click.all_users.auc, click.all_users.accuracy) == (0.75, 0.75)
    assert (click.users_with_a_like.n_rows, click.users_with_a_like.auc) == (2, 1)


def test_without_negative_feedback_its_items_still_count_as_seen():
    holdout = muted(Holdout(rows((0, 0, DISLIKE), (0, 1, LIKE)), rows((0, 2, LIKE))))
    assert holdout.history.strengths.tolist() == [0, 1]
    assert evaluated(holdout.history, holdout.targets).lists[0, 0] == 2


@pytest.mark.parametrize(
    ("value", "margin", "opening"),
    [(0.02, 0.01, "Yes."), (0.02, 0.03, "Not meas"), (-0.02, 0.01, "No,"), (0.5, None, "There")],
)
def test_an_answer_follows_the_interval(value, margin, opening):
    gain = dict.fromkeys(("ndcg@20", "recall@20"), Estimate(value=value, margin=margin))
    assert plain_answer(gain).startswith(opening)
