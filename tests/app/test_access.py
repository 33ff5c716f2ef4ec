"""Keys, and the checks that protect an open service from web pages."""

import pytest

from tests.support.shop import running

API, ADMIN = "ordinary-secret", "admin-secret"
ADMIN_ROUTES = [
    ("GET", "/audience/1", None),
    ("GET", "/users", None),
    ("PUT", "/items/1", {}),
    ("PUT", "/items", []),
    ("DELETE", "/items/1/edits", None),
    ("DELETE", "/users/x", None),
    ("PUT", "/scenarios/x", {}),
    ("GET", "/scenarios", None),
]
ORDINARY_ROUTES = [
    ("GET", "/recommend/1", None),
    ("GET", "/explain/1/1", None),
    ("POST", "/recommend", {}),
    ("POST", "/feedback", []),
    ("GET", "/users/1", None),
    ("GET", "/model", None),
    ("GET", "/metrics", None),
]
PUBLIC_ROUTES = [("GET", path, None) for path in ("/health/live", "/health/ready", "/", "/docs")]


def statuses(http, routes, headers):
    return {
        http.request(m, path, json=body, headers=headers).status_code for m, path, body in routes
    }


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {None: (200, 200)}),
        ({"is_local": False}, {None: (200, 401), "any": (200, 403)}),
        ({"api_key": API}, {None: (401, 401), API: (200, 403)}),
        ({"admin_key": ADMIN}, {None: (200, 401), ADMIN: (200, 200)}),
        (
            {"api_key": f"{API}\n", "admin_key": ADMIN},
            {
                None: (401, 401),
                "": (401, 401),
                API[:-1]: (401, 401),
                API: (200, 403),
                ADMIN: (200, 200),
            },
        ),
    ],
)
def test_what_each_key_opens(artifacts, settings, expected):
    with running(artifacts, **settings) as http:
        for key, (ordinary, admin) in expected.items():
            headers = {} if key is None else {"X-API-Key": key}
            assert statuses(http, ORDINARY_ROUTES, headers) == {ordinary}
            assert statuses(http, ADMIN_ROUTES, headers) == {admin}
            assert statuses(http, PUBLIC_ROUTES, headers) == {200}
        assert (http.get("/report").status_code == 401) == ("api_key" in settings)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "127.0.0.1.other.example"},
    ],
)
def test_another_origin_can_neither_read_nor_write(reader, headers):
    assert statuses(reader, ORDINARY_ROUTES + ADMIN_ROUTES, headers) == {403}
    assert statuses(reader, PUBLIC_ROUTES[:2], headers) == {200}


def test_the_services_own_page_and_links_to_it_work(reader):
    for host in ("localhost:8000", "127.0.0.1:8000", "[::1]:8000"):
        own = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
        assert statuses(reader, ORDINARY_ROUTES, own) == {200}
    assert statuses(reader, PUBLIC_ROUTES, {"Sec-Fetch-Site": "cross-site"}) == {200}


def test_more_host_names_can_be_allowed(artifacts):
    with running(artifacts, allowed_hosts="recs.example, shop.example") as http:
        assert statuses(http, ORDINARY_ROUTES, {"Host": "shop.example:80"}) == {200}
        assert statuses(http, ORDINARY_ROUTES, {"Host": "other.example"}) == {403}


def test_a_key_may_come_as_a_bearer_token(artifacts):
    with running(artifacts, api_key=API, admin_key=ADMIN) as http:
        for headers, ordinary, admin in [
            ({"Authorization": f"Bearer {API}"}, 200, 403),
            ({"Authorization": f"bearer {ADMIN}"}, 200, 200),
            ({"Authorization": f"Basic {ADMIN}"}, 401, 401),
            ({"Authorization": "Bearer"}, 401, 401),
            ({"Authorization": "Bearer a-gateway's-own", "X-API-Key": API}, 200, 403),
        ]:
            assert statuses(http, ORDINARY_ROUTES, headers) == {ordinary}
            assert statuses(http, ADMIN_ROUTES, headers) == {admin}


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_a_proxy_does_not_open_a_service_that_has_no_key(reader, header):
    assert statuses(reader, ORDINARY_ROUTES + ADMIN_ROUTES, {header: "203.0.113.9"}) == {403}
    assert statuses(reader, PUBLIC_ROUTES[:2], {header: "203.0.113.9"}) == {200}


@pytest.mark.parametrize(
    "proxied",
    [
        {"X-Forwarded-For": "203.0.113.9"},
        {"Host": "recs.example"},
        {"Origin": "https://recs.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_an_allowed_proxy_opens_the_ordinary_routes_alone(artifacts, proxied):
    with running(artifacts, allowed_hosts="recs.example") as http:
        assert statuses(http, ORDINARY_ROUTES, proxied) == {200}
        assert statuses(http, ADMIN_ROUTES, proxied) == {401}
        assert statuses(http, ORDINARY_ROUTES, {"Origin": "https://other.example"}) == {403}
        assert statuses(http, ADMIN_ROUTES, {}) == {200}
