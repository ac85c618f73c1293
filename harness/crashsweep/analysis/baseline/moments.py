"""The points of a worker that has no job: its empty poll, its start, and its task's minute."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from crashsweep.model.baseline import Baseline
from crashsweep.model.exchange import CALLS
from crashsweep.model.plan import ENQUEUE, WEB, WORKER, Moment, Point


def all_points(baseline: Baseline, scheduled: Collection[str]) -> tuple[Point, ...]:
    """`scheduled` has the roles that cron runs, which neither wait nor have one start."""
    own = [p for p in baseline.points if p.role not in (ENQUEUE, WEB, *scheduled) and not p.idle]
    return (*baseline.points, *_moments(own, baseline))


def _moments(own: list[Point], baseline: Baseline) -> Iterator[Point]:
    profile, stays = baseline.idle_profile, [p for p in own if p.service not in CALLS]
    claims = (p for p in reversed(stays) if p.nth_sent is None and p.reply.startswith("data"))
    for claim in {p.role: p for p in claims if p.role not in profile.exiting}.values():
        # One that waits at the server for ever is never asked again.
        again = 1 if (claim.shape,) in profile.regular else None
        yield _at("empty poll", replace(claim, nth_sent=again), claim.service)
    for point in {p.service: p for p in reversed(stays) if p.role == WORKER}.values():
        yield _at("start-up", replace(point, nth_sent=1, operation="", source=""), point.service)
    if own and minute_of_the_job(baseline) is not None:
        yield _at("scheduled minute", replace(own[0], nth_sent=1, operation="", source=""), "the")


def _at(moment: Moment, point: Point, where: str) -> Point:
    name = f"{where} {moment} (idle)"
    return replace(
        point, name=name, moment=moment, idle=True, reply="", asked=None, sometimes=False
    )


def minute_of_the_job(baseline: Baseline) -> float | None:
    """If the calendar brings the job: the Unix time at which that minute begins."""
    return calendar_minute(baseline.clean.began, baseline.latency, baseline.idle_profile.minutes)


def calendar_minute(began: float, waited: float, minutes: Collection[int]) -> float | None:
    """For a job that first moved after `waited`. One that did so at once needed no calendar."""
    first = (began + waited) // 60
    known = (minute * 60 for minute in (first, first - 1) if minute % 1440 in minutes)
    return next((start for start in known if start > began + 60), None)
