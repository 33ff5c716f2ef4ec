import numpy as np
import polars as pl
import pytest

from tests.support.datasets import everything, load
from whyrec.training.data.split import MAX_TARGETS, split_dataset

DAY = 86_400


def log(n_users, n_each, *, times="spread", n_items=60):
    """Simulated views, of which some repeat."""
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(n_users), n_each)
    frame = pl.DataFrame({"user": users, "item": rng.integers(n_items, size=len(users))})
    days = {
        "spread": rng.random(len(users)) * 300,
        "baskets": rng.integers(8, size=len(users)) + users / n_users,
        "one after another": users + rng.random(len(users)),
        "january or june": np.where(users % 2, 150, 0) + rng.random(len(users)) * 30,
    }
    return frame.with_columns(time=1.6e9 + days[times] * DAY) if times else frame


def split_of(folder, frame, seed=0, **options):
    dataset = load(folder, frame.write_csv(), **options)
    return dataset, split_dataset(dataset, np.random.default_rng(seed))


def pairs(rows):
    return set(zip(rows.users.tolist(), rows.items.tolist(), strict=True))


@pytest.mark.parametrize("times", ["spread", "baskets", "one after another", None])
def test_a_held_out_pair_is_nowhere_in_what_is_known(tmp_path, times):
    dataset, split = split_of(tmp_path, log(250, 20, times=times))
    assert dataset.summary.counts["merged"] > 500
    for part in (split.valid, split.test):
        assert len(pairs(part.targets)) == len(part.targets) > 100
        assert not pairs(part.targets) & (pairs(split.train) | pairs(part.history))
        assert set(part.targets.users) <= set(part.history.users)
    assert not pairs(split.test.targets) & pairs(split.valid.targets)
    assert len(pairs(split.train)) == len(split.train)
    assert pairs(split.refit) == pairs(dataset.events)


@pytest.mark.parametrize("times", ["spread", "january or june"])
def test_no_training_event_is_later_than_a_held_out_one(tmp_path, times):
    _, split = split_of(tmp_path, log(300, 20, times=times))
    assert split.by_time
    assert split.train.times.max() < split.valid.targets.times.min()
    assert split.valid.targets.times.max() < split.test.targets.times.min()


@pytest.mark.parametrize("times", ["spread", "baskets", "one after another"])
def test_a_history_is_earlier_than_its_targets(tmp_path, times):
    _, split = split_of(tmp_path, log(250, 20, times=times))
    for part in (split.valid, split.test):
        for user in set(part.targets.users):
            known, wanted = (
                rows.times[rows.users == user] for rows in (part.history, part.targets)
            )
            assert known.max() < wanted.min()


def test_users_who_are_new_in_a_window_get_their_earlier_events(tmp_path):
    _, split = split_of(tmp_path, log(600, 60, times="one after another", n_items=5000))
    assert split.by_time
    assert not set(split.test.targets.users) & set(split.train.users)
    assert np.bincount(split.test.targets.users).max() == MAX_TARGETS
    assert np.median(np.unique(split.test.history.users, return_counts=True)[1]) == 60 - MAX_TARGETS


def test_too_few_users_in_a_window_holds_out_each_users_latest(tmp_path):
    _, split = split_of(tmp_path, log(100, 20, times="one after another"))
    assert not split.by_time
    assert "each user's latest events" in split.method
    assert len(set(split.test.targets.users)) > 80


def test_with_repeats_a_second_purchase_is_a_target(tmp_path):
    _, split = split_of(tmp_path, log(250, 20), repeats=True)
    assert pairs(split.valid.targets) & pairs(split.valid.history)
    assert split.train.times.max() < split.valid.targets.times.min()


def test_too_little_data_trains_on_every_row(tmp_path):
    dataset, split = split_of(tmp_path, log(2, 5))
    assert split.valid is split.test is None
    assert pairs(split.train) == pairs(dataset.events)
    assert "too little data" in split.method


def test_the_split_depends_on_the_seed_and_not_on_row_order(tmp_path):
    frame = log(100, 20, times=None)
    targets = pairs(split_of(tmp_path, frame)[1].test.targets)
    assert pairs(split_of(tmp_path, frame.reverse())[1].test.targets) == targets
    assert pairs(split_of(tmp_path, frame, seed=1)[1].test.targets) != targets


@pytest.mark.parametrize("valid", [{"valid.csv": "user,item,rating\n0,70,5\n"}, {}])
def test_nothing_but_the_test_part_depends_on_the_test_file(tmp_path, valid):
    train = log(100, 20, times=None).with_columns(rating=5)
    files = {"train.csv": train.write_csv(), "kg.csv": "head,relation,tail\n!new,by,Ann\n", **valid}
    seen = train["item"][0]
    results = []
    for rows in ("1,1,5\n", f"!who,!new,10\n0,{seen},5\n"):
        dataset = load(tmp_path, files | {"test.csv": "user,item,rating\n" + rows})
        split = split_dataset(dataset, np.random.default_rng(0))
        results.append((everything(dataset), pairs(split.train), pairs(split.valid.targets)))
    assert results[0] == results[1]
    ids = dataset.inventory
    assert pairs(split.test.targets) == {
        (ids.n_users, ids.n_items),
        (0, ids.item_ids.index(str(seen))),
    }
    assert pairs(split.test.history) == pairs(dataset.rows)
    assert (split.refit is None) == bool(valid)
