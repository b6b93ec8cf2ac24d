"""The page as a reader meets it, in headless Chromium."""

import shutil

import pytest

from tests.report import examples

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on the PATH")
REPORTS = ["graph_report", "molecule_report", "path_report", "ninety_relations_report"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=quiet)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a result's page. Any console message, dialog or request fails the test."""
    page, file, trouble = browser.new_page(offline=True), tmp_path / "page.html", []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == file.as_uri() or trouble.append(sent.url))

    def open_page(result, width=1200):
        if isinstance(result, str):
            file.write_text(f'<meta charset="utf-8">{result}', "utf-8")
        else:
            result.save(file)
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def column(table, index):
    return table.locator(f"tbody td:nth-child({index + 1})").evaluate_all(
        "cells => cells.map(cell => cell.firstChild.textContent)"
    )


def test_the_ranking_sorts_by_number_in_both_directions(visit):
    report = examples.path_report()
    table = visit(report).get_by_role("region", name="Ranking of paths")
    index = table.locator("th").all_inner_texts().index("Instances")
    expected = [f"{count:,.0f}" for count in sorted(report.ranking.to_frame()["instances"])]
    assert column(table, index) != expected != sorted(expected)
    table.get_by_role("button", name="Instances").click()
    assert column(table, index) == expected
    table.get_by_role("button", name="Instances").press("Enter")
    assert column(table, index) == expected[::-1]


def test_a_graph_report_has_a_table_that_sorts(visit):
    table = visit(examples.graph_report()).get_by_role("region", name="Shortcut probes")
    before = column(table, 0)
    table.locator("th").first.click()
    table.locator("th").first.click()
    assert column(table, 0) == sorted(before, key=str.lower, reverse=True) != before


def test_a_click_enlarges_a_picture(visit):
    picture = visit(examples.graph_report(), 360).locator(".gallery svg").first
    small = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > 2.5 * small


OUTSIDE = """() => [...document.querySelectorAll("main *")]
    .filter(element => !element.parentElement.closest(".scroll"))
    .filter(element => element.tagName === "text" || !element.parentElement.closest("svg"))
    .filter(element => {
        const box = element.getBoundingClientRect();
        return box.left < 0 || box.right > innerWidth;
    }).map(element => element.textContent.slice(0, 60))"""


@pytest.mark.parametrize("name", REPORTS)
def test_the_page_fits_a_phone_a_desk_and_paper(visit, name):
    page = visit(getattr(examples, name)(), 360)
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
    for width, media in [(360, "screen"), (1200, "screen"), (690, "print")]:
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=media)
        assert page.evaluate(OUTSIDE) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
    links = page.locator("a").evaluate_all("links => links.map(a => a.getAttribute('href'))")
    assert links and all(page.locator(link).count() == 1 for link in links)


@pytest.mark.parametrize("name", ["graph_report", "path_report"])
def test_names_stay_text(visit, name):
    page = visit(getattr(examples, name)())
    text = page.locator("main").inner_text()
    for given in (examples.SCRIPT, examples.DOLLARS, examples.CHINESE, examples.MARKUP):
        assert given in text
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)


def test_a_notebook_view_holds_the_whole_page(visit):
    page = visit(examples.path_report()._repr_html_())
    page.locator("summary").click()
    inner = page.frame_locator("iframe")
    inner.get_by_role("link", name="Details").first.click()
    assert inner.locator("h1").inner_text() == "What HGT has learned"
    assert page.locator("script").count() == 0
