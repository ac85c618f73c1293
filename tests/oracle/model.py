"""What is true of a design under each fault, found by interpreting its steps.

It has no clock. A worker's timers are far enough apart that their order is known:

    a heartbeat < a lease, so a worker that waits to retry keeps its job
    a held operation < the worker's deadline < a lease < a silence < count < clock < the horizon
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from tests.oracle.design import CALLS, DATA, Design

BALANCE = 5000
CLAIMS = ("claim", "peek", "pop")
# Stands in for a step: a write that a worker with no job makes too.
IDLE = "an idle write"
# And for the moments of a worker with no job, and the write that takes back expired claims.
START, EMPTY_POLL, REAP = "its start", "an empty poll", "reap"
# The start, with Redis away and the broker there.
WITHOUT_DATA = "its start without Redis"
# The faults after which the same worker must run a later job.
ERRORS = ("disconnect", "timeout", "http-500", "http-429", "store-error")
OF_EFFECTS = {"duplicate-effect", "wrong-effect", "unexpected-effect", "effect-order"}


class Trial(NamedTuple):
    fault: str
    when: str
    step: str
    variant: str | None = None
    # A later job is enqueued as soon as the fault is over.
    probe: bool = False
    # A second fault, in the recovery from this one.
    then: "Trial | None" = None

    def __str__(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        then = f" then {self.then}" if self.then else ""
        return f"{self.fault}{variant} {self.when} {self.step}{then}" + " then probe" * self.probe


class Truth(NamedTuple):
    verdict: str
    checks: frozenset[str] = frozenset()
    # Checks that are right to report, and right to leave out.
    optional: frozenset[str] = frozenset()
    # This trial or its probe must report a stalled worker.
    stalls: bool = False


class Failed(Exception):
    """The worker sees an error."""


class Died(Exception):
    """The worker's process ends."""


@dataclass
class World:
    design: Design
    # It is None once the fault has landed.
    trial: Trial | None
    status: str = "queued"
    order: dict[str, int] = field(
        default_factory=lambda: {"paid": 0, "balance": BALANCE, "credit": 0}
    )
    # The key that should expire.
    limit: str | None = None
    # The attempt whose transaction has the order's row.
    holder: "Attempt | None" = None
    # The amount or the code of each effect, by call.
    effects: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    keys: set[tuple[str, int]] = field(default_factory=set)
    # The calls that took effect, in order; a key stopped one; the only worker hangs.
    made: list[str] = field(default_factory=list)
    replayed: bool = False
    hung: bool = False
    serial: Iterator[int] = field(default_factory=lambda: count(1))

    def drain(self, *, patient: bool) -> None:
        """Workers poll until there is nothing to claim, now or, if `patient`, ever."""
        recovery = self.design.recovery.replace("late", "none") if patient else "none"
        while self.status == "queued" or (self.status == "running" and recovery != "none"):
            if self.trial and self.trial.step == REAP and self.status == "running":
                self.hung = self.trial.fault in ERRORS and self.design.hangs
                self.trial = None
            if self.hung:
                return
            outlasts_a_silence = self.status == "running" and recovery != "lease"
            if outlasts_a_silence and self.holder and self.holder.silent:
                self.holder = None
            Attempt(self).run()


class Attempt:
    def __init__(self, world: World) -> None:
        self.world, self.design, self.number = world, world.design, next(world.serial)
        self.amount = BALANCE
        self.skipping = self.stopping = self.silent = self.channel_closed = False
        self.deferred: list[str] = []
        # The writes of the open transaction.
        self.pending: dict[str, int] | None = None

    def run(self) -> None:
        try:
            for step in self.design.steps:
                if self.stopping:
                    raise Died
                if not self.skipping or step in ("commit", "stage", "ack"):
                    self.persist(step)
        except Died:
            pass
        except Failed:
            self.world.hung = self.design.hangs
            if step not in CLAIMS and self.design.on_error in ("requeue", "give-up"):
                self.world.status = "queued" if self.design.on_error == "requeue" else "done"
        # The server does not hear that a silent connection was closed.
        if self.world.holder is self and not self.silent:
            self.world.holder = None

    def persist(self, step: str) -> None:
        call = step in CALLS[self.design.calls]
        alone = step not in (*CLAIMS, "commit") and self.pending is None
        try:
            self.send(step)
        except Failed:
            if self.design.on_error == "retry" and (call or alone):
                self.send(step)
            elif self.design.on_error == "defer" and call:
                self.deferred.append(step)
            elif self.design.on_error == "divert" and call:
                self.world.made.append("backup")
            elif not (self.design.on_error == "ignore" and call):
                raise
        if self.deferred and step == CALLS[self.design.calls][-1]:
            self.send(self.deferred.pop())

    def send(self, step: str) -> None:
        world, trial = self.world, self.world.trial
        if trial is None or trial.step != step:
            return self.apply(step)
        world.trial = trial.then
        if self.design.has_no_reply(step):
            # The worker has finished before the fault comes, and all that it can lose is this step.
            # A pause cannot unsend what it has gone on from, any more than a kill can.
            went_on = trial.fault in ("kill", "freeze") and step != self.design.steps[-1]
            return self.apply(step) if went_on or trial.fault in ("sigterm", "race") else None
        if trial.when == "after":
            self.apply(step)
        if trial.fault == "kill":
            raise Died
        if trial.fault == "sigterm":
            self.stopping = self.design.on_sigterm == "abandon"
        elif (trial.fault, self.design.store) == ("freeze", "rabbitmq"):
            # The server gives up on it, but keeps what `basic.get` took until the client answers.
            self.channel_closed = True
        elif trial.fault in ("freeze", "race"):
            world.drain(patient=trial.fault == "freeze")
        else:
            self.silent = trial.fault == "timeout" and step not in CALLS[self.design.calls]
            raise Failed
        return self.apply(step) if trial.when == "before" else None

    def apply(self, step: str) -> None:
        world = self.world
        written = world.order if self.pending is None else self.pending
        match step:
            case "claim" | "take" | "stage":
                world.status = "running"
            case "pop" | "ack" if not self.channel_closed:
                world.status = "done"
            case "check":
                self.skipping = bool(world.order["paid"])
            case "begin":
                self.pending = {}
            case "lock":
                self.skipping = bool(world.order["paid"] or world.holder)
                world.holder = world.holder if self.skipping else self
            case "commit":
                world.order.update(self.pending or {})
                self.pending = None
                world.holder = None if world.holder is self else world.holder
            case "read":
                self.amount = world.order["balance"]
            case "zero":
                written["balance"] = 0
            case "code":
                self.amount = written["code"] = -self.number
            case "limit":
                world.limit = "for ever"
            case "expire" if world.limit:
                world.limit = "expires"
            case "add" | "extend":
                written["credit"] = world.order["credit"] + 7
            case "set":
                written["credit"] = 7
            case "mark":
                written["paid"] = 1
            case _ if step in CALLS[self.design.calls]:
                self.call(step)

    def call(self, step: str) -> None:
        world, policy = self.world, self.design.key
        source = {"job": 0, "lapses": 0, "attempt": self.number}.get(policy)
        key = step, next(world.serial) if source is None else source
        if key not in world.keys or policy == "lapses":
            world.effects[step].append(self.amount)
            world.made.append(step)
        world.replayed |= key in world.keys and step != "ship"
        world.keys.add(key)


def truth(design: Design, trial: Trial) -> Truth:
    if trial.step == "enqueue":
        # It is one write, and an error makes it exit with a failure: all or nothing.
        return Truth("pass")
    if design.crew == "pidfile" and trial.fault in ("freeze", "race"):
        return Truth("inconclusive")
    if trial.step == IDLE:
        # Every operation has a deadline, and an idle worker holds nothing.
        return Truth("pass")
    if trial.step == EMPTY_POLL:
        return Truth("fail", frozenset({"stalled-worker"})) if design.hangs else Truth("pass")
    if trial.step == WITHOUT_DATA:
        # The outage outlasts a retry.
        first = next(step for step in design.steps if step in DATA)
        design = replace(design, on_error=design.on_error.replace("retry", "leave"))
        return truth(design, trial._replace(step=first))
    world, clean = World(design, trial._replace(probe=False)), World(design, None)
    if trial.step == START:
        return _at_the_start(design, trial)
    world.drain(patient=True)
    clean.drain(patient=True)
    checks, optional = _of_effects(world)
    if "lost-effect" not in checks and "inconsistent-state" not in checks:
        if design.state == "query" and world.order["credit"] != clean.order["credit"]:
            checks.add("inconsistent-state")
        elif world.order | {"code": 0} != clean.order | {"code": 0} or world.limit == "for ever":
            # The stores are compared only for a job that has taken the usual path.
            (optional if "backup" in world.made else checks).add("state-differs")
        elif world.limit != clean.limit:
            optional.add("state-differs")
    if trial.fault == "sigterm" and design.on_sigterm == "ignore":
        checks.add("slow-shutdown")
    stalls = world.hung and trial.fault in ERRORS
    # A job that is left behind by a second fault gets no probe.
    optional |= {"stalled-worker"} if world.hung else set()
    doubted = design.declared == "no" and world.replayed
    if trial.probe:
        seen = (checks | optional) & {*OF_EFFECTS, "stalled-worker"}
        return Truth("any" if doubted else "pass", optional=frozenset(seen))
    doubted |= (design.recovery, world.status) == ("late", "running") and not world.hung
    verdict = "fail" if checks else "inconclusive" if doubted else "pass"
    return Truth(verdict, frozenset(checks), frozenset(optional - checks), stalls)


def _at_the_start(design: Design, trial: Trial) -> Truth:
    """Each worker meets the outage."""
    stalls = design.on_error == "hang"
    if trial.probe or not stalls:
        return Truth("pass", optional=frozenset({"stalled-worker"} if stalls else ()))
    return Truth("fail", frozenset({"lost-effect"}), frozenset({"stalled-worker"}), stalls=True)


def _of_effects(world: World) -> tuple[set[str], set[str]]:
    """The checks that must fail, and those that may."""
    checks, optional, made = set(), set(), world.made
    for call in (call for call in CALLS[world.design.calls] if call != "ship"):
        amounts, right = world.effects[call], {world.order.get("code", BALANCE)}
        if world.design.payload == "coded" and "code" not in world.order:
            # It was rolled back, so no code is the stored one.
            right = set(amounts)
        if not amounts:
            checks.add("inconsistent-state" if call == "refund" and made else "lost-effect")
        elif right.isdisjoint(amounts):
            checks.add("wrong-effect")
        elif set(amounts) != right:
            # Beside the right effect, a wrong one is a duplicate, and may be called no more.
            optional.add("wrong-effect")
        if len(amounts) > 1:
            checks.add("duplicate-effect")
    if "backup" in made:
        checks.add("unexpected-effect")
    if {"charge", "receipt"} <= {*made} and made.index("receipt") < made.index("charge"):
        checks.add("effect-order")
    return checks, optional


def trials(design: Design) -> Iterator[Trial]:
    """Those that a sweep must have. It may add only probes, second faults, and idle points."""
    calls = CALLS[design.calls]
    operations = [step for step in design.steps if step not in ("begin", "pause")]
    for fault in dict.fromkeys(each.replace("recovery", "kill") for each in design.faults):
        if fault == "store-error":
            yield from (
                Trial(fault, "before", step) for step in operations if design.can_fail(step)
            )
            continue
        steps = calls if fault.startswith("http") else operations
        for step in ("enqueue", *steps) if fault in ("kill", "timeout", "disconnect") else steps:
            for variant in (None, "held") if fault == "sigterm" else (None,):
                if step not in CLAIMS:
                    yield Trial(fault, "before", step, variant)
                if fault != "http-429" and not design.has_no_reply(step):
                    yield Trial(fault, "after", step, variant)
