"""The sequence part learns a simulated order, and stays out where there is none."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.graphs import CPU, interactions, inventory, planted_task
from whyrec import load
from whyrec.score.parts.sequence import StepWeights
from whyrec.storage import versions
from whyrec.training.data.options import ReadOptions
from whyrec.training.data.split import history_for_test
from whyrec.training.dataset import Holdout
from whyrec.training.evaluation.users import EvaluationUsers
from whyrec.training.fitting.fitted import fit_task
from whyrec.training.learning.process_group import ProcessGroup
from whyrec.training.learning.trainer import Trainer
from whyrec.training.parts.sequence.switching import order_matters
from whyrec.training.parts.sequence.timelines import Timelines, successor_scores
from whyrec.training.pipeline import Job, run_training
from whyrec.training.recipes import resolve_settings
from whyrec.training.report.alone import block_alone
from whyrec.training.tensors.task import Task

N_USERS, N_ITEMS, N_STEPS, DAY = 600, 80, 8, 86_400


def walks():
    """Users walk round a ring of items, one a day. Each step goes forward, by 1 or else by 2 to 4.

    An item is liked as often with those behind it as with those ahead, so only order can tell.
    """
    rng, shape = np.random.default_rng(0), (N_USERS, N_STEPS)
    strides = np.where(rng.random(shape) < 0.7, 1, rng.integers(2, 5, shape))
    items = (rng.integers(N_ITEMS, size=(N_USERS, 1)) + strides.cumsum(axis=1)) % N_ITEMS
    users, steps = np.divmod(np.arange(items.size), N_STEPS)
    return interactions(users, items.ravel(), times=steps * DAY)


def ring_task():
    rows = walks()
    is_last = rows.times == rows.times.max()
    valid = Holdout(rows[~is_last], rows[is_last])
    return Task(inventory(N_USERS, N_ITEMS), valid.history, valid, False, CPU)


def fitted(task, *assignments):
    settings = resolve_settings(None, None, ["models=none", "sequence.dimension=32", *assignments])
    return fit_task(task, settings, Trainer(ProcessGroup(CPU), 0))


def test_a_planted_order_is_found_by_the_part_and_missed_without_it():
    task = ring_task()
    users = EvaluationUsers.of(task.valid, N_USERS, task.inventory.hidden)

    def first_place_hits(scorer):
        return users.evaluate(scorer).per_user("recall", 1).mean()

    model = fitted(task)
    assert first_place_hits(model.scorer) > 0.66  # The best possible is about 0.7.
    assert first_place_hits(block_alone(model, "sequence")) > 0.6
    assert first_place_hits(fitted(task, "sequence.enabled=false").scorer) < 0.55
    step_weights = model.scorer.arrays["sequence"].step_weights
    assert step_weights[0] > 2 * step_weights[1:].max()


def test_the_part_stays_off_without_times_or_with_meaningless_ones():
    ring = ring_task()
    times = np.random.default_rng(0).permutation(ring.rows.times)
    rows = replace(ring.rows, times=times)
    assert order_matters(ring)
    assert not order_matters(replace(ring, rows=rows, valid=Holdout(rows, ring.valid.targets)))
    assert not order_matters(planted_task())
    blend = fitted(planted_task(timed=True)).scorer.blend
    assert [block.name for block in blend.blocks] == ["spectrum"]
    assert "successors" not in blend.terms


def tied_rows():
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((12, 9)) < 0.5)
    times = rng.choice([np.nan, 1, 2, 3, 4, 5], len(users))
    return interactions(users, items, rng.random(len(users)) < 0.2, times)


def test_training_sees_before_each_target_what_serving_would():
    likes = (rows := tied_rows())[rows.is_like]
    timelines = Timelines(rows, np.random.default_rng(0))
    positions, owners, steps = timelines.before(timelines.targets, 20)
    times, served = np.nan_to_num(likes.times), StepWeights(np.arange(20.0))
    expected, found = {}, {}
    for user, item, time in zip(likes.users, likes.items, times, strict=True):
        if len(earlier := likes[(likes.users == user) & (times < time)]):
            expected[user, item] = dict(
                zip(earlier.items, served.of_likes(earlier.users, earlier.times), strict=True)
            )
    for place, target in enumerate(timelines.targets):
        pairs = zip(
            timelines.items[positions[owners == place]], steps[owners == place], strict=True
        )
        found[timelines.users[target], timelines.items[target]] = dict(pairs)
    assert found == expected


def test_successors_are_counted_forward_only():
    rows = interactions([0, 0, 0, 1, 1], [2, 0, 1, 2, 0], times=[1, 2, 3, 1, 2])
    expected = np.zeros((3, 3))
    expected[2, 0] = 4**-0.5 * 4**-0.3 * (3**-0.3 + 2**-0.3)
    expected[2, 1] = 4**-0.5 * 3**-0.3 * 3**-0.3 / 2
    expected[0, 1] = 4**-0.5 * 3**-0.3 * 3**-0.3
    found = successor_scores(Timelines(rows, np.random.default_rng(0)), 3)
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("train_times", "valid_times", "n_rows"),
    [([1, 2], [3], 3), ([1, 3], [2], 2), ([1, 1], [1], 2), ([1, 2], None, 2), (None, [3], 2)],
)
def test_valid_rows_join_the_test_history_only_after_a_split_by_time(
    train_times, valid_times, n_rows
):
    known = interactions([0, 0], [0, 2], times=train_times)
    assert len(history_for_test(known, interactions([0], [1], times=valid_times))) == n_rows


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("ring"), walks()
    start = 1_600_000_000
    lines = [
        f"u{user},i{item},{start + time:.0f}"
        for user, item, time in zip(rows.users, rows.items, rows.times, strict=True)
    ]
    (folder / "events.csv").write_text("\n".join(["user,item,timestamp", *lines]))
    settings = resolve_settings(None, None, ["models=none", "sequence.dimension=32"])
    run_training(Job(folder / "events.csv", folder / "out", ReadOptions(), device="cpu"), settings)
    return folder / "out"


def test_a_served_list_follows_the_order_of_the_history_and_says_so(artifacts):
    model = load(artifacts)
    for history, following in ((["i10", "i40"], "i41"), (["i40", "i10"], "i11")):
        [top] = model.recommend(history=history, k=1, explain=True).items
        assert top.item == following
        assert top.reason.endswith(
            f"{history[-1]}, and people often choose something like this next."
        )
    unordered = [model.recommend(like=like).items for like in (["i10", "i40"], ["i40", "i10"])]
    assert [entry.item for entry in unordered[0]] == [entry.item for entry in unordered[1]]


def test_the_served_model_lets_only_events_after_training_start_a_session(artifacts):
    blend = versions.open_current(artifacts).manifest.blend
    assert blend.session_since == 1_600_000_000 + (N_STEPS - 1) * DAY
