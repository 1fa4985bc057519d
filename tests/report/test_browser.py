"""The report and the review page, in Chromium."""

import json
import shutil

import pytest

import verl_puer
from tests.conftest import HOSTILE, pairs

pytestmark = pytest.mark.slow

QUIET = "background-networking component-update sync quic"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    options = [
        *(f"--disable-{name}" for name in QUIET.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server", *options])


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))
    yield page
    assert not errors and "hacked" not in page.title() and not page.locator("img, i, article b").count()
    page.close()


def test_the_report_is_whole_offline_and_searchable(page, hostile_run):
    requests, summary = [], hostile_run.summary
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := (hostile_run.folder / "report.html").as_uri())
    for name in ("precision", "recall"):
        assert f"{summary['estimates'][name]['estimate']:.0%}" == page.inner_text(f"#{name} b")
    bars = [int(text.split()[0].replace(",", "")) for text in page.locator("#histogram title").all_text_contents()]
    assert sum(bars) == summary["counts"]["candidates"] and page.locator("#histogram .known").count()
    assert page.locator("#blocking circle").count() == 20 and page.locator("#rounds tr").count() == 2
    flagged = page.locator("#flagged article", has_text="Missed by the Blocker").inner_text()
    assert "Чайник 茶壶" in flagged and "إبريق" in flagged

    assert page.locator("#matches article").count() == 50
    page.click("#more")
    assert page.locator("#matches article").count() == 100
    assert all(cell in page.inner_text("#matches") for cell in HOSTILE[:4])
    page.fill("#search", "ЧАЙНИК odder")
    assert page.locator("#matches article").count() == 1
    assert page.locator("#matches mark").all_inner_texts() == ["Чайник", "茶", "壶", "إبريق"]
    assert requests == [url]


def test_only_the_words_that_differ_are_highlighted(page, example_run):
    page.goto((example_run.folder / "report.html").as_uri())
    left_id, right_id = example_run.matches.iloc[60, :2]
    page.fill("#search", f"{left_id} {right_id}")
    card = page.locator("#matches article").first
    brand = example_run.link.left.record(example_run.link.left.row_of(left_id))["brand"]
    assert card.inner_text().lower().count(brand.lower()) > 1 and brand not in card.locator("mark").all_inner_texts()


def test_a_review_by_keyboard_saves_each_answer_and_refits(page, serve, hostile_run, tmp_path):
    folder = shutil.copytree(hostile_run.folder, tmp_path / "run")
    page.goto(serve(folder).url)

    def press(key):
        page.wait_for_selector('body[aria-busy="false"]', timeout=120_000)
        shown = tuple(page.locator("#pair tr").first.locator("td").all_inner_texts())
        page.keyboard.press(key)
        page.wait_for_selector('body[aria-busy="false"]', timeout=120_000)
        return shown

    def saved():
        entries = map(json.loads, (folder / "answers.jsonl").read_text(encoding="utf-8").splitlines())
        return [((entry["left_id"], entry["right_id"]), entry["answer"]) for entry in entries]

    first, second, skipped = press("y"), press("y"), press("s")
    assert saved() == [(first, "yes"), (second, "yes"), (skipped, "skip")]
    press("b")
    press("b")
    assert "you said yes" in page.inner_text("#pair") and press("N") == second
    assert page.inner_text("#progress").startswith("2 answered, 2 since")
    press("r")
    assert "Refitted" in page.inner_text("#message") and page.inner_text("#progress").startswith("2 answered, 0 since")
    found = pairs(verl_puer.load(folder).matches)
    assert first in found and second not in found and (folder / "earlier/1/matches.csv").exists()
