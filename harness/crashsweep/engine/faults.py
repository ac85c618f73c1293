"""The faults. Each starts with its operation held and everything else asleep, and heals itself."""

import math
import signal
from collections.abc import Callable
from dataclasses import dataclass

from crashsweep.engine.recorder import CALLS
from crashsweep.engine.stage import Stage
from crashsweep.engine.tasks import Script
from crashsweep.model.durations import spell
from crashsweep.model.names import DURATIONS
from crashsweep.model.plan import DATA_LOST, ENQUEUE, HELD, WORKER, Fault, Point
from crashsweep.provider.ledger import Failure
from crashsweep.rig.connection import Connection
from crashsweep.rig.processes import Process

# A peer that has been quiet this long, once it has had time to claim a job, is idle.
PEER_IDLE = 2.0


@dataclass(frozen=True)
class Hit:
    """A fault at its point."""

    stage: Stage
    fault: Fault
    process: Process
    connection: Connection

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

    def say(self, text: str) -> None:
        self.stage.act(self.process.name, text)

    def release(self) -> None:
        self.connection.release()


async def kill(hit: Hit) -> None:
    hit.stage.crew.kill(hit.process)
    hit.connection.close()


async def sigterm(hit: Hit) -> None:
    stage, process, grace = hit.stage, hit.process, hit.stage.rig.target.grace
    sent = stage.now
    stage.act(process.name, "SIGTERM", "sigterm")
    send = process.signal_all if hit.fault.name == "sigterm-group" else process.signal_main
    send(signal.SIGTERM)
    stage.rig.clock.settle(stage)
    await stage.until(lambda: process.ended, hit.fit(grace / 3) if hit.fault.variant == HELD else 0)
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


async def disconnect(hit: Hit) -> None:
    hit.connection.cut()
    hit.say(f"the connection to {hit.connection.service} closes")


async def freeze(hit: Hit) -> None:
    stage = hit.stage
    hit.process.freeze()
    hit.say("SIGSTOP")
    peer_idle = _start_peer(hit)
    calls = len(stage.rig.ledger.calls)

    def peer_has_done_the_job() -> bool:
        acted = len(stage.rig.ledger.calls) > calls and stage.quiet > 60
        return peer_idle() and (stage.standing() in ("done", "resting") or acted)

    await stage.until(peer_has_done_the_job, min(hit.duration, stage.horizon))
    hit.release()
    stage.rig.clock.settle(stage)
    hit.process.thaw()
    hit.say("SIGCONT")


async def race(hit: Hit) -> None:
    hit.say("the operation is held while a second worker runs")
    await hit.stage.until(_start_peer(hit), hit.stage.horizon)
    hit.release()
    hit.say("the operation goes on")


def _start_peer(hit: Hit) -> Callable[[], bool]:
    """Start a second worker. The result tells whether it has become idle."""
    stage = hit.stage
    assert stage.baseline
    peer = stage.crew.start(hit.process.role)
    ready = stage.now + stage.baseline.latency + PEER_IDLE
    heard, last = 0, stage.now

    def idle() -> bool:
        nonlocal heard, last
        if (count := stage.recorder.operations_by[peer.name]) != heard:
            heard, last = count, stage.now
        up = peer.name in stage.recorder.connected or peer.ended
        return up and stage.now >= max(ready, last + PEER_IDLE)

    return idle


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
    hit.say(f"{service} refuses writes")
    stage.rig.clock.settle(stage)
    hit.release()
    await stage.sleep(min(hit.duration, stage.horizon))
    with stage.rig.clock.flowing():
        stage.rig.servers[service].refuse_writes(False)
    hit.say(f"{service} takes writes again")


async def latency(hit: Hit) -> None:
    stage = hit.stage
    stage.relay.slow_down(hit.process.name, hit.duration, stage.rig.clock)
    hit.say(f"replies come {spell(hit.duration)} late, in pieces")
    hit.release()
    await stage.until(lambda: stage.quiet > 10 * hit.duration + 2, stage.horizon)
    stage.relay.speed_up(hit.process.name)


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


KINDS = {
    "kill": Kind(kill, _with_enqueue),
    "sigterm": Kind(sigterm, variants=(None, HELD)),
    "sigterm-group": Kind(sigterm, variants=(None, HELD)),
    "timeout": Kind(timeout, _with_enqueue, probed=True),
    "disconnect": Kind(disconnect, _with_enqueue, probed=True),
    "freeze": Kind(freeze),
    "race": Kind(race, _workers),
    "outage": Kind(outage, probed=True),
    "restart": Kind(restart, _stores, variants=(None, DATA_LOST), probed=True),
    "read-only": Kind(read_only, _writes, before_only=True, probed=True),
    "latency": Kind(latency, before_only=True),
    "http-429": Kind(http_429, _calls, before_only=True, probed=True),
    "http-500": Kind(http_500, _calls, at_request=True, probed=True),
    "http-400": Kind(http_400, _calls, before_only=True, probed=True),
    "always-500": Kind(always_500, _calls, before_only=True),
    "always-kill": Kind(kill, _calls),
}
