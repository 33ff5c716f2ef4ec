"""The read routes, on a service that nothing changes."""

import pytest

from tests.support.shop import ITEMS, history, listed, ok
from whyrec.score.ranking import rank_exactly
from whyrec.storage.versions import open_current


def test_a_served_list_is_the_exact_one(reader, shop_template):
    bundle = open_current(shop_template)
    [exact] = rank_exactly(bundle.scorer, [bundle.histories[bundle.users.index("1")]], 10)
    answer = ok(reader.get("/recommend/1"))
    assert answer == {
        "user": "1",
        "model": bundle.version,
        "source": "personal",
        "degraded": False,
        "items": [
            {"item": ITEMS[i], "title": f"Film {ITEMS[i]}", "score": pytest.approx(score, abs=1e-4)}
            for i, score in zip(*exact, strict=True)
        ],
    }


def test_an_unknown_user_gets_a_labelled_fallback(reader):
    answer = ok(reader.get("/recommend/nobody"))
    assert (answer["source"], len(answer["items"])) == ("popular", 10)
    assert ok(reader.post("/recommend", json={}))["items"] == answer["items"]


@pytest.mark.parametrize(
    ("user", "spelled"),
    [("a/b", "a%2Fb"), ("用户", "%E7%94%A8%E6%88%B7"), ("9007199254740993",) * 2],
)
@pytest.mark.parametrize(("item", "encoded"), [("c/d", "c%2Fd"), ("100%", "100%25")])
def test_ids_come_back_as_spelled(reader, user, spelled, item, encoded):
    lists = ok(reader.get(f"/recommend/{spelled}"))
    why = ok(reader.get(f"/explain/{spelled}/{encoded}"))
    assert (lists["user"], lists["source"]) == (user, "personal")
    assert (why["user"], why["item"]) == (user, item)


def test_an_id_is_decoded_only_once(reader):
    assert ok(reader.get("/recommend/a%252Fb"))["user"] == "a%2Fb"
    assert ok(reader.get("/users/a%252Fb"))["total"] == 0


def test_pages_have_no_repeats_or_gaps(reader):
    pages = [listed(reader, k=20, offset=offset) for offset in (0, 20, 40, 60)]
    assert list(map(len, pages)) == [20, 20, 12, 0]
    assert [item for page in pages for item in page] == listed(reader, k=200)
    assert ok(reader.get("/recommend/1?offset=60"))["reason"]


def test_options_shape_the_list(reader):
    whole, seen = listed(reader, k=100), history(reader, "1")
    assert listed(reader, exclude=whole[:2]) == whole[2:12]
    assert set(listed(reader, k=100, include_seen=True)) == {*whole, *seen}
    genres = [item for item in whole if ITEMS.index(item) % 4 < 2]
    assert listed(reader, filter=["genre:genre 0", "genre:genre 1"]) == genres[:10]
    assert listed(reader, diversity=1) != whole[:10]


def test_an_anonymous_history_gets_the_same_list_as_its_user(reader):
    likes = list(history(reader, "1"))
    answer = ok(reader.post("/recommend", json={"like": [*likes, likes[0], "gone", 404]}))
    assert (answer["user"], answer["unknown"]) == (None, ["gone", "404"])
    assert [entry["item"] for entry in answer["items"]] == listed(reader)


def test_an_explanation_adds_up_to_the_listed_score(reader):
    [entry] = ok(reader.get("/recommend/1?k=1&explain=true"))["items"]
    why = ok(reader.get(f"/explain/1/{entry['item']}"))
    assert sum(why["shares"].values()) == pytest.approx(entry["score"], abs=1e-4)
    assert why["reason"] == entry["reason"]


def test_rank_orders_by_probability(reader):
    answer = ok(reader.post("/rank/1", json={"items": [1, 2, 3, 4, 5, 5, "gone"]}))
    chances = [entry["probability"] for entry in answer["items"]]
    assert chances == sorted(chances, reverse=True)
    assert (len(chances), answer["unknown"], answer["relative"]) == (5, ["gone"], True)


def test_similar_audience_and_search(reader):
    assert "1" not in [entry["item"] for entry in ok(reader.get("/similar/1?k=100"))["items"]]
    users = [entry["user"] for entry in ok(reader.get("/audience/1?k=3"))["users"]]
    assert len(users) == 3
    assert ok(reader.get("/items?q=CAFÉ"))["items"] == [{"item": "café", "title": "Film café"}]


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ("GET /recommend/1?k=0", 422, "k:"),
        ("GET /recommend/1?k=1001", 422, "1000"),
        ("GET /recommend/1?diversity=nan", 422, "diversity"),
        ("GET /recommend/1?filters=genre:x", 422, "filters"),
        ("GET /recommend/1?filter=colour:red", 422, "colour"),
        ("GET /recommend/%ff", 422, "utf-8"),
        (f"GET /recommend/{'x' * 257}", 422, "256"),
        ("GET /explain/1/gone", 404, "'gone'"),
        ("GET /similar/gone", 404, "'gone'"),
        ('POST /explain {"item":"gone"}', 404, "'gone'"),
        ("POST /recommend?k=1 {}", 422, "k: This endpoint takes no query string"),
        ("GET /items?q=film&limit=1", 422, "limit"),
        ('POST /recommend {"likes":[]}', 422, "likes"),
        ('POST /recommend {"like":["\\ud83d"]}', 422, "like.0"),
        ('POST /recommend {"\\ud83d":1}', 422, ""),
        ('POST /recommend {"like":[1.5]}', 422, "like.0"),
        ('POST /recommend {"diversity":NaN}', 422, "diversity"),
        ('POST /recommend {"like"', 422, "not valid JSON"),
        ('POST /feedback {"user":1,"item":1,"type":"love"}', 422, "Use one of: like"),
        ('POST /feedback {"user":"","item":1,"type":"like"}', 422, "user"),
        ('POST /feedback {"user":1,"item":1,"type":"like","timestamp":1e999}', 422, "timestamp"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_one_message_that_names_the_cause(reader, request_, status, cause):
    method, path, *body = request_.split()
    headers = {"Content-Type": "application/json"}
    response = reader.request(method, path, content="".join(body), headers=headers)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_a_body_without_its_content_type_is_told_so(reader):
    assert "Content-Type" in reader.post("/recommend", content="{}").json()["detail"]


def test_large_bodies_and_batches_are_refused(reader):
    body, headers = b" " * (2**20 + 1), {"Content-Type": "application/json"}
    for content in (body, iter([body])):
        response = reader.post("/feedback", content=content, headers=headers)
        assert (response.status_code, "limit" in response.json()["detail"]) == (413, True)
    events = [{"user": "1", "item": "1", "type": "like"}] * 1001
    assert "1000" in reader.post("/feedback", json=events).json()["detail"]


def test_every_answer_has_a_request_id(reader):
    ids = {reader.get(path).headers["x-request-id"] for path in ("/recommend/1", "/model", "/no")}
    assert len(ids) == 3
    assert reader.get("/model", headers={"X-Request-ID": "abc"}).headers["x-request-id"] == "abc"
    assert reader.get("/model", headers={"X-Request-ID": '"'}).headers["x-request-id"] != '"'
