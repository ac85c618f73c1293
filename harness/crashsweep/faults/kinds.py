"""Every fault by name: its script, where it lands, and what it means to planning and to checks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from crashsweep.faults import scripts
from crashsweep.faults.context import FaultContext, Steps
from crashsweep.model import thresholds
from crashsweep.model.exchange import CALLS
from crashsweep.model.plan import DATA_LOST, ENQUEUE, HELD, MIDWAY, RECOVERY, WORKER, Moment, Point
from crashsweep.model.target import Ability


def everywhere(point: Point) -> bool:
    return True


def past_enqueue(point: Point) -> bool:
    return point.role != ENQUEUE


def workers(point: Point) -> bool:
    return point.role == WORKER


def stores(point: Point) -> bool:
    return past_enqueue(point) and point.service not in CALLS


def writes(point: Point) -> bool:
    return stores(point) and not point.reads


def answered_by_a_store(point: Point) -> bool:
    return point.service not in CALLS and point.kind == "call" and point.reply != "error"


def nowhere(point: Point) -> bool:
    """Its trials are planned from those of other faults."""
    return False


def calls(point: Point) -> bool:
    return past_enqueue(point) and point.service in CALLS


def requests(point: Point) -> bool:
    """A mail server checks credentials before there is a mail."""
    return calls(point) and point.service != "mail"


def calls_back(point: Point) -> bool:
    return past_enqueue(point) and point.calls_back


class Endless(NamedTuple):
    """Of a fault that hits every attempt at a call, so that the job cannot succeed."""

    # What the worker is retrying, and how many attempts count as having no limit.
    what: str
    attempts: int
    # It is armed anew each time that it fires.
    again: bool = False


@dataclass(frozen=True)
class Kind:
    # With none, the fault has no point: the job is enqueued a second time.
    script: Callable[[FaultContext], Steps] | None
    lands: Callable[[Point], bool] = past_enqueue
    # It is in a sweep that names no fault.
    default: bool = False
    # The default of `[fault.NAME] duration`, or the fault whose duration it takes.
    duration: float | None = None
    lasts_as: str | None = None
    before_only: bool = False
    after_only: bool = False
    # A trial for each, with what the point's store must be able to do for it.
    variants: Mapping[str | None, Ability | None] = field(default_factory=lambda: {None: None})
    # It is enough that the store of any point of the same process can do that.
    anywhere: bool = False
    # The provider must be told before it sees the request, whichever side it is to fail on.
    at_request: bool = False
    # It lands on an idle worker's writes too, since it can leave a lock or a lead with nobody.
    idle: bool = False
    # The moments of a worker with no job at which it lands.
    moments: tuple[Moment, ...] = ()
    # The worker stays, alone, and the fault ends: so a later job must run.
    probed: bool = False
    # Its script returns with the damage still there, so the story does not call it over.
    lingers: bool = False
    endless: Endless | None = None
    # The provider refuses for good, so any retry is a mistake.
    permanent: bool = False
    # The provider's error says nothing about the job, so cancelling the job is no right ending.
    blameless: bool = False
    # A second worker meets the first one's job.
    contested: bool = False
    # The way to put right a job that it makes end wrongly, in place of the check's own advice.
    fix: str | None = None
    # What becomes of the held operation. Planning shares a result between trials only by this.
    #   killed    its process dies         cut        its connection closes
    #   silenced  its connection hangs     signalled  it goes on, in a process told to stop
    fate: Literal["killed", "cut", "silenced", "signalled"] | None = None

    @property
    def runs(self) -> int:
        """Roughly how often a trial runs the job, or a part of it."""
        if self.endless:
            return 6
        return 1 + (self.probed or self.idle or self.fate is not None)

    @property
    def damages_links(self) -> bool:
        slows = self.script in (scripts.latency, scripts.always_timeout)
        return slows or self.fate in ("cut", "silenced")

    @property
    def loses_a_webhook(self) -> bool:
        return self.script is scripts.webhook_lost

    @property
    def of_webhooks(self) -> bool:
        return self.lands is calls_back


_GRACEFUL = partial(Kind, variants={None: None, HELD: None}, fate="signalled")
_ON_A_CALL = partial(Kind, lands=calls, before_only=True)
_ON_A_WEBHOOK = partial(Kind, lands=calls_back, default=True, after_only=True)

KINDS = {
    "kill": Kind(scripts.kill, everywhere, default=True, idle=True, fate="killed"),
    "sigterm": _GRACEFUL(scripts.sigterm, default=True),
    "timeout": Kind(
        scripts.timeout, everywhere, True, scripts.SILENCE, probed=True, fate="silenced"
    ),
    "disconnect": Kind(
        scripts.disconnect,
        everywhere,
        default=True,
        variants={None: None, MIDWAY: None},
        moments=("empty poll", "start-up"),
        probed=True,
        fate="cut",
    ),
    "freeze": Kind(
        scripts.freeze,
        default=True,
        duration=math.inf,
        idle=True,
        moments=("scheduled minute",),
        contested=True,
    ),
    "race": Kind(scripts.race, workers, default=True, contested=True),
    "http-429": _ON_A_CALL(scripts.http_429, default=True, duration=5.0, probed=True),
    "http-500": Kind(scripts.http_500, calls, default=True, at_request=True, probed=True),
    "store-error": Kind(
        scripts.store_error,
        answered_by_a_store,
        default=True,
        before_only=True,
        variants={None: "fail once"},
        moments=("empty poll",),
        probed=True,
    ),
    RECOVERY: Kind(scripts.kill, nowhere, default=True),
    "webhook-twice": _ON_A_WEBHOOK(
        scripts.webhook_twice,
        fix="store the event's id in the transaction that acts on it, and skip one that is stored",
    ),
    "webhook-early": _ON_A_WEBHOOK(
        scripts.webhook_early,
        fix="find the job by your own id, and let no later write undo the handler's; or answer "
        "an event that is too early with an error, so that it comes again",
    ),
    "webhook-late": _ON_A_WEBHOOK(
        scripts.webhook_late,
        duration=3600.0,
        fix="before giving up on a webhook, look the effect up at the provider",
    ),
    "webhook-lost": _ON_A_WEBHOOK(
        scripts.webhook_lost,
        fix="when no webhook has come by a deadline, look the effect up at the provider",
    ),
    "deliver-twice": Kind(
        scripts.deliver_twice,
        workers,
        default=True,
        after_only=True,
        variants={None: "deliver twice"},
    ),
    "rebalance": Kind(
        scripts.rebalance, default=True, variants={None: "rebalance"}, anywhere=True, contested=True
    ),
    "sigterm-group": _GRACEFUL(partial(scripts.sigterm, group=True)),
    "outage": Kind(scripts.outage, duration=30.0, probed=True, fate="cut"),
    "restart": Kind(
        scripts.restart,
        stores,
        duration=30.0,
        variants={None: "crash", DATA_LOST: "lose data"},
        probed=True,
        fate="cut",
    ),
    "read-only": Kind(
        scripts.read_only,
        writes,
        duration=30.0,
        before_only=True,
        variants={None: "refuse writes"},
        probed=True,
    ),
    "latency": Kind(scripts.latency, duration=0.2, before_only=True),
    "http-400": _ON_A_CALL(partial(scripts.always, 400), probed=True, permanent=True),
    "http-401": Kind(
        scripts.http_401,
        requests,
        duration=600.0,
        before_only=True,
        probed=True,
        blameless=True,
        fix="on a 401 or 403, undo nothing and keep the job: retry it with pauses, or hand it to "
        "a person and declare that as `escalated`",
    ),
    "always-500": _ON_A_CALL(
        partial(scripts.always, 500), endless=Endless("a failing call", thresholds.FAILED_CALLS)
    ),
    "always-kill": Kind(
        scripts.kill, calls, endless=Endless("a job that kills it", thresholds.KILLS, again=True)
    ),
    "always-timeout": _ON_A_CALL(
        scripts.always_timeout,
        lasts_as="timeout",
        lingers=True,
        endless=Endless("a call that is never answered", thresholds.TIMEOUTS, again=True),
    ),
    "sigterm-timeout": Kind(
        partial(scripts.sigterm_during, scripts.timeout), lasts_as="timeout", fate="silenced"
    ),
    "sigterm-outage": Kind(
        partial(scripts.sigterm_during, scripts.outage), lasts_as="outage", fate="cut"
    ),
    "duplicate": Kind(None),
}

DEFAULT_FAULTS = tuple(name for name, kind in KINDS.items() if kind.default)
# What `all` means. Some apps mean a second enqueue as a second job.
EVERY_FAULT = tuple(name for name, kind in KINDS.items() if kind.script)
DURATIONS = {name: kind.duration for name, kind in KINDS.items() if kind.duration is not None}


def duration_of(fault: str, chosen: Mapping[str, float]) -> float:
    """`chosen` has those that the target sets."""
    return {**DURATIONS, **chosen}.get(KINDS[fault].lasts_as or fault, 0)
