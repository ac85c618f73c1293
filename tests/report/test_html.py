import re
import shutil
from dataclasses import replace
from itertools import count

import pytest

from crashsweep.model.result import Row
from crashsweep.report.html import render
from tests.report.browser import Browser
from tests.report.samples import TWICE, hostile, large, report, shop, trial

FOCUSED = "document.activeElement.ariaLabel"
OPEN = "document.querySelector('dialog').open"
PAGES = count()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on PATH")
    running = Browser(program, tmp_path_factory.mktemp("profile"))
    try:
        running.attach()
        yield running
    finally:
        running.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and holds every page to making no request and logging no error."""

    def open_page(sweep, fragment="", **screen):
        path = tmp_path / f"{next(PAGES)}.html"
        path.write_text(render(sweep), encoding="utf-8")
        browser.open(path.as_uri() + fragment, **screen)
        return browser

    yield open_page
    assert len(browser.seen("Network.requestWillBeSent")) == 1
    assert not browser.seen("Runtime.exceptionThrown")
    assert not browser.seen("Log.entryAdded")


def test_the_verdict_findings_and_matrix_come_in_that_order_and_need_no_script():
    page = re.sub(r"<(script|style).*?</\1>", "", render(shop()), flags=re.DOTALL)
    assert page.index("<h1>") < page.index("took effect twice") < page.index("<table")
    assert not re.search(r"\b(src|href)=", page)


def test_a_window_is_drawn_across_a_position_with_no_trial():
    page = render(report(trial("kill after A", TWICE), trial("kill after B", TWICE)))
    assert page.count('<td class="bridge failed">') == 1


def test_an_empty_report_has_a_page(show):
    assert show(report(cases=())).texts("h1") == ["? inconclusive no trial ran"]


def test_a_cell_opens_its_trial_beside_the_clean_run(show):
    page = show(shop())
    page.click(".matrix button.failed")
    assert page.texts("#trial-id") == ["kill after provider POST /charges"]
    lanes = ["enqueue", "worker 1", "worker 2", "postgres", "redis", "provider"]
    assert page.texts("#trial-diagram .lanes span") == lanes
    assert page.texts("#trial-diagram .fault .label") == ["fault worker 1: SIGKILL"]
    assert page.texts("#trial-diagram .idle .text") == ["3,612 idle operations"]
    assert page.texts("#trial-diagram time")[-1] == "1 h 00 m"
    assert len(page.texts("#clean-diagram .operation")) == 7
    assert page.texts("#trial-replay pre") == [shop().trials[6].replay]
    page.click("#key-only")
    assert len(page.texts("#trial-diagram li")) == 5
    page.click("#trial-logs summary")
    assert page.texts("#trial-logs pre") == ["ready\nreceived charge[482913057]"]


def test_the_keyboard_reaches_every_part(show):
    page = show(shop())
    for _ in range(20):
        page.press("Tab")
        if page.value(FOCUSED):
            break
    assert page.value(FOCUSED) == "failed: kill after provider POST /charges, finding 1"
    page.press("ArrowRight", "ArrowUp")
    assert page.value(FOCUSED) == "passed: sigterm before provider POST /charges"
    page.press("End", "ArrowRight", "ArrowUp")
    assert page.value(FOCUSED) == "passed: http-500 before provider POST /charges"
    page.press("ArrowLeft", "ArrowLeft", "ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    assert page.texts("#trial-id") == ["freeze before postgres COMMIT (UPDATE orders)"]
    page.value("document.getElementById('later').focus()")
    page.press("Enter")
    page.value("window.done = new Promise(r => document.querySelector('dialog').onclose = r), null")
    page.press("Escape")
    page.value("done.then(() => null)")
    assert page.value(FOCUSED).startswith("failed: freeze after postgres COMMIT")
    assert len(page.texts(".matrix [tabindex='0']")) == 1


def test_a_link_opens_a_trial_and_a_shared_one_shows_its_origins_rows(show):
    ran = shop().trials[6]
    page = show(report(ran, trial("kill after A", TWICE, same_as=ran.id)), "#trial-1")
    assert page.texts("#trial-id") == ["kill after A"]
    assert ran.id in page.texts("#trial-facts dd")
    assert page.texts("#trial-diagram .fault")


def test_outcomes_differ_by_shape_and_both_themes_work(show):
    colors = "getComputedStyle(document.body).backgroundColor"
    light = show(shop()).value(colors)
    page = show(shop(), scheme="dark")
    assert page.value(colors) != light
    page.click("#theme")
    assert page.value(colors) == light
    assert len(set(page.texts(".legend .cell"))) == 5


def test_hostile_text_stays_text(show):
    page = show(hostile(), "#trial-0", width=400)
    assert page.value(OPEN)
    assert page.value("[document.title, document.images.length]") == ["crashsweep: fail", 0]
    for selector in ("#trial-id", "#trial-diagram .text", ".what", ".point", "main h2 ~ .clean"):
        assert page.texts(selector)[0].count("</script><img src=x")
    assert page.value("document.body.innerText").replace("\n", "").replace("\t", "").isprintable()
    assert page.value("document.documentElement.scrollWidth") <= 400


def test_a_crash_loop_keeps_its_fault_and_a_few_lanes(show):
    rows = [Row(n, "operation", f"worker {n}", "GET x", "redis") for n in range(1500)]
    rows[700] = replace(rows[700], kind="fault")
    page = show(report(trial("always-kill after A", TWICE, rows=tuple(rows))), "#trial-0")
    assert page.texts("#trial-diagram .lanes span")[-2:] == ["others", "redis"]
    assert len(page.texts("#trial-diagram .fault")) == 1
    assert page.texts("#trial-diagram .idle .text")[0].startswith("699 rows left out")


def test_two_thousand_trials_are_a_small_page_that_draws_one_at_a_time(show):
    page = show(large())
    assert page.value("document.querySelectorAll('.matrix button').length") == 2000
    assert page.value("document.documentElement.outerHTML.length") < 2_500_000
    assert not page.texts(".diagram")
