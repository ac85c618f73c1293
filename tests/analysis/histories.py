"""Histories written by hand, so that checks are tested with no server."""

from dataclasses import replace

from crashsweep.analysis.baseline.build import build_baseline
from crashsweep.analysis.baseline.outcome import Criteria
from crashsweep.analysis.checks.judge import judge
from crashsweep.model.baseline import IdleProfile, Recording
from crashsweep.model.exchange import Call
from crashsweep.model.history import Fired, History, Job, Lifecycle, Observation, Place
from crashsweep.model.target import Route

JOB = "482913057"
ROUTES = {
    route.name: route
    for route in (
        Route("POST", "/reserve", undone_by="POST /release"),
        Route("POST", "/charge", undone_by="POST /refund"),
        Route("POST", "/mail", delivery="at-most-once"),
    )
}


def history(calls, state=None, *, fault="kill", escalated=False, places=(), jobs=(JOB,)):
    """`calls` is words such as `charge`, `ship!` for a refusal, or `refund:charge=id2`."""
    events = [
        Observation(
            0, "enqueued", [{"order": [["new"]]}], [False], [["redis queue"]], stores=[["redis"]]
        ),
        Lifecycle(0, "worker 1", "worker", "started"),
        Fired(0, fault, "after", "worker 1", "a point", "an operation"),
    ]
    for number, word in enumerate(calls.split(), 1):
        name, *pairs = word.rstrip("!").split(":")
        fields = {"order": jobs[0], **dict(pair.split("=") for pair in pairs)}
        call = Call(number, number, f"POST /{name}", f"/{name}", 201, "effect", fields)
        refusal = replace(call, status=422, outcome="refused")
        events.append(refusal if "!" in word else replace(call, references=(f"id{number}",)))
    rows = {"order": [[state]]} if state else {}
    stores = [sorted({place.split()[0] for place in places})]
    events.append(Observation(99, "final", [rows], [escalated], [list(places)], stores=stores))
    every = tuple(Job({"job": job}, (job,)) for job in jobs)
    return History("a trial", "default", "virtual", 86400, every, tuple(events))


def criteria(*cleans, **more):
    recordings = [Recording(clean, (), frozenset(), 0, 0) for clean in cleans]
    baselines = [build_baseline(IdleProfile(), one, one) for one in recordings]
    return Criteria(baselines[0], baselines, ROUTES, **more)


def told(trial, against):
    judgement = judge(trial, against)
    findings = [f"{finding.check}: {finding.message}" for finding in judgement.findings]
    return "; ".join([*findings, *judgement.endings, *filter(None, [judgement.doubt])])


def criteria_of(first, second, *routes):
    """From two clean runs of one case."""
    runs = (Recording(clean, (), frozenset(), 0, 0) for clean in (first, second))
    baseline = build_baseline(IdleProfile(), *runs)
    return Criteria(baseline, [baseline], {route.name: route for route in routes})


def place(*rows):
    return Place(
        name="orders",
        rows=list(rows),
        before=[],
        serial=[],
        fleeting=False,
        whole=True,
    )


def at(run, began):
    return replace(run, began=began)


def widened(against, **runs):
    """With further clean runs: `repeats`, `raced` or `retried`."""
    repeats = (*against.baseline.repeats, *runs.pop("repeats", ()))
    return against.with_baseline(repeats=repeats, **runs)


def with_contents(run, moment, contents):
    seen = run.observed(moment)
    events = (replace(seen, contents=contents) if e is seen else e for e in run.events)
    return replace(run, events=tuple(events))
