"""Events mean the same in a file, in the live data, and in both at once."""

import time

import numpy as np
import polars as pl
import pytest

from whyrec.feedback import TYPE_NAMES
from whyrec.live.records import Deletion, Event, key_of_id, user_hash, with_keys
from whyrec.training.data.event_log import MAX_ITEMS_FROM_ONE_USER, number_events
from whyrec.training.data.live_rows import LiveRows

DAY = 86_400
COLUMNS = {"user": pl.String, "item": pl.String, "type": pl.String, "time": pl.Float64}


def numbered(rows, posted=(), **live):
    frame = pl.DataFrame([("other", "a", "like", 0), *rows], COLUMNS, orient="row")
    events = with_keys(Event(*event) for event in posted)
    return number_events({"interactions": frame}, LiveRows(events, **live), pl.Series(["a"]))


def standing(result, user="u"):
    own = result.events[np.array(result.user_ids.to_list())[result.events.users] == user]
    return [TYPE_NAMES[type_] for type_ in own.types]


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        (["purchase", "dislike", "return"], ["dislike"]),
        (["purchase", "purchase", "return"], ["purchase"] * 2),
        (["return", "purchase"], ["purchase"]),
        (["purchase", "return", "return", "purchase"], ["purchase"]),
        (["like", "purchase", "undo", "view"], ["view"]),
    ],
)
def test_every_way_of_dividing_events_between_sources_gives_one_result(types, expected):
    events = [("u", "a", type_, 2 * DAY * place) for place, type_ in enumerate(types)]
    for sources in np.ndindex(*[3] * len(events)):
        pairs = list(zip(events, sources, strict=True))
        in_file, posted = ([e for e, source in pairs if source != other] for other in (0, 1))
        assert standing(numbered(in_file, posted)) == expected, sources


@pytest.mark.parametrize(
    ("file_times", "n_events"),
    [([None, None], 2), ([None] * 3, 3), ([DAY, DAY], 2), ([DAY + 9 * 3600], 2), ([9 * DAY], 3)],
)
def test_a_purchase_that_is_both_posted_and_exported_counts_once(file_times, n_events):
    posted = [("u", "a", "purchase", DAY + seconds) for seconds in (100, 200)]
    result = numbered([("u", "a", "interaction", at) for at in file_times], posted)
    assert len(standing(result)) == n_events


def test_an_id_joins_a_row_to_its_posted_event_at_any_distance():
    frame = pl.DataFrame(
        {"user": "u", "item": "a", "type": "like", "time": 0.0, "id": ["1", "1", "2"]}
    )
    live = LiveRows([Event("u", "a", "like", 9 * DAY, key_of_id("1"))])
    result = number_events({"interactions": frame}, live, pl.Series(["a"]))
    assert result.events.times.tolist() == [0, 9 * DAY]


def test_rows_in_a_local_time_ahead_of_utc_do_not_bring_a_deleted_user_back():
    deleted = time.time() - 3 * DAY
    rows = [("u", "a", "like", deleted + 14 * 3600), ("back", "a", "like", deleted + 2 * DAY)]
    deletions = dict.fromkeys(map(user_hash, ["u", "back"]), Deletion(round(deleted * 1e6)))
    assert numbered(rows, deletions=deletions).user_ids.to_list() == ["back", "other"]


def test_made_up_items_stay_out_until_a_second_user_meets_them():
    junk = [("bot", f"junk{n}", "view", 0) for n in range(MAX_ITEMS_FROM_ONE_USER + 2)]
    result = numbered([], [*junk, ("u", "junk0", "view", 0), ("u", "new", "view", 0)])
    assert result.item_ids.to_list() == ["a", "junk0", "new"]
    assert "101 items that only one user's feedback names" in result.notes[-1]
    many_bots = [(f"bot{n // 50}", f"junk{n}", "view", 0) for n in range(5000)]
    assert len(numbered([], many_bots).item_ids) == 1001
