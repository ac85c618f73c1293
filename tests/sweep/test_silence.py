"""Nothing is passed on a kind assumption, on silence, or for want of a point."""

import json
from pathlib import Path

import pytest

from crashsweep.report import jsonfile, summary
from tests.targets import CHARGE, found, sweep, write

virtual = pytest.mark.skipif("sys.platform != 'linux'", reason="the virtual clock")


def test_a_pass_rests_on_a_key_only_once_it_is_declared_and_then_says_for_how_long(tmp_path):
    assumed = sweep(write(tmp_path, declared=False), "kill", "disconnect", points=(CHARGE,))
    [(reason, trials)] = summary.inconclusive(assumed).items()
    assert [trial.id for trial in trials] == [f"{f} after {CHARGE}" for f in ("kill", "disconnect")]
    assert 'add [route."POST /charges"] idempotency = "key"' in reason

    declared = sweep(write(tmp_path), "kill", "disconnect", points=(CHARGE,))
    assert declared.verdict == "pass"
    [kept] = [note for note in summary.notes(declared) if "keep a key" in note]
    assert kept.startswith("POST /charges must keep a key for at least 2 m")


def test_a_declared_effect_that_is_never_made_stops_the_sweep(tmp_path):
    route = '[route."POST /receipts"]\n'
    report = sweep(write(tmp_path, "", route), "http-429")
    assert (report.verdict, report.trials) == ("inconclusive", ())
    line = 'effects = { "POST /receipts" = 0 }'
    assert line in report.problems[0].message
    assert sweep(write(tmp_path, "", f"{route}[expect]\n{line}"), "http-429").verdict == "pass"


def test_a_write_that_only_some_runs_make_is_a_point(tmp_path):
    report = sweep(write(tmp_path, "warms-a-cache no-key"), "kill", points=("*cached*",))
    assert ([trial.verdict for trial in report.trials], found(report)) == (["pass"] * 2, {})


@virtual
@pytest.mark.slow
def test_an_idle_write_is_faulted_while_a_short_job_is_held(tmp_path):
    report = sweep(write(tmp_path, "acks-by-timer"), "kill", points=("*(idle)",))
    assert list(found(report)) == ["lost-effect"]


@virtual
def test_the_answer_to_an_unsubscribe_never_overtakes_its_sender(tmp_path):
    assert found(sweep(write(tmp_path, "listens"), "sigterm", points=(CHARGE,))) == {}


def test_no_secret_is_in_a_report_or_a_history(tmp_path):
    env = {
        "BOT_TOKEN": "4711:CANARY-one-two",
        "MAPS_KEY": "CANARYabc123def456",
        "HOOK_URL": "https://hooks.example.test/services/CANARY0123456789abcdef",
    }
    report = sweep(write(tmp_path, "shows-secrets", env=env, declared=False), "http-500")
    saved = [file for file in Path(tmp_path, ".crashsweep").rglob("*") if file.is_file()]
    texts = [jsonfile.dumps(report), *(f"{file} {file.read_text()}" for file in saved)]
    assert any("/send" in text for text in texts[1:])
    assert json.loads(texts[0])["trials"]
    assert not [
        text[max(0, at - 80) : at + 20] for text in texts if (at := text.find("CANARY")) >= 0
    ]
