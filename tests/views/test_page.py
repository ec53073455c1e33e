"""The HTML report, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.harness import numbered
from tests.servers import need
from tests.views.conftest import HOSTILE

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    chromium = need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def view(browser, incident):
    def view(status=0):
        path = incident.base / "report.html"
        incident.amber("report", "work", "--html", path, status=status)
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert "tok-0123" not in path.read_text()
        return page

    return view


def is_green(page):
    colour = page.locator("#verdict").evaluate("e => getComputedStyle(e).color")
    red, green, blue = map(int, colour[4:-1].split(","))
    return green > 1.5 * max(red, blue)


def test_names_and_contents_are_only_text(view):
    page = view()

    assert page.locator("img, script, b").count() == 0
    assert HOSTILE.replace("\x1b", "\\x1b") + "</td>" in page.locator(".added").all_inner_texts()[0]
    assert "Not undone" in page.inner_text("#verdict") and not is_green(page)
    assert "consistent" in page.inner_text("#verification")


def test_a_partial_recovery_is_never_green_and_a_complete_one_is(view, incident):
    incident.undo(status=3)
    page = view()

    assert "Partial recovery" in page.inner_text("#verdict") and not is_green(page)
    assert "overlaps the same lines" in page.inner_text("#open")
    assert page.locator("#timeline .badge").all_inner_texts() == [
        "agent",
        "agent",
        "person",
        "recovery",
    ]
    assert (
        page.locator("details", has_text="hunk").last.locator("tbody").first.locator("tr").count()
        == 3
    )

    incident.undo("--overwrite", "b")
    assert is_green(view()) and incident.read("b") == numbered()
    incident.redo()
    assert not is_green(view())


def test_damage_is_shown_and_the_rest_still_renders(view, incident):
    incident.corrupt(numbered())

    page = view(status=5)

    assert "does not verify" in page.inner_text("#verification")
    assert "does not match its name" in page.locator("details").last.inner_text()
