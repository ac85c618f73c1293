"""The faults. Each starts with its operation held and everything else asleep, and heals itself."""

import math
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace

from crashsweep.faults.context import Callback, FaultContext, Steps
from crashsweep.model.durations import spell
from crashsweep.model.exchange import Failure
from crashsweep.model.plan import DATA_LOST, HELD, MIDWAY
from crashsweep.model.thresholds import FINE, PEER_PATIENCE

SILENCE = 120.0
_PAST_THE_GRACE = 5 * FINE


async def kill(at: FaultContext) -> None:
    at.kill()
    at.connection.close()


async def sigterm(at: FaultContext, *, group: bool = False, releasing: bool = True) -> None:
    process, deadline = at.process, at.now() + at.grace
    at.mark("SIGTERM", "sigterm")
    (process.signal_all if group else process.signal_main)(signal.SIGTERM)
    at.settle()
    await at.until(lambda: process.ended, at.fit(at.grace / 3) if at.fault.variant == HELD else 0)
    if releasing:
        at.connection.release()
    await at.until(lambda: process.ended or process.frozen, deadline - at.now())
    # One that a later fault has stopped cannot exit, and is killed without blame.
    blamed = not process.frozen
    if not await at.until(lambda: process.ended, deadline - at.now()):
        at.mark(f"still alive {spell(at.grace)} after SIGTERM", "overdue" if blamed else "")
        at.kill()


async def sigterm_during(trouble: Callable[[FaultContext], Steps], at: FaultContext) -> None:
    """Unless it is given a duration, the trouble outlasts the grace."""
    lasting = at.duration if at.fault.duration else max(at.duration, at.grace + _PAST_THE_GRACE)
    over = at.alongside(trouble(replace(at, duration=lasting)))
    await at.sleep(FINE)
    if not at.process.ended:
        await sigterm(at, releasing=False)
    await over


async def timeout(at: FaultContext) -> None:
    at.connection.silence()
    at.say(f"the connection to {at.connection.service} goes silent")
    if at.duration == math.inf:
        await at.sleep(at.fit(SILENCE))
        return
    await at.sleep(at.duration)
    at.connection.cut()
    at.say("the silent connection closes")


async def always_timeout(at: FaultContext) -> None:
    """The next attempt may begin while this one's connection is still silent."""
    at.connection.silence()
    if at.duration < math.inf:
        at.later(at.duration, at.connection.cut)


async def disconnect(at: FaultContext) -> None:
    midway = at.fault.variant == MIDWAY
    (at.connection.cut_midway if midway else at.connection.cut)()
    at.say(f"the connection to {at.connection.service} closes" + ", with half the reply" * midway)


async def store_error(at: FaultContext) -> None:
    if await at.connection.fail(lambda answered: at.until(answered, PEER_PATIENCE)):
        at.say(f"{at.connection.service} answers with a passing error")
    else:
        at.doubt(f"{at.connection.service} could not be made to refuse that request")
        at.connection.release()


async def freeze(at: FaultContext) -> None:
    at.process.freeze()
    at.say("SIGSTOP")
    calls = at.calls()

    def job_is_done() -> bool:
        acted = at.calls() > calls and at.quiet() > PEER_PATIENCE
        return at.job_status() in ("done", "resting") or acted

    await at.run_peer(job_is_done, min(at.duration, at.horizon))
    at.connection.release()
    at.settle()
    if not at.answered():
        # The store has paused on the way. The process would wake to a time-out that it never had.
        await at.until(at.answered, FINE)
    at.process.thaw()
    at.say("SIGCONT")


async def race(at: FaultContext) -> None:
    at.say("the operation is held while a second worker runs")
    await at.run_peer(lambda: True, at.horizon)
    at.connection.release()
    at.say("the operation goes on")


async def deliver_twice(at: FaultContext) -> None:
    if at.deliver_again():
        at.say(f"{at.connection.service} offers the message again, while a second worker runs")
        await at.run_peer(lambda: True, at.horizon)
    else:
        at.doubt(f"{at.connection.service} had delivered nothing that could come twice")
    at.connection.release()


async def rebalance(at: FaultContext) -> None:
    """As when a job outlasts its session: the worker goes on, with partitions that it has lost."""
    if stores := at.rebalance():
        at.say(f"{' and '.join(stores)} takes its partitions away, while a second worker runs")
        await at.run_peer(lambda: True, at.horizon)
    else:
        at.doubt("no consumer was a member of a group at that point, so nothing could rebalance")
    at.connection.release()


async def outage(at: FaultContext) -> None:
    at.refuse_connections(True)
    at.say(f"{at.connection.service} refuses connections")
    await at.sleep(min(at.duration, at.horizon))
    at.refuse_connections(False)
    at.say(f"{at.connection.service} is back")


async def restart(at: FaultContext) -> None:
    lost = at.fault.variant == DATA_LOST
    at.crash_store(not lost)
    at.refuse_connections(True)
    at.say(f"{at.connection.service} is killed")
    await at.sleep(min(at.duration, at.horizon))
    at.recover_store()
    at.refuse_connections(False)
    at.say(f"{at.connection.service} is back{', empty' if lost else ''}")


async def read_only(at: FaultContext) -> None:
    connection, service = at.connection, at.connection.service
    at.refuse_writes(True)
    at.say(f"{service} refuses writes")
    at.settle()
    errors = at.errors()
    # No server turns read-only under a transaction that has written. It would lose it.
    if lost := at.commits and connection.in_transaction:
        await disconnect(at)
    else:
        if connection.in_transaction:
            connection.demote()
        connection.release()
    await at.sleep(min(at.duration, at.horizon))
    if not lost and at.errors() == errors:
        at.doubt(f"{service} was read-only, but was sent nothing that it refused")
    at.refuse_writes(False)
    at.say(f"{service} takes writes again")


async def latency(at: FaultContext) -> None:
    heal = at.slow_down(at.duration)
    at.say(f"replies come {spell(at.duration)} late, in pieces")
    at.connection.release()
    await at.until(lambda: at.quiet() > 10 * at.duration + 2, at.horizon)
    heal()


async def http_429(at: FaultContext) -> None:
    at.fail_next(Failure(429, retry_after=math.ceil(at.duration)))
    at.connection.release()


async def http_500(at: FaultContext) -> None:
    at.fail_next(Failure(500, acts=at.fault.when == "after"))
    at.connection.release()


async def http_401(at: FaultContext) -> None:
    lasts = min(at.duration, at.horizon)
    at.fail_always(Failure(401, lasts=lasts))
    at.say("the provider rejects the credentials")
    at.connection.release()
    await at.sleep(lasts)
    at.say("the provider accepts the credentials again")


async def always(status: int, at: FaultContext) -> None:
    at.fail_always(Failure(status))
    at.connection.release()


def _callbacks(at: FaultContext, what: str) -> Sequence[Callback]:
    if found := at.callbacks():
        at.say(f"the webhook {what}")
    else:
        at.doubt("the call that was held brought no webhook")
    return found


async def webhook_twice(at: FaultContext) -> None:
    for callback in _callbacks(at, "will come again after its 2xx"):
        callback.owed = 2
    at.connection.release()


async def webhook_early(at: FaultContext) -> None:
    """The handler may wait for a lock that the caller holds, so the reply is not held for long."""
    callbacks = _callbacks(at, "comes before the call's own reply")
    for callback in callbacks:
        callback.due = at.now()
    await at.until(lambda: all(callback.attempts for callback in callbacks), FINE)
    at.connection.release()


async def webhook_late(at: FaultContext) -> None:
    delay = min(at.duration, at.horizon / 2)
    for callback in _callbacks(at, f"will be {spell(delay)} late"):
        callback.due += delay
    at.connection.release()


async def webhook_lost(at: FaultContext) -> None:
    for callback in _callbacks(at, "is lost"):
        callback.owed = 0
    at.connection.release()
