"""The fast path and FastAPI's routes come from one table, and must answer alike."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Mount

from tests.support.shop import ITEMS, USERS, application, ok, running, serving
from whyrec.app.fast_path import FastPath
from whyrec.queries.endpoints import READS

IDS = st.sampled_from([*ITEMS[-5:], *USERS[-5:], "1", "2", "3", "gone"])
VALID = {
    "integer": st.integers(1, 20),
    "number": st.floats(0, 1),
    "boolean": st.booleans(),
    "string": IDS,
}
BY_NAME = {
    "filter": st.lists(st.sampled_from(["genre:genre 1", "director:director 2"]), max_size=2),
    "user": st.none(),
    "scenario": st.sampled_from(["default", "none such"]),
    "cap": st.lists(st.sampled_from(["genre:1", "director:2"]), max_size=2),
    "type": st.sampled_from(["like", "view", "dislike"]),
    "timestamp": st.integers(10**9, 10**9 + 5),
}
ODD = st.one_of(
    st.sampled_from([None, "", "1.0", "yes", "nan", " 2", -1, 1.5, 2**70, [], [[]], {}, ["\0"]]),
    st.text(max_size=3),
)


def values(schema, definitions):
    """Valid values of a JSON schema."""
    if "$ref" in schema:
        return values(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return values(schema["anyOf"][0], definitions)
    if schema["type"] == "array":
        entries = values(schema["items"], definitions)
        return st.lists(entries, min_size=schema.get("minItems", 0), max_size=3)
    if schema["type"] != "object":
        return VALID[schema["type"]]
    fields = {
        name: BY_NAME[name] if name in BY_NAME else values(field, definitions)
        for name, field in schema["properties"].items()
    }
    required = {name: fields.pop(name) for name in schema.get("required", ())}
    return st.fixed_dictionaries(required, optional=fields)


@pytest.fixture(scope="module")
def both(shop_template):
    """A service with nothing but FastAPI's routes, and one with nothing but the fast path."""
    slow, fast = (application(shop_template, cache_seconds=0) for _ in range(2))
    slow.user_middleware = [each for each in slow.user_middleware if each.cls is not FastPath]
    fast.router.routes.clear()
    with serving(slow) as slow_http, serving(fast) as fast_http:
        yield slow_http, fast_http


@pytest.mark.parametrize("read", [r for r in READS if not r.is_admin], ids=lambda read: read.name)
@settings(max_examples=40)
@given(data=st.data())
def test_the_fast_path_answers_as_the_route_does_or_passes_the_request_on(both, read, data):
    schema = read.request.model_json_schema()
    fields = data.draw(values(schema, schema.get("$defs")))
    names = st.sampled_from([*schema["properties"], "typo"])
    if read.method == "GET":
        fields = {name: value for name, value in fields.items() if value is not None}
    odd = data.draw(st.dictionaries(names, ODD, max_size=1))
    path = read.path.format(user=quote(data.draw(IDS), ""), item=quote(data.draw(IDS), ""))
    how = {"params" if read.method == "GET" else "json": fields | odd}
    slow, fast = (http.request(read.method, path, **how) for http in both)
    if odd and fast.json() == {"detail": "Not Found"}:
        return
    assert (fast.status_code, fast.content) == (slow.status_code, slow.content)
    assert fast.headers.keys() == slow.headers.keys()
    if fast.status_code == 200:
        assert read.result.model_validate(fast.json(), extra="forbid").to_dict() == fast.json()


def test_added_middleware_sees_the_busy_routes(artifacts):
    app = application(artifacts, api_key="key")
    app.add_middleware(CORSMiddleware, allow_origins=["https://shop.example"])
    with serving(app) as http:
        headers = {"Origin": "https://shop.example", "X-API-Key": "key"}
        reply = http.get("/recommend/1", headers=headers)
    assert reply.headers["access-control-allow-origin"] == "https://shop.example"


def check_prefixed(http):
    key = {"X-API-Key": "key"}
    for path in ("/health/live", "/health/ready", "/", "/docs", "/static/main.js"):
        assert http.get(f"/recs{path}").status_code == 200, path
    assert ok(http.get("/recs/recommend/a%2Fb", headers=key))["user"] == "a/b"
    assert http.get("/recs/recommend/1?k=0", headers=key).status_code == 422
    assert http.get("/recs/recommend/1").status_code == 401
    assert http.get("/recs/users", headers=key).status_code == 403
    assert http.get("/recs").headers["location"].endswith("/recs/")
    assert ok(http.get("/recs/openapi.json"))["servers"] == [{"url": "/recs"}]
    assert 'route="/recommend/{user}"' in http.get("/recs/metrics", headers=key).text


def test_a_path_prefix_works_whether_or_not_the_proxy_strips_it(artifacts):
    with running(artifacts, root_path="/recs/", api_key="key") as http:
        check_prefixed(http)
        assert http.get("/health/live").status_code == 200
        assert ok(http.get("/recommend/1", headers={"X-API-Key": "key"}))["user"] == "1"


def test_the_service_can_be_mounted_in_another_application(artifacts):
    app = application(artifacts, api_key="key")
    with serving(
        Starlette(routes=[Mount("/recs", app)], lifespan=app.router.lifespan_context)
    ) as http:
        check_prefixed(http)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/recommend", {"like": [[]] * 5000}),
        ("/recommend", {"history": [{}] * 5000}),
        ("/recommend", dict.fromkeys(map(str, range(5000)))),
        ("/rank/1", {"items": [None] * 900}),
        ("/feedback", [{}] * 900),
    ],
    ids=lambda value: str(value)[:20],
)
def test_validation_stops_at_the_first_bad_entry(reader, path, body):
    """Finding every error of a large body would hold up the event loop."""
    reply = reader.post(
        path, content=json.dumps(body), headers={"Content-Type": "application/json"}
    )
    assert reply.status_code == 422
    assert "1" not in reply.json()["detail"]
