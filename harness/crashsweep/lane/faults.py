"""The faults. Each starts with its operation held and everything else asleep, and heals itself."""

import math
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

from crashsweep.lane.history_writer import CALLS
from crashsweep.lane.peer import Peer
from crashsweep.lane.scheduler import Scheduler
from crashsweep.lane.tasks import Script
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Request
from crashsweep.model.names import DURATIONS
from crashsweep.model.plan import DATA_LOST, ENQUEUE, HELD, WORKER, Fault, Point
from crashsweep.model.thresholds import FINE, PEER_PATIENCE
from crashsweep.provider.ledger import Failure
from crashsweep.relay.connection import Connection
from crashsweep.relay.relay import SlowLink
from crashsweep.workers.local import Process


@dataclass(frozen=True)
class Hit:
    """A fault at its point."""

    stage: Scheduler
    fault: Fault
    process: Process
    connection: Connection
    request: Request

    @property
    def duration(self) -> float:
        name = self.fault.name
        seconds = self.fault.duration
        if seconds is None:
            seconds = self.stage.rig.target.durations.get(name, DURATIONS[name])
        return self.fit(seconds)

    def fit(self, seconds: float) -> float:
        return (
            min(seconds, self.stage.horizon / 2)
            if self.stage.real and seconds < math.inf
            else seconds
        )

    def as_if(self, name: str) -> "Hit":
        """The same hit, for a fault that is made of another."""
        return replace(self, fault=replace(self.fault, name=name))

    def say(self, text: str) -> None:
        self.stage.act(self.process.name, text)

    def release(self) -> None:
        self.connection.release()


async def kill(hit: Hit) -> None:
    hit.stage.crew.kill(hit.process)
    hit.connection.close()


async def sigterm(hit: Hit, *, releasing: bool = True) -> None:
    stage, process, grace = hit.stage, hit.process, hit.stage.rig.target.grace
    sent = stage.now
    stage.act(process.name, "SIGTERM", "sigterm")
    send = process.signal_all if hit.fault.name == "sigterm-group" else process.signal_main
    send(signal.SIGTERM)
    stage.rig.clock.settle(stage)
    await stage.until(lambda: process.ended, hit.fit(grace / 3) if hit.fault.variant == HELD else 0)
    if releasing:
        hit.release()
    await stage.until(lambda: process.ended or process.frozen, sent + grace - stage.now)
    # One that a later fault has stopped cannot exit, and is killed without blame.
    blamed = not process.frozen
    if not await stage.until(lambda: process.ended, sent + grace - stage.now):
        text = f"still alive {spell(grace)} after SIGTERM"
        stage.act(process.name, text, "overdue" if blamed else "")
        stage.crew.kill(process)


async def timeout(hit: Hit) -> None:
    hit.connection.silence()
    hit.say(f"the connection to {hit.connection.service} goes silent")
    if hit.duration == math.inf:
        await hit.stage.sleep(hit.fit(DURATIONS["timeout"]))
        return
    await hit.stage.sleep(hit.duration)
    hit.connection.cut()
    hit.say("the silent connection closes")


async def always_timeout(hit: Hit) -> None:
    """The next attempt may begin while this one's connection is still silent."""
    hit.connection.silence()
    if (duration := hit.as_if("timeout").duration) < math.inf:
        hit.stage.rig.clock.later(duration, hit.connection.cut)


async def sigterm_during(hit: Hit) -> None:
    stage, name = hit.stage, hit.fault.name.removeprefix("sigterm-")
    trouble = KINDS[name].run(hit.as_if(name))
    stage.tasks.start(trouble)
    await stage.sleep(FINE)
    if not hit.process.ended:
        await sigterm(hit, releasing=False)
    await stage.until(lambda: not stage.tasks.running(trouble))


async def disconnect(hit: Hit) -> None:
    hit.connection.cut()
    hit.say(f"the connection to {hit.connection.service} closes")


async def freeze(hit: Hit) -> None:
    stage = hit.stage
    hit.process.freeze()
    hit.say("SIGSTOP")
    peer = Peer(stage, hit.process)
    calls = len(stage.rig.ledger.calls)

    def peer_has_done_the_job() -> bool:
        acted = len(stage.rig.ledger.calls) > calls and stage.quiet > PEER_PATIENCE
        return peer.idle() and (stage.standing() in ("done", "resting") or acted)

    await stage.until(
        lambda: peer_has_done_the_job() or peer.cannot_start(), min(hit.duration, stage.horizon)
    )
    stage.doubts += peer.doubts()
    hit.release()
    stage.rig.clock.settle(stage)
    hit.process.thaw()
    hit.say("SIGCONT")


async def race(hit: Hit) -> None:
    hit.say("the operation is held while a second worker runs")
    peer = Peer(hit.stage, hit.process)
    await hit.stage.until(lambda: peer.idle() or peer.cannot_start(), hit.stage.horizon)
    hit.stage.doubts += peer.doubts()
    hit.release()
    hit.say("the operation goes on")


async def outage(hit: Hit) -> None:
    service = hit.connection.service
    hit.stage.relay.take_down(service)
    hit.say(f"{service} refuses connections")
    await hit.stage.sleep(min(hit.duration, hit.stage.horizon))
    hit.stage.relay.bring_up(service)
    hit.say(f"{service} is back")


async def restart(hit: Hit) -> None:
    stage, service = hit.stage, hit.connection.service
    server, lost = stage.rig.servers[service], hit.fault.variant == DATA_LOST
    stage.stores_down += 1
    with stage.rig.clock.flowing():
        server.crash(keep_data=not lost)
    stage.relay.take_down(service)
    hit.say(f"{service} is killed")
    await stage.sleep(min(hit.duration, stage.horizon))
    with stage.rig.clock.flowing():
        server.recover()
    stage.rig.watch_servers()
    stage.stores_down -= 1
    stage.relay.bring_up(service)
    hit.say(f"{service} is back{', empty' if lost else ''}")


async def read_only(hit: Hit) -> None:
    stage, service = hit.stage, hit.connection.service
    with stage.rig.clock.flowing():
        stage.rig.servers[service].refuse_writes(True)
    stage.relay.standby(service, True)
    hit.say(f"{service} refuses writes")
    stage.rig.clock.settle(stage)
    errors = stage.recorder.errors[service]
    # No server turns read-only under a transaction that has written. It would lose it.
    lost = hit.request.closes == "COMMIT" and hit.connection.in_transaction
    if lost:
        await disconnect(hit)
    else:
        if hit.connection.in_transaction:
            hit.connection.demote()
        hit.release()
    await stage.sleep(min(hit.duration, stage.horizon))
    if not lost and stage.recorder.errors[service] == errors:
        stage.doubts.append(f"{service} was read-only, but was sent nothing that it refused")
    stage.relay.standby(service, False)
    with stage.rig.clock.flowing():
        stage.rig.servers[service].refuse_writes(False)
    hit.say(f"{service} takes writes again")


async def latency(hit: Hit) -> None:
    stage = hit.stage
    link = SlowLink(hit.duration, stage.rig.clock)
    stage.relay.slow_down(hit.process.name, link)
    hit.say(f"replies come {spell(hit.duration)} late, in pieces")
    hit.release()
    await stage.until(lambda: stage.quiet > 10 * hit.duration + 2, stage.horizon)
    link.delay = 0


async def http_429(hit: Hit) -> None:
    hit.stage.rig.ledger.fail_next(Failure(429, retry_after=math.ceil(hit.duration)))
    hit.release()


async def http_500(hit: Hit) -> None:
    hit.stage.rig.ledger.fail_next(Failure(500, acts=hit.fault.when == "after"))
    hit.release()


async def http_400(hit: Hit) -> None:
    hit.stage.rig.ledger.fail_always(Failure(400))
    hit.release()


async def always_500(hit: Hit) -> None:
    hit.stage.rig.ledger.fail_always(Failure(500))
    hit.release()


def _anywhere(point: Point) -> bool:
    return point.role != ENQUEUE


def _with_enqueue(point: Point) -> bool:
    return True


def _workers(point: Point) -> bool:
    return point.role == WORKER


def _stores(point: Point) -> bool:
    return _anywhere(point) and point.service not in CALLS


def _writes(point: Point) -> bool:
    return _stores(point) and not point.reads


def _calls(point: Point) -> bool:
    return _anywhere(point) and point.service in CALLS


@dataclass(frozen=True)
class Kind:
    run: Callable[[Hit], Script]
    applies: Callable[[Point], bool] = _anywhere
    before_only: bool = False
    variants: tuple[str | None, ...] = (None,)
    # The provider must be told before it sees the request, whichever side it is to fail on.
    at_request: bool = False
    # The worker stays, alone, and the fault ends: so a later job must run.
    probed: bool = False
    # It is armed anew each time that it fires.
    again: bool = False
    # It lands on an idle worker's writes too, since it can leave a lock or a lead with nobody.
    idle: bool = False


KINDS = {
    "kill": Kind(kill, _with_enqueue, idle=True),
    "sigterm": Kind(sigterm, variants=(None, HELD)),
    "sigterm-group": Kind(sigterm, variants=(None, HELD)),
    "timeout": Kind(timeout, _with_enqueue, probed=True),
    "disconnect": Kind(disconnect, _with_enqueue, probed=True),
    "freeze": Kind(freeze, idle=True),
    "race": Kind(race, _workers),
    "outage": Kind(outage, probed=True),
    "restart": Kind(restart, _stores, variants=(None, DATA_LOST), probed=True),
    "read-only": Kind(read_only, _writes, before_only=True, probed=True),
    "latency": Kind(latency, before_only=True),
    "http-429": Kind(http_429, _calls, before_only=True, probed=True),
    "http-500": Kind(http_500, _calls, at_request=True, probed=True),
    "http-400": Kind(http_400, _calls, before_only=True, probed=True),
    "always-500": Kind(always_500, _calls, before_only=True),
    "always-kill": Kind(kill, _calls, again=True),
    "always-timeout": Kind(always_timeout, _calls, before_only=True, again=True),
    "sigterm-timeout": Kind(sigterm_during),
    "sigterm-outage": Kind(sigterm_during),
}
