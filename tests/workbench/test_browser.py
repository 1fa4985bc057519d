"""The report and the workbench, in Chromium and in Firefox."""

import shutil

import pytest
from playwright.sync_api import expect

import verl_puer
from tests.conftest import HOSTILE, ROOT, pairs, read

pytestmark = pytest.mark.slow
expect.set_options(timeout=20_000)


def settle(page):
    page.wait_for_selector('body[aria-busy="false"]')
    return page


def saved(page):
    """Wait until the result's files obey the answers."""
    page.wait_for_selector('#status[aria-busy="false"]', state="attached")
    return settle(page)


def go(page, tab):
    page.click(f"nav >> text={tab}")
    page.wait_for_selector(f"nav a[aria-current]:text('{tab}')")
    return settle(page)


def shown(page):
    return tuple(settle(page).locator("#pair .line").first.locator("a").all_inner_texts())


def press(page, key):
    pair = shown(page)
    page.keyboard.press(key)
    settle(page)
    return pair


def answers(run):
    return {tuple(group[0] for group in own.groups): own.answer for own in run.answers().itertuples()}


def cluster_ids(run):
    rows = read(run.folder / "clusters.csv")
    return dict(zip(rows["table"] + ":" + rows["id"], rows["cluster_id"], strict=True))


def test_the_report_is_whole_offline_and_searchable(open_page, hostile_run):
    page, summary = open_page((hostile_run.folder / "report.html").as_uri()), hostile_run.summary
    for name in ("precision", "recall"):
        assert f"{summary['estimates'][name]['estimate']:.0%}" == page.inner_text(f"#{name} strong")
    assert "puer review" in page.inner_text("#next") and not page.is_visible("#rounds")
    bars = [int(text.split()[0].replace(",", "")) for text in page.locator("#histogram title").all_text_contents()]
    assert sum(bars) == summary["counts"]["candidates"] and page.locator("#histogram .known").count()
    assert page.locator("#blocking circle").count() == 20 and page.locator("#rounds tr").count() == 2
    flagged = page.locator("#flagged article", has_text="Missed by the Blocker").inner_text()
    assert "Чайник 茶壶" in flagged and "إبريق" in flagged

    for tab in ("Clusters", "Matches", "Unmatched"):
        assert all(cell in go(page, tab).inner_text("main") for cell in HOSTILE[:4])
    assert not page.locator("main button").count()
    lonely = read(hostile_run.folder / "unmatched_left.csv")["id"][0].removeprefix("'")
    page.fill("#search", f"left:{lonely}")
    page.click("main th a >> nth=0")
    expect(page.locator("main")).to_contain_text("It has no match")
    page.fill("#search", "ЧАИНИК 壶")
    expect(page.locator("main")).to_contain_text("1 record with")
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


@pytest.mark.parametrize(
    ("one", "other", "marked"),
    [
        ("12 Harbour Road Flat 4", "4 Harbour Road Flat 12", ["12", "4"]),
        ("1980-03-04", "1980-04-03", ["03"]),
        ("山本", "本山", ["山"]),
        ("word " * 200 + "red", "word " * 200 + "blue", ["red"]),
        ("Zoë, 07 MILL ST. 9.50", "zoe 7 Mill St 9,5", []),
        ("C++", "C", ["+", "+"]),
    ],
    ids=["address", "date", "order", "long", "spelling", "signs"],
)
def test_what_differs_is_marked_and_nothing_else(report, one, other, marked):
    marks = (
        "([one, other]) => [...markedCells([one], [other])[0].querySelectorAll('mark')].map((own) => own.textContent)"
    )
    assert report.evaluate(marks, [one, other]) == marked


@pytest.fixture(scope="module")
def report(browser, example_run):
    page = browser.new_page()
    page.goto((example_run.folder / "report.html").as_uri())
    yield page
    page.close()


def test_the_queue_keeps_answers_through_going_back_and_a_refit(open_page, serve, customers):
    page = open_page(serve(customers.folder).url + "#/queue")
    asked = [press(page, "n") for _ in range(12)]
    assert len(set(asked)) == 12
    for key in "b" * 7 + "s" * 7:
        press(page, key)
    assert answers(customers) == dict.fromkeys(asked, "no") and shown(page) not in asked

    last = press(page, "y")
    press(page, "r")
    expect(page.locator("#message")).to_contain_text("Refitted")
    assert saved(page).inner_text("#status").startswith("13 answered, 0 since")
    press(page, "b")
    assert "you said yes" in page.inner_text("#pair") and press(page, "N") == last
    assert saved(page).inner_text("#status").startswith("13 answered, 1 since")
    assert len({cluster_ids(customers)[key] for key in last}) == 2
    assert "added pairs" in go(page, "Refit").inner_text("#changes")


def test_one_slip_is_one_answer_and_any_layout_works(open_page, serve, run_copy):
    page = open_page(serve(run_copy.folder).url + "#/queue")
    page.dblclick("#yes", delay=120)
    settle(page).click("#no")
    press(page, " ")
    assert list(answers(run_copy).values()) == ["yes", "no"]
    page.evaluate("document.body.dispatchEvent(new KeyboardEvent('keydown', {key: 'н', code: 'KeyY', bubbles: true}))")
    settle(page).type("#search", "ny")
    assert list(answers(run_copy).values()) == ["yes", "no", "yes"]


def test_a_second_tab_is_told_and_an_old_one_gets_a_message(open_page, serve, run_copy):
    server = serve(run_copy.folder)
    first, second = (open_page(server.url + "#/queue") for _ in range(2))
    pair = press(first, "y")
    assert press(second, "n") == pair and "answered yes in another tab" in second.inner_text("#message")
    assert answers(run_copy) == {pair: "yes"} and press(second, "n") == pair and answers(run_copy) == {pair: "no"}

    server.finish()
    again = serve(run_copy.folder, server.port)
    first.reload()
    assert first.inner_text("body").startswith("This address is out of date")
    page = open_page(again.url + "#/answers")
    page.click("text=Same")
    expect(page.locator("main")).to_contain_text("you said yes")
    assert tuple(key.partition(":")[2] for key in pair) in pairs(read(run_copy.folder / "matches.csv"))
    page.click("button:text('Undo')")
    expect(page.locator("main")).to_contain_text("There are none yet")
    assert run_copy.answers().empty


def test_a_record_is_found_explained_and_corrected_where_it_is_shown(open_page, serve, hostile_run, tmp_path):
    run = verl_puer.load(shutil.copytree(hostile_run.folder, tmp_path / "run"))
    left_id, right_id = run.matches.iloc[70, :2]
    page = open_page(serve(run.folder).url)
    page.fill("#search", f"left:{left_id}")
    page.click("main th a >> nth=0")
    page.wait_for_selector("h1:has-text('Record')")
    page.reload()
    card = settle(page).locator("article.pair").first
    assert "by the models" in card.inner_text() and "above the cut-off" in card.inner_text()
    assert card.locator(".name").all_inner_texts()[1].startswith(run.inputs.sides[0].record_columns[0])
    card.get_by_text("Different").click()
    expect(page.locator("main")).to_contain_text("It has no match")
    assert (left_id, right_id) not in pairs(verl_puer.load(run.folder).matches)
    card = page.locator("article.pair").first
    assert card.locator(".badge").all_inner_texts() == ["no match", "reviewed"]
    card.get_by_text("Why?").click()
    expect(page.locator("#why .bar").first).to_be_visible()
    link = go(page, "Files").get_by_text("matches.csv")
    assert page.evaluate("(url) => fetch(url).then((file) => file.text())", link.get_attribute("href")).startswith(
        "left_id"
    )


def test_a_cluster_is_split_and_merged_and_a_row_moved(open_page, serve, customers):
    before = cluster_ids(customers)
    largest = customers.clusters["cluster_id"].value_counts().index[0]
    members = [key for key, cluster in before.items() if cluster == str(largest)]
    stranger = next(key for key in before if key not in members)
    page = open_page(f"{serve(customers.folder).url}#/cluster?id={largest}")

    def act(button, ticked=None, other=None):
        if ticked:
            page.check(f"input[value='{ticked}']")
        page.fill("#other", other or "")
        page.get_by_role("button", name=button).last.click()
        expect(page.locator("#message")).to_contain_text("Undo it")
        saved(page).reload()
        settle(page)
        return cluster_ids(customers)

    now = act("Split off", members[-1])
    assert [now[key] == now[members[0]] for key in members] == [True] * (len(members) - 1) + [False]
    now = act("Move the ticked", members[-2], stranger)
    assert now[members[-2]] == now[stranger] != now[members[0]]
    now = act("Merge", other=members[-1])
    assert now[members[-1]] == now[members[0]] and page.locator("input[type=checkbox]").count() == len(members) - 1


def test_an_audit_narrows_the_estimates_and_a_phone_can_read_them(open_page, serve, customers):
    entities = read(ROOT / "examples/customers/entities.csv")
    entity = dict(zip(entities["table"] + ":" + entities["id"], entities["entity"], strict=True))
    page = open_page(serve(customers.folder).url, viewport={"width": 390, "height": 800})
    page.click("text=Audit 50")
    page.wait_for_selector("#pair")
    for _ in range(50):
        press(page, "y" if len({entity[key] for key in shown(page)}) == 1 else "n")
    saved(page).click("text=See the estimates")
    expect(page.locator("#trust")).to_contain_text("Your audit measured this")
    for name, own in verl_puer.load(customers.folder).summary["estimates"].items():
        assert own["low"] > customers.summary["estimates"][name]["low"]

    page.click("summary")
    heights = "(selector) => [...document.querySelectorAll(selector)].map((own) => own.getBoundingClientRect().height)"
    assert min(page.evaluate(heights, "svg text")) >= 11
    for tab in ("Overview", "Clusters", "Unmatched", "Answers", "Matches"):
        assert go(page, tab).evaluate("document.documentElement.scrollWidth") <= 390
    assert max(page.evaluate(heights, ".name")) < 25
