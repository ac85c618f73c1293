"""The `FaultContext` of a real run."""

import math
from collections.abc import Callable
from functools import partial

from crashsweep.faults.context import Condition, FaultContext
from crashsweep.faults.kinds import duration_of
from crashsweep.lane.peer import Peer, stand_in_for_web
from crashsweep.lane.run import Run
from crashsweep.lane.status import StatusReader
from crashsweep.lane.trigger import HeldOperation
from crashsweep.model.plan import WEB


def context_of(
    run: Run, held: HeldOperation, status: StatusReader, doubt: Callable[[str], None]
) -> FaultContext:
    sandbox, fault, service = run.sandbox, held.injection.fault, held.connection.service
    process = run.supervisor.processes[held.connection.process]
    usual = duration_of(fault.name, sandbox.target.durations)

    def fit(seconds: float) -> float:
        return min(seconds, run.horizon / 2) if sandbox.real and seconds < math.inf else seconds

    async def run_peer(enough: Condition, limit: float) -> None:
        if process.launch.role == WEB:
            await stand_in_for_web(run, status.baseline, limit)
        elif why := await Peer(run, status.baseline, process).compete(enough, limit):
            doubt(why)

    def refuse_writes(refuse: bool) -> None:
        run.relay.standby(service, refuse)
        sandbox.refuse_writes(service, refuse)

    def kill() -> None:
        went_on = (
            process.ended or held.progress != run.writer.progress or process.launch.role == WEB
        )
        if held.connection.holds_a_send and went_on:
            run.act(process.launch.name, "it has gone on from that, which a kill cannot unsend")
            held.connection.release()
            run.scheduler.settle()
        run.supervisor.kill(process)

    return FaultContext(
        fault=fault,
        process=process,
        connection=held.connection,
        commits=held.sent.message.closes == "COMMIT",
        duration=fit(usual if fault.duration is None else fault.duration),
        grace=sandbox.target.grace,
        horizon=run.horizon,
        fit=fit,
        now=sandbox.elapsed,
        quiet=lambda: run.quiet,
        job_status=status.if_paused,
        calls=lambda: len(sandbox.ledger.calls),
        errors=lambda: run.traffic.errors[service],
        answered=lambda: all(each is not held.connection for each, _ in run.traffic.waiting()),
        until=run.scheduler.until,
        later=sandbox.clock.later,
        settle=run.scheduler.settle,
        alongside=run.scheduler.start,
        run_peer=run_peer,
        kill=kill,
        slow_down=partial(run.relay.slow_down, process.launch.name),
        refuse_connections=partial(run.relay.refuse, service),
        refuse_writes=refuse_writes,
        crash_store=partial(sandbox.crash, service),
        recover_store=partial(sandbox.recover, service),
        deliver_again=partial(sandbox.deliver_again, service),
        rebalance=sandbox.rebalance,
        fail_next=sandbox.ledger.fail_next,
        fail_always=sandbox.ledger.fail_always,
        callbacks=run.webhooks.unsent,
        mark=partial(run.act, process.launch.name),
        doubt=doubt,
    )
