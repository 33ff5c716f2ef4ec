"""Headless Chromium drives the page against a real server."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import Server
from whyrec.storage.bundle import REPORT

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PHONE = {"width": 360, "height": 740}
REPORT_PAGE = "<style>h1 { color: rgb(1, 2, 3) }</style><h1>Quality</h1>"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH.")
expect.set_options(timeout=10_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


def films_with_report(folder, make_films):
    (make_films(folder).folder / REPORT).write_text(REPORT_PAGE)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory, make_films):
    with Server(films_with_report(tmp_path_factory.mktemp("films"), make_films)) as server:
        yield server


@pytest.fixture
def page(browser):
    """Fails a test whose page throws, breaks its security policy or asks for another host."""
    faults = []
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        context.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
        yield context.new_page()
    assert faults == []


def listed(page):
    return page.locator("#items .title")


def vote(page, list_id, label):
    page.locator(list_id).get_by_role("button", name=label, exact=True).click()


def stored_items(server, user):
    return {entry["item"] for entry in server.http.get(f"/users/{user}").json()["history"]}


def test_a_user_gets_a_list_and_a_graph_of_paths(page, server):
    page.goto(server.url)
    page.get_by_label("Start from a user").fill("ann/1")
    page.get_by_role("button", name="Show", exact=True).click()

    expect(page.locator("#history li")).to_have_text(["Alien (1979)"])
    expect(page.locator("#reason")).to_have_text(
        "You liked Alien (1979), also directed by Ridley Scott."
    )
    expect(page.locator(".node bdi")).to_have_text(
        ["You", "Alien (1979)", "Ridley Scott", "3 people", "Blade Runner (1982)"]
    )
    expect(page.locator(".edge[d]")).to_have_count(5)
    widths = page.locator(".edge.lit").evaluate_all(
        "edges => edges.map(edge => +edge.getAttribute('stroke-width'))"
    )
    assert widths[0] > widths[1] == widths[2]  # Attention 1, 0.5 and 0.5.
    expect(page.locator("#because tr").first).to_have_text("Alien (1979)+1.250")
    expect(page.locator("#facts tr")).to_have_text(["directed by: Ridley Scott+0.250"])

    page.locator("#paths button").nth(1).hover()
    expect(page.locator(".node.people")).to_contain_class("lit")
    page.locator(".opener", has_text="Unconnected").click()
    expect(page.locator("#no-path")).to_contain_text("no path")
    page.reload()
    expect(page.locator("#why h2")).to_contain_text("Unconnected")


def test_a_visitor_builds_a_history_and_nothing_is_stored(page, server):
    paths = []
    page.on("request", lambda request: paths.append(request.url))
    page.goto(server.url)
    expect(page.locator("#list-note")).to_contain_text("Popular")

    page.get_by_label("Add a title").fill("amél")
    vote(page, "#found", "Like Amélie (2001)")
    expect(listed(page).first).to_have_text("Delicatessen (1991)")
    expect(page.locator("#reason")).to_contain_text("Jean-Pierre Jeunet")
    vote(page, "#items", "Dislike Delicatessen (1991)")
    expect(listed(page)).to_have_count(4)
    expect(page.locator("#because .negative")).to_contain_text("Delicatessen")
    vote(page, "#history", "Remove Delicatessen (1991)")
    expect(listed(page).first).to_have_text("Delicatessen (1991)")

    assert not [path for path in paths if "feedback" in path]
    assert page.context.storage_state() == {"cookies": [], "origins": []}


def test_changes_to_a_user_are_stored_only_when_asked(page, server):
    page.goto(f"{server.url}/#user=bo")
    expect(listed(page)).to_have_count(5)
    vote(page, "#items", "Like Alien (1979)")
    vote(page, "#history", "Remove Amélie (2001)")
    expect(listed(page).first).to_have_text("Blade Runner (1982)")
    assert stored_items(server, "bo") == {"amelie"}

    page.get_by_role("button", name="Save 2 changes").click()

    expect(page.locator("#save")).to_be_hidden()
    assert stored_items(server, "bo") == {"alien"}


def test_the_keyboard_alone_is_enough(page, server):
    page.goto(server.url)
    expect(listed(page)).to_have_count(6)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "search":
            break
    page.keyboard.type("alien\n")
    expect(page.locator("#found").get_by_label("Like Alien (1979)", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(listed(page)).to_have_count(5)
    for key in ["Tab"] * 3 + ["ArrowDown", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#why h2")).to_contain_text("Unconnected")

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.locator("#history li")).to_have_count(2)
    expect(listed(page)).to_have_count(4)
    expect(page.locator("#items :focus")).to_have_attribute("title", "Like")


def test_titles_are_text_whatever_they_hold(page, server, film_titles):
    page.goto(f"{server.url}/#user=ann%2F1&item=a%2Fb%3F%23")

    expect(page.locator(".node.target")).to_have_text(film_titles["a/b?#"])
    expect(page.locator(".node.entity bdi")).to_have_text(film_titles["a/b?#"])
    expect(page.locator("main img, main i, bdi b")).to_have_count(0)
    assert page.title() == "whyrec explorer"


def test_on_a_phone_the_explanation_opens_in_its_row(page, server):
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/#user=ann%2F1")
    row = page.locator("#items > li", has_text="Blade Runner")

    row.locator(".opener").click()

    expect(row.locator(".node.target")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    row.locator(".opener").click()
    expect(page.locator("#why")).to_be_hidden()


def test_the_report_and_the_api_docs_open_offline(page, server):
    page.goto(server.url)
    with page.expect_popup() as report:
        page.get_by_role("link", name="Model report").click()
    expect(report.value.locator("h1")).to_have_css("color", "rgb(1, 2, 3)")

    page.goto(f"{server.url}/docs")
    expect(page.locator(".opblock-summary-path", has_text="/feedback")).to_be_visible()
    assert server.http.get("/static/nothing.js").status_code == 404


def test_the_page_asks_for_a_key_and_reports_a_lost_service(page, tmp_path, make_films):
    key = "a-key-for-this-test"
    with Server(films_with_report(tmp_path, make_films), env={"WHYREC_API_KEY": key}) as server:
        page.goto(server.url)
        expect(page.locator("#key")).to_be_focused()
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_be_visible()
        page.keyboard.type(f"{key}\n")
        expect(listed(page)).to_have_count(6)
        expect(page.locator("#key-form")).to_be_hidden()
        with page.expect_download() as download:
            page.get_by_role("link", name="Model report").click()
        assert download.value.path().read_text() == REPORT_PAGE
        assert page.context.storage_state() == {"cookies": [], "origins": []}

    vote(page, "#items", "Like Alien (1979)")
    expect(page.get_by_role("alert")).to_have_text("The service did not answer.")
