from dataclasses import replace
from xml.etree.ElementTree import fromstring

from crashsweep.model.result import AcceptUse, Problem, Row
from crashsweep.report.junit import render
from tests.report.samples import TARGET, TWICE, hostile, report, shop, trial


def parsed(sweep):
    return fromstring(render(sweep).encode())


def counts(element):
    return [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_inconclusive_is_an_error_and_accepted_is_skipped():
    root = parsed(shop())
    assert counts(root) == counts(root.find("testsuite")) == [80, 14, 1, 4]
    assert root.find(".//error").get("message") == "the fault never fired"
    assert "nightly reconciliation" in root.find(".//skipped").get("message")


def test_a_failure_tells_its_story_even_when_it_shares_it():
    ran = trial("kill after A", TWICE, rows=(Row(0, "fault", "worker 1", "SIGKILL", key=True),))
    shared = trial("kill before B", TWICE, same_as=ran.id)
    failure = parsed(report(ran, shared)).find(".//testcase[@name='kill before B']/failure")
    assert failure.get("type") == "duplicate-effect"
    assert "SIGKILL" in failure.text
    assert failure.text.endswith("crashsweep replay 'kill before B'")


def test_a_verdict_that_no_trial_explains_is_never_green():
    passed = report(trial("kill after A"))
    problem = Problem(TARGET, "inconclusive", "redis saw no traffic")
    assert counts(parsed(replace(passed, problems=(problem,)))) == [2, 0, 1, 0]
    stale = AcceptUse(TARGET, "entry", 1, 1, 0)
    assert counts(parsed(replace(passed, accepts=(stale,)))) == [2, 1, 0, 0]
    assert counts(parsed(report())) == [1, 0, 1, 0]


def test_hostile_text_stays_text():
    root = parsed(hostile())
    assert root.find(".//img") is None
    assert "]]> <!-- &amp;" in root.find(".//failure").text
    assert r"\x00" in root.find(".//testcase").get("name")
