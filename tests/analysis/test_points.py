"""Which operations are the job's, and which words are ids."""

import base64
import gzip
import runpy
from dataclasses import replace
from types import SimpleNamespace

import pytest

from crashsweep.analysis.baseline import masks, traffic
from crashsweep.analysis.baseline.build import build_baseline
from crashsweep.analysis.baseline.loops import with_inner_turns
from crashsweep.analysis.baseline.points import job_operations, points_of
from crashsweep.analysis.baseline.status import job_status
from crashsweep.model.baseline import IdleProfile, Recording
from crashsweep.model.exchange import Call, Command, Message
from crashsweep.model.history import Idle, Job, Operation
from crashsweep.wire.http import HTTP
from tests.analysis.histories import JOB, history


def write(at, shape="UPDATE jobs +job", jobs=(0,)):
    who = "worker 1", "worker", "postgres"
    return Operation(at, *who, shape, "", "", shape, "data", 1, jobs, names_job=True)


def test_a_last_write_that_comes_late_and_looks_like_the_first_is_the_jobs():
    events = [write(0), write(0.1, "INSERT receipts +job"), write(5), Idle(3600, "worker 1", 1)]
    assert job_operations(events) == events[:3]


def test_a_write_that_comes_round_all_day_is_not():
    events = [write(0), *(write(at, "UPDATE leases +job") for at in range(1, 3600, 600))]
    assert job_operations(events) == events[:2]


def test_a_job_that_comes_round_again_has_the_points_of_its_first_cycle():
    first = [write(0, "UPDATE feeds +job"), write(1, "INSERT entries +job")]
    cycle = ("UPDATE feeds +job", "UPDATE entries +job")
    later = [write(hour * 3600, shape) for hour in range(1, 24) for shape in cycle]
    assert job_operations([*first, *later]) == first


@pytest.mark.parametrize(
    ("shapes", "swept"),
    [
        ("abababc", "abababc"),
        ("xababababababy", "xab....ab..aby"),
        ("aabaabaabaab", "aab...aabaab"),
        ("abacadaeaf", "abacadaeaf"),
        ("aaaaaxbbbb", "a.a.axb.bb"),
    ],
)
def test_a_loop_is_swept_at_its_first_a_middle_and_its_last_turn(shapes, swept):
    points = with_inner_turns(points_of(write(0, shape) for shape in shapes))
    assert "".join("." if point.inner else point.shape for point in points) == swept


def test_the_first_of_two_like_closing_writes_does_not_end_the_job():
    clean = replace(history(""), events=(write(0), write(0.1)))
    recording = Recording(clean, ((2, ()),), frozenset(), 0, 0)
    baseline = build_baseline(IdleProfile(), recording, recording)
    assert job_status(clean.events, (), baseline, escalated=False) == "done"
    assert job_status(clean.events[:1], (), baseline, escalated=False) == "waiting"


@pytest.mark.parametrize("order", ["AaBbCc", "AaBCbc", "ABCabc"])
@pytest.mark.parametrize(
    ("trial", "status"),
    [
        ("AaBbCc", "done"),
        ("ABaCcb", "done"),
        ("AaAaBbCc", "done"),
        ("AaBbC", "waiting"),
        ("ABbCc", "waiting"),
        ("ABCbcc", "waiting"),
    ],
)
def test_several_jobs_are_done_however_they_overlapped_in_the_clean_run(order, trial, status):
    def events(letters):
        """A capital is a job's call, and the small letter its closing write."""
        for letter in letters:
            job = ("abc".index(letter.lower()),)
            if letter.islower():
                yield write(0, jobs=job)
            else:
                yield Call(1, 0, "POST /charges", "/charges", 201, "effect", {})
                yield replace(write(0, "POST /charges", job), service="provider", call=1)

    clean = replace(history("", jobs="123"), events=tuple(events(order)))
    recording = Recording(clean, ((9, ()),), frozenset(), 0, 0)
    baseline = build_baseline(IdleProfile(), recording, recording)
    assert job_status([*events(trial)], (), baseline, escalated=False) == status


def test_a_finished_job_that_has_been_tidied_away_is_done_and_an_unfinished_one_is_gone():
    enqueued, left = history("").observed("enqueued"), (("redis", "results", "*"),)
    clean = replace(history(""), events=(enqueued, write(0), write(0.1)))
    recording = Recording(clean, ((3, left),), frozenset(), 0, 0)
    baseline = build_baseline(IdleProfile(), recording, recording)
    assert job_status(clean.events, (), baseline, escalated=False) == "done"
    assert job_status(clean.events[:2], (), baseline, escalated=False) == "gone"


def test_a_call_that_was_held_up_does_not_reopen_a_job_that_another_attempt_finished():
    call = replace(write(0, "POST /charges"), service="provider", call=1)
    clean = replace(history(""), events=(call, write(0.1)))
    recording = Recording(clean, ((2, ()),), frozenset(), 0, 0)
    baseline = build_baseline(IdleProfile(), recording, recording)
    late = replace(call, process="worker 2", call=2)
    claimed = (("postgres", "jobs", "running"),)

    assert job_status([*clean.events, late], (), baseline, escalated=False) == "done"
    assert job_status([*clean.events, late], claimed, baseline, escalated=False) == "waiting"
    assert job_status([*clean.events, call], (), baseline, escalated=False) == "done"
    assert job_status([call, late], (), baseline, escalated=False) == "waiting"


@pytest.mark.parametrize("pack", [lambda raw: raw, gzip.compress])
def test_an_id_is_found_in_base64_and_in_gzip(pack):
    payload = base64.b64encode(pack(f'{{"task": "charge", "order": {JOB}}}'.encode())).decode()
    message = Message((Command("LPUSH", ("jobs", payload)),))
    said, classifier = HTTP.describe("queue", message), traffic.Classifier(IdleProfile())
    sent = classifier.take_message("worker", "queue", message, said, [Job({}, (JOB,))], ())
    assert sent.jobs == (0,)


def test_a_word_that_differs_between_two_runs_is_masked_though_it_looks_like_a_name():
    learned = masks.varying({"SET lock:kqzxv"}, {"SET lock:wmprt"})
    assert masks.mask_learned("SET lock:ghjkl", learned) == "SET lock:*"
    assert masks.varying({"SET lock:mail"}, {"SET lock:mail"}) == set()


def test_a_host_that_is_named_like_a_word_changes_no_point(monkeypatch):
    monkeypatch.setattr("os.uname", lambda: SimpleNamespace(nodename="worker"))
    mask = runpy.run_path(masks.__file__)["mask"]
    assert mask("rq:worker:7 celery@worker") == "rq:worker:* celery@*"
