"""Exports in the shapes of real ones, with invented values."""

import re
import shlex
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import pytest
from typer.testing import CliRunner

from tests.support.datasets import facts, feedback, load, skipped
from whyrec.cli import build_cli
from whyrec.errors import DataError
from whyrec.feedback import TYPE_NAMES
from whyrec.training.data.table import AmbiguousDataError

N = 240
RANDOM = np.random.default_rng(0)
USERS = RANDOM.integers(20, size=N)
ITEMS = RANDOM.integers(30, size=N)
SECONDS = 1_700_000_000 + 4000 * np.arange(N)


def dates(seconds):
    return [str(np.datetime64(int(each), "s")).replace("T", " ") for each in seconds]


def choice(*values):
    return [values[n] for n in np.random.default_rng(len(values)).integers(len(values), size=N)]


CELLS = {
    "user": [f"u{n}" for n in USERS],
    "item": [f"i{n}" for n in ITEMS],
    "session": [f"s{user}-{n // 80}" for n, user in enumerate(USERS)],
    "order": [f"{1000 + 10 * user + n // 80}" for n, user in enumerate(USERS)],
    "date": dates(SECONDS),
    "unix": SECONDS,
    "stars": choice(1, 2, 3, 3, 4, 4, 4, 5, 5),
    "counts": RANDOM.geometric(0.15, N) ** 2,
    "few": choice(1, 1, 1, 2, 3),
    "flag": choice(0, 1),
    "money": RANDOM.integers(100, 9000, N) / 100,
    "events": choice("view", "view", "add_to_cart", "purchase"),
    "odd_events": choice("view", "pinned", "a=b", "-1", "it's"),
    "codes": choice(1, 2, 3, 4),
    "status": choice("paid", "paid", "refunded"),
    "odd_status": choice("paid", "with courier"),
    "channel": choice("web", "ios"),
    "user_name": [f"Person {n}" for n in USERS],
    "user_city": [f"City {n % 6}" for n in USERS],
    "user_date": dates(1_000_000_000 + 86_400 * USERS),
    "item_name": [f"Thing {n}" for n in ITEMS],
    "item_kind": [f"Kind {n % 4}" for n in ITEMS],
    "item_date": dates(1_000_000_000 + 86_400 * 400 * (ITEMS % 20)),
    "item_mean": 3 + ITEMS % 20 / 10,
    "review": [f"Opinion {n}" for n in range(N)],
    "unrated_0": choice(0, 0, 0, 0, 0, 0, 4, 6, 7, 8, 10),
    "unrated_minus": choice(-1, 4, 6, 7, 8, 10),
    "unrated_99": choice(99, 1, 2, 3, 4, 5),
    "gaps": choice(None, None, 4, 5, 1),
    "rare_item": [f"x{n}" if n % 5 == 0 else None for n in ITEMS],
    "short_date": choice("01/02/2024", "03/04/2024"),
}


def export(columns, **options):
    """A CSV from `name:cells` pairs, where `cells` is a key of CELLS."""
    pairs = (each.strip().rpartition(":") for each in columns.split(","))
    return pl.DataFrame({name: CELLS[cells] for name, _, cells in pairs}).write_csv(**options)


def types(dataset):
    return [TYPE_NAMES[code] for code in dataset.log.types]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("buyer_user_id:user, dim_product_sk:item", {}),
        ("user:user, item:item, event_id:review, event:events", {"event_id", "event"}),
        ("visitorid:user, itemid:item, watched_on:date", {"time"}),
        ("user:user, item:item, wann:date", {"time"}),
        ("user:user, item:item, signup_date:user_date, release_date:item_date", {}),
        ("user:user, item:item, play_ts:unix, birth_date:user_date", {"time"}),
        ("user:user, item:item, rating_given:stars", {"rating"}),
        ("user:user, item:item, average_rating:item_mean, day_of_week:stars", {}),
        ("user:user, item:item, rating:item_mean", {}),
        ("user:user, item:item, watch_time:counts", {"count"}),
        ("userID:user, artistID:item, weight:counts", {"count"}),
        ("user:user, item:item, type:item_kind", {}),
        ("user:user, item:item, log_type:events", {"event"}),
        ("user:user, item:item, outcome:status", {"status"}),
        ("user:user, item:item, status:user_city, state:user_city", {}),
        ("user_id:user, asin:item, title:review, rating:stars", {"rating"}),
        ("customer_id:user, sku:item, name:item_name", {"title"}),
        ("customer_id:user, sku:item, name:user_name", {}),
        ("personId:user, contentId:item, sessionId:session, client:channel", {"session"}),
        ("customer:user, product:item, order_no:order, qty:few", {"basket", "quantity"}),
        ("session_id:session, item_id:item, device:channel", {"session"}),
    ],
)
def test_roles_come_from_names_and_values_together(tmp_path, columns, expected):
    chosen = load(tmp_path, export(columns)).summary.files[0].columns
    names = [each.strip().rpartition(":")[0] for each in columns.split(",")]
    assert (chosen.pop("user"), chosen.pop("item")) == (names[0], names[1])
    assert set(chosen) == set(expected)
    assert set(chosen.values()) <= {names[0], *names[2:]}


AMBIGUOUS = {
    "'bewertung' may be the rating": export("user:user, item:item, bewertung:stars"),
    "'value' may be the rating": export("user:user, item:item, value:stars"),
    "'time' is named like the time": export("user:user, item:item, time:counts"),
    "'date' is named like the time": export("user:user, item:item, date:item_date"),
    "'y' may be the label": export("user:user, item:item, y:flag"),
    "'was' may be the event": export("user:user, item:item, was:events"),
    "'t' may be the time": export("user:user, item:item, t:unix"),
    "'rating' is named like the rating": export("user:user, item:item, rating:counts"),
    "'client' is named like the user": export("client:channel, item:item, kunden_nr:user"),
    "'kunde' may be the person": export("session:session, item:item, kunde:user"),
    "could be column 'a_date' or 'b_date'": export(
        "user:user, item:item, a_date:date, b_date:unix"
    ),
    "could be column 'sku' or 'product_id'": export("user:user, sku:item, product_id:order"),
    "no user or item column": export("kunde:user, artikel:item"),
    "'pinned'": export("user:user, item:item, event:odd_events"),
    "'behavior_type' holds names": export("user:user, item:item, behavior_type:codes"),
    "'with courier'": export("user:user, item:item, order status:odd_status"),
    "is 0 on": export("user:user, item:item, rating:unrated_0"),
    "is -1 on": export("user:user, item:item, rating:unrated_minus"),
    "is 99 on": export("user:user, item:item, rating:unrated_99"),
    "no rating": export("user:user, item:item, rating:gaps"),
    "no item": export("user:user, sku:rare_item, product name:item_name"),
    "a label is 0 or 1": export("user:user, item:item, label:stars"),
    "the day or the month": export("user:user, item:item, date:short_date"),
    "not a time": export("user:user, item:item, time:review"),
    "fraction or thousands": "user;item;rating\nu;a;4.125\nu;b;1\n",
    "5 columns and no header": export(
        "a:user, b:item, c:unix, d:stars, e:channel", include_header=False
    ),
    "the user could be column 'user' or 'user'": "user,user,item\na,x,1\na,y,2\n",
    "could be the interactions": {
        "jan.csv": export("user:user, item:item"),
        "feb.csv": export("user:user, item:item"),
    },
    "events-1.csv": {
        name: export("user:user, item:item")
        for name in ("events-1.csv", "events-2.csv", "orders.csv")
    },
    "could be the items table": {
        "ratings.csv": export("user:user, item:item"),
        "items.csv": "item\ni1\n",
        "movies.csv": "item\ni2\n",
    },
    "'wer', 'item'": {
        "views.csv": export("wer:user, item:item"),
        "orders.csv": export("kunde:user, item:item"),
    },
}


def check(*arguments):
    result = CliRunner().invoke(
        build_cli(), ["check", "--json", *arguments], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return orjson.loads(result.stdout)


@pytest.mark.parametrize("cause", AMBIGUOUS)
def test_every_flag_that_a_refusal_prints_works(tmp_path, cause):
    """Follow each printed choice, and each choice of any later refusal, until the data is read."""
    with pytest.raises(AmbiguousDataError):
        load(tmp_path, AMBIGUOUS[cause])
    messages = []

    def follow(flags, earlier):
        try:
            assert check(str(tmp_path), *flags)["counts"]["likes"] > 0
        except AmbiguousDataError as error:
            messages.append(message := str(error))
            assert message not in earlier
            for printed in message.rpartition(" Choose with ")[2].split(" or "):
                follow(flags + shlex.split(printed), [*earlier, message])

    follow([], [])
    assert any(cause in message for message in messages)


def test_counts_minutes_and_amounts_are_strengths(tmp_path):
    for name, type_ in (("plays", "play"), ("minutes_watched", "watch"), ("amount", "interaction")):
        dataset = load(tmp_path, f"user,item,{name}\nu,a,1\nu,b,30\nu,c,9000\nv,a,2\n")
        assert dataset.rows.is_like.all()
        assert np.argsort(dataset.rows.strengths).tolist() == [0, 3, 1, 2]
        assert set(types(dataset)) == {type_}


def test_codes_for_unrated_take_the_meaning_that_the_flag_gives(tmp_path):
    text = "user,item,rating\nu,a,0\nu,b,9\nu,c,2\nu,d,\nu,e,99\n"
    dataset = load(tmp_path, text, unrated={"0": "view", "blank": "cart", "99": "ignore"})
    assert types(dataset) == ["view", "like", "tried", "cart"]
    assert dataset.summary.like_threshold == 7


def test_a_real_zero_is_a_rating(tmp_path):
    text = "user,item,rating\n" + "".join(f"u{n},i{n % 7},{n % 6}\n" for n in range(60))
    assert load(tmp_path, text).summary.counts["tried"] == 40


def test_a_column_that_follows_the_user_is_no_title_and_no_fact(tmp_path):
    # Most items have one buyer, so the buyer's columns seem to describe them too.
    rows = [(n % 9, n) for n in range(90) for _ in range(2)]
    text = "customer,sku,name,town,brand\n" + "".join(
        f"{user},{item},Person {user},Town {user % 3},Brand {item % 4}\n" for user, item in rows
    )
    for files in (text, {"orders.csv": text, "items.csv": text}):
        dataset = load(tmp_path / str(len(files)), files)
        assert not any(dataset.inventory.titles)
        assert dataset.inventory.relation_names == ["brand"]


def test_an_items_average_rating_and_release_date_become_facts(tmp_path):
    dataset = load(tmp_path, export("user:user, item:item, rating:item_mean, out:item_date"))
    assert dataset.rows.is_like.all()
    assert dataset.inventory.relation_names == ["out_year", "rating"]


def test_a_file_with_no_header_is_read_by_its_values(tmp_path):
    for columns, expected in {
        "a:user, b:date, c:item": {"time": "column 2", "item": "column 3"},
        "a:user, b:item, c:counts": {"count": "column 3", "item": "column 2"},
        "a:user, b:item, c:unix, d:stars": {"time": "column 3", "rating": "column 4"},
        "a:user, b:item, c:events, d:unix": {"time": "column 4", "event": "column 3"},
    }.items():
        file = load(tmp_path, export(columns, include_header=False)).summary.files[0]
        assert file.columns == {"user": "column 1", "item": "column 2"} | expected
        assert file.n_rows == N


def test_anonymous_rows_belong_to_their_visitor_or_session(tmp_path):
    text = (
        "user_id,anonymous_id,session_id,item\n"
        ",cookie-a,1,x\n7,cookie-a,2,y\n,cookie-b,3,x\n,,7,z\n,,,z\n"
    )
    dataset = load(tmp_path, text)
    assert set(feedback(dataset)) == {("7", "x"), ("7", "y"), ("cookie-b", "x"), ("session:7", "z")}
    assert skipped(dataset) == {"no user": [6]}
    assert len(set(dataset.log.sessions.tolist())) == 4


def test_shopify_orders(tmp_path):
    text = (
        "Name,Email,Financial Status,Fulfillment Status,Total,Created at,Lineitem quantity,"
        "Lineitem name,Lineitem price,Lineitem sku,Billing Name,Cancelled at,Vendor\n"
        "#1001,a@x.test,paid,fulfilled,12,2024-03-01 10:00:00 -0500,2,Mug,4,MUG,Ann,,Acme\n"
        "#1001,,,,,,1,Cap,4,CAP,,,Acme\n"
        "#1002,b@x.test,refunded,fulfilled,9,2024-03-02 10:00:00 -0500,1,Mug,4,MUG,Bob,,Acme\n"
        "#1002,,,,,,1,Pen,5,PEN,,,Zed\n"
        "#1003,c@x.test,paid,unfulfilled,9,2024-03-03,1,Cap,4,CAP,Cy,2024-03-04,Acme\n"
        "#1003,,,,,,1,Pen,5,PEN,,,Zed\n"
        "#1004,b@x.test,partially_refunded,,5,2024-03-05 10:00:00 -0500,1,Pen,5,PEN,Bob,,Zed\n"
    )
    dataset = load(tmp_path, text)
    assert list(feedback(dataset)) == [
        ("a@x.test", "CAP"),
        ("a@x.test", "MUG"),
        ("b@x.test", "PEN"),
    ]
    assert dataset.inventory.titles == ["Cap", "Mug", "Pen"]
    assert dataset.rows.times.tolist() == [1_709_305_200] * 2 + [1_709_650_800]
    assert dataset.log.values.tolist() == [4, 8, 5]
    first, second, third = dataset.log.sessions.tolist()
    assert first == second != third


def test_woocommerce_orders_and_their_guests(tmp_path):
    text = (
        "order_id,order_date,status,customer_id,billing_email,product_id,quantity\n"
        "1,2024-03-01,wc-completed,5,a@x.test,10,1\n2,2024-03-02,wc-processing,0,g@x.test,10,1\n"
        "3,2024-03-03,wc-failed,6,b@x.test,11,1\n4,2024-03-04,wc-on-hold,0,h@x.test,12,1\n"
        "5,2024-03-05,wc-completed,0,a@x.test,12,1\n"
    )
    assert set(feedback(load(tmp_path, text))) == {
        *(("5", "10"), ("5", "12")),
        *(("g@x.test", "10"), ("h@x.test", "12")),
    }


def test_a_mark_on_one_line_of_an_order_is_about_that_line(tmp_path):
    text = "order_id,user,item,returned_at\n1,u,a,\n1,u,b,2024-01-01\n2,u,c,2024-01-02\n2,u,d,\n"
    assert list(feedback(load(tmp_path, text))) == [("u", "a"), ("u", "d")]


def test_a_later_refund_of_an_order_takes_back_its_purchase_only(tmp_path):
    text = "order_id,user,item,status\n1,u,a,paid\n1,u,a,refunded\n2,u,b,paid\n3,u,b,cancelled\n"
    assert list(feedback(load(tmp_path, text))) == [("u", "b")]


def lines(*records):
    return {"events.jsonl": b"\n".join(map(orjson.dumps, records))}


def test_segment_events(tmp_path):
    def track(event, **properties):
        return {"type": "track", "event": event, "userId": "u", "properties": properties}

    products = [{"product_id": "b", "name": "B", "quantity": 2}, {"product_id": "c", "name": "C"}]
    dataset = load(
        tmp_path,
        lines(
            {"type": "identify", "userId": "u", "traits": {"name": "Ann"}},
            *[{"type": "page", "userId": "u", "properties": {"url": "/"}}] * 9,
            track("Product Viewed", product_id="a", name="A"),
            track("Newsletter Opened", campaign="spring"),
            track("Order Completed", order_id=1, products=products),
            track("Product Reviewed", product_id="d", rating=1),
            track("Product Reviewed", product_id="e", rating=5),
        ),
    )
    assert types(dataset) == ["view", "purchase", "purchase", "tried", "like"]
    assert dataset.inventory.titles == ["A", "B", "C", None, None]


def test_ga4_events_as_bigquery_exports_them(tmp_path):
    def event(name, *items):
        session = {"key": "ga_session_id", "value": {"string_value": None, "int_value": 17}}
        return {
            **{"event_date": "20240301", "event_timestamp": 1_709_287_200_000_000},
            **{"event_name": name, "user_id": None, "user_pseudo_id": "171.210"},
            "event_params": [session],
            "items": [{"item_id": item, "item_name": item.upper()} for item in items],
        }

    records = [event("session_start"), event("view_item_list", "a", "b"), event("purchase", "b")]
    pl.DataFrame(records).write_parquet(tmp_path / "events.parquet")
    for dataset in (load(tmp_path, {}), load(tmp_path / "json", lines(*records))):
        assert feedback(dataset) == {("171.210", "b"): "like"}
        assert dataset.rows.times.tolist() == [1_709_287_200]
        assert dataset.log.sessions.all()


def test_metarank_events(tmp_path):
    head = {"timestamp": "1599391467000", "user": "u", "session": "s"}
    dataset = load(
        tmp_path,
        lines(
            {
                "event": "item",
                "id": "1",
                "item": "a",
                "fields": [{"name": "color", "value": "red"}],
            },
            {"event": "ranking", "id": "2", **head, "items": [{"id": "a"}, {"id": "b"}]},
            {"event": "interaction", "id": "3", **head, "type": "click", "item": "a"},
            {"event": "interaction", "id": "4", **head, "type": "purchase", "item": "b"},
        ),
    )
    assert types(dataset) == ["click", "purchase"]


def test_gorse_and_personalize_events(tmp_path):
    gorse = "feedback_type,user_id,item_id,time_stamp\nstar,u,a,2024-01-01\nread,u,b,2024-01-02\n"
    assert types(load(tmp_path, gorse)) == ["like", "read"]
    personalize = (
        "USER_ID,ITEM_ID,EVENT_TYPE,EVENT_VALUE\n"
        "u,a,Rating,1\nu,b,Rating,5\nu,c,Watch,0.1\nu,d,Watch,0.9\nv,a,Click,\n"
    )
    dataset = load(tmp_path, personalize)
    assert types(dataset) == ["tried", "like", "watch", "watch", "click"]
    assert dataset.rows.strengths[2] < dataset.rows.strengths[3]


def test_negative_events_are_never_likes(tmp_path):
    text = "user,item,event\nu,a,like\nu,a,unlike\nu,b,hide\nu,c,impression\nu,d,buy\nu,d,cancel\n"
    assert feedback(load(tmp_path, text + "u,e,like\n")) == {
        ("u", "b"): "dislike",
        ("u", "e"): "like",
    }


def test_marks_say_which_rows_were_disliked_skipped_or_returned(tmp_path):
    text = (
        "user,item,is_hate,skipped,was_returned\nu,a,1,0,no\nu,b,0,1,no\nu,c,0,0,yes\nu,d,0,0,no\n"
    )
    assert types(load(tmp_path, text)) == ["dislike", "skip", "interaction"]


def test_one_row_for_each_property_of_an_item(tmp_path):
    items = (
        "timestamp,itemid,property,value\n10,a,color,red\n9,a,color,blue\n1,b,color,red\n"
        "1,a,title,Mug\n1,a,categoryid,7\n1,b,categoryid,7\n1,c,categoryid,8\n"
    )
    dataset = load(tmp_path, {"events.csv": "user,item\nu,a\nu,b\n", "item_properties.csv": items})
    assert {tail for head, _, tail in facts(dataset) if head == "item:a"} == {"red", "categoryid 7"}
    assert dataset.inventory.titles == ["Mug", None, None]


def test_a_flag_that_names_no_column_is_refused(tmp_path):
    with pytest.raises(DataError, match="user=nope names a column that none"):
        load(tmp_path, "user,item\nu,a\n", columns={"user": "nope"})


def test_the_examples_in_the_docs_read_as_they_say(tmp_path):
    page = (Path(__file__).parents[2] / "docs/data.md").read_text()
    shop, stream, rated = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert [item for _, item in feedback(load(tmp_path / "a", shop))] == ["CAP", "MUG"]
    dataset = load(tmp_path / "b", {"events.jsonl": stream}, other_events="ignore")
    assert list(feedback(dataset)) == [("ada", "CAP"), ("ada", "MUG")]
    assert types(load(tmp_path / "c", rated)) == ["tried", "view", "like"]
