import time

import pytest

from tests.support.datasets import facts, feedback, load, skipped
from whyrec.errors import DataError
from whyrec.live.records import Deletion, Event, user_hash
from whyrec.training.data.live_rows import ItemEdit, LiveRows

JANUARY_31 = 1_706_659_200


def one_user(column, values, separator=","):
    rows = (f'u{separator}{n}{separator}"{value}"\n' for n, value in enumerate(values))
    return separator.join(["user", "item", f"{column}\n"]) + "".join(rows)


@pytest.mark.parametrize(
    ("column", "likes", "tried"),
    [
        ("rating", [3.5, 5], [0.5, 3]),
        ("rating", [7, 10], [1, 6]),
        ("rating", [70, 95], [5, 69]),
        ("rating", [3], [1, 2]),
        ("rating", [4, 10], [-10, 3]),
        ("rating", ["4 stars"], ["1 star"]),
        ("rating", ["4,5"], ["3,0"]),
        ("rating", ["Like"], ["skipped"]),
        ("label", [1, "TRUE", "yes"], [0, -1, "false"]),
        ("event", ["View", "add_to_cart", "purchase", "like"], ["skip"]),
    ],
)
def test_what_counts_as_a_like(tmp_path, column, likes, tried):
    dataset = load(tmp_path, one_user(column, likes + tried))
    assert list(feedback(dataset).values()) == ["like"] * len(likes) + ["tried"] * len(tried)


def test_one_mistyped_rating_does_not_stretch_the_scale(tmp_path):
    for n_good in (10, 300):
        dataset = load(tmp_path, one_user("rating", [1, 5] * n_good + [45]))
        assert dataset.summary.like_threshold == 3.5
        assert "'45' on line" in dataset.summary.text()


def test_the_train_files_scale_holds_for_the_others(tmp_path):
    files = {"train.csv": one_user("rating", [10, 2]), "valid.csv": one_user("rating", [5, 4])}
    assert not load(tmp_path, files).valid.is_like.any()
    assert load(tmp_path, files, like_threshold=5).valid.is_like.tolist() == [True, False]


def test_unreadable_ratings_are_reported(tmp_path):
    assert skipped(load(tmp_path, one_user("rating", [5, "", "good", "inf"]))) == {
        "no rating": [3],
        "the rating cannot be read, as in 'good'": [4, 5],
    }


def test_ratings_in_a_label_column_are_refused(tmp_path):
    text = one_user("label", [1, 5])
    with pytest.raises(DataError, match=r"'5' on line 3.*--column rating=label"):
        load(tmp_path, text)
    assert load(tmp_path, text, columns={"rating": "label"}).rows.is_like.tolist() == [False, True]


def test_unknown_event_names_are_refused_until_mapped(tmp_path):
    text = one_user("event", ["view", "Pinned", "ping"])
    with pytest.raises(DataError, match=r"'Pinned' \(1\).*--other-events ignore"):
        load(tmp_path, text)
    mapped = load(tmp_path, text, event_names={"pinned": "cart"}, other_events="ignore")
    assert mapped.rows.strengths.tolist() == pytest.approx([0.4, 0.7])


def test_repeats_merge_by_authority_then_time_then_the_like(tmp_path):
    rows = (
        "user,item,event,rating,time\n"
        "u,a,dislike,,1\nu,a,view,,2\n"
        "u,b,purchase,,1\nu,b,skip,,2\n"
        "u,c,,5,1\nu,c,,1,2\n"
        "u,d,like,,1\nu,d,dislike,,1\n" + "u,e,view,,1\n" * 5
    )
    dataset = load(tmp_path, rows)
    assert list(feedback(dataset).values()) == ["dislike", "like", "tried", "like", "like"]
    assert dataset.summary.counts["merged"] == 8
    assert "--repeats" in dataset.summary.text()


def test_a_return_cancels_its_purchase(tmp_path):
    dataset = load(tmp_path, "user,item,quantity\nu,a,2\nu,a,-2\nu,b,3\nu,b,-1\nu,c,-1\nu,d,0\n")
    assert feedback(dataset) == {("u", "b"): "like"}
    assert skipped(dataset) == {
        "a quantity of zero": [7],
        "returns, undos and impressions, which are no feedback by themselves": [3, 5, 6],
        "purchases that were wholly returned": [2],
    }
    events = load(tmp_path, "user,item,event\nu,a,buy\nu,a,refund\nu,a,view\n")
    assert events.rows.strengths.tolist() == pytest.approx([0.4])


@pytest.mark.parametrize(
    "spelling",
    [
        *(JANUARY_31 * 1000**n for n in range(4)),
        *("2024-01-31", "2024/01/31", "20240131", "45322", "31/01/2024", "1/31/24 12:00 AM"),
        *("31.01.2024 00:00", "31 Jan 2024", "January 31, 2024", "31-Jan-24"),
        *("2024-01-31T00:00:00Z", "2024-01-31 02:00:00.000+02:00", "2024-01-31 00:00:00 UTC"),
    ],
)
def test_times_in_their_usual_spellings(tmp_path, spelling):
    assert load(tmp_path, one_user("date", [spelling])).rows.times.tolist() == [JANUARY_31]


def test_a_date_and_a_time_column_join(tmp_path):
    dataset = load(tmp_path, "user,item,Date,Time\nu,a,2024-01-31,01:00\n")
    assert dataset.rows.times.tolist() == [JANUARY_31 + 3600]


def test_day_or_month_first_is_settled_by_the_column_or_a_flag(tmp_path):
    february_1 = JANUARY_31 + 86_400
    assert (
        load(tmp_path, one_user("date", ["01/02/2024", "31/01/2024"])).rows.times[0] == february_1
    )
    text = one_user("date", ["02/01/2024"])
    with pytest.raises(DataError, match=r"interactions\.csv.*'02/01/2024' on line 2.*--date-order"):
        load(tmp_path, text)
    assert load(tmp_path, text, date_order="mdy").rows.times[0] == february_1
    with pytest.raises(DataError, match="holds both"):
        load(tmp_path, one_user("date", ["31/01/2024", "01/31/2024"]))


def test_future_times_count_as_now(tmp_path):
    before = time.time()
    assert before <= load(tmp_path, one_user("date", ["2999-01-01"])).rows.times[0] <= time.time()


def test_a_fraction_or_thousands_needs_a_flag(tmp_path):
    text = one_user("rating", ["4.125", "1"], ";")
    with pytest.raises(DataError, match=r"'4\.125' on line 2.*--decimal"):
        load(tmp_path, text)
    assert load(tmp_path, text, decimal=".").summary.like_threshold == 3.5


def test_live_events_undos_and_deletions_join_the_train_file(tmp_path):
    files = {
        "train.csv": "user,item,time\nann,a,10\nann,b,10\ngone,a,10\ngone,b,\ngone,c,99999999999\n"
        "back,a,10\nback,b,90000\n",
        "valid.csv": "user,item\nann,c\ngone,c\n",
    }
    live = LiveRows(
        events=[
            Event("ann", "a", "dislike", 20),
            Event("ann", "c", "like", 20),
            Event("new", "fresh", "view", 20),
            Event("ann", "b", "undo", 20),
            Event("ann", "c", "undo", 20),
            Event("new", "fresh", "undo", 15),
        ],
        deletions={user_hash(user): Deletion(20 * 10**6) for user in ("gone", "back")},
    )
    dataset = load(tmp_path, files, live)
    assert dataset.inventory.user_ids == ["ann", "back", "new"]
    assert feedback(dataset) == {
        ("ann", "a"): "dislike",
        ("back", "b"): "like",
        ("new", "fresh"): "like",
    }
    assert skipped(dataset) == {
        "the user was deleted": [4, 5, 6, 7],
        "taken back by an undo": [3],
    }


def test_an_edit_outranks_the_files(tmp_path):
    files = {
        "ratings.csv": "user,item\nu,a\n",
        "items.csv": "item,title,hidden,price\na,A,yes,1.5\nb,B,yes,2.5\n",
        "kg.csv": "head,relation,tail\na,brand,Old\nb,brand,Old\n",
    }
    edits = {
        "a": ItemEdit("New", [("brand", "Acme"), ("price", "2.5")], hidden=False),
        "b": ItemEdit(),
        "c": ItemEdit("Added"),
    }
    dataset = load(tmp_path, files, LiveRows(edits=edits))
    assert dataset.inventory.titles == ["New", "B", "Added"]
    assert dataset.inventory.hidden.tolist() == [False, True, False]
    assert facts(dataset) == {
        ("item:a", "brand", "Acme"),
        ("item:a", "price", "price 2.5"),
        ("item:b", "brand", "Old"),
        ("item:b", "price", "price 2.5"),
    }
