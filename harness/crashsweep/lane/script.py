"""What the scripts of all runs have in common. Each keeps its own state, and is told or asked."""

import math

from crashsweep.lane import calendar
from crashsweep.lane.run import Run
from crashsweep.lane.scheduler import ScriptHooks
from crashsweep.lane.steps import StepInputs, StepPolicy, on_time
from crashsweep.model.exchange import CALLS
from crashsweep.model.history import JobStatus
from crashsweep.model.thresholds import RUN_GAP


class Script(ScriptHooks):
    def __init__(self, run: Run, policy: StepPolicy) -> None:
        self._run, self._policy = run, policy
        # The deadline of each wait of a worker, and when it began.
        self._waits: dict[float, float] = {}

    def next_step(self) -> float:
        run, clock, profile = self._run, self._run.sandbox.clock, self._run.classifier.profile
        waiting = [
            (connection.service in CALLS, run.now - since)
            for connection, since in (*run.traffic.waiting(), *run.trigger.withheld())
            if connection.open and not run.supervisor.processes[connection.process].frozen
        ]
        # This looks at the stores, which takes time, so it comes before the deadlines are read.
        status, longest = self._watch_job() if run.sandbox.fast else (None, math.inf)
        due, now = clock.next_due(servers=any(not call for call, _ in waiting)), clock.now()
        self._waits = {end: self._waits.get(end, now) for end in clock.deadlines() if end > now}
        inputs = StepInputs(
            quiet=run.quiet,
            status=status,
            call_open=min((age for call, age in waiting if call), default=None),
            until_due=math.inf if due is None else due - now,
            waits=[(end - now, end - began) for end, began in self._waits.items()],
            longest=math.inf if clock.spinning else min(longest, profile.longest_step),
        )
        ordered = min(server.longest_step(run.now) for server in run.sandbox.servers.values())
        if not run.sandbox.fast:
            return min(on_time(inputs), ordered)
        stop = calendar.to_next_stop(clock.wall(), profile.minutes, profile.wakings)
        return min(self._policy.next_step(inputs), stop, ordered)

    def run_gap(self) -> float:
        run = self._run
        if calendar.near_a_stop(run.sandbox.clock.wall(), run.classifier.profile.minutes):
            return 0
        return self._gap_after(run.now - run.writer.last_moved) if run.sandbox.fast else 0

    def _gap_after(self, still: float) -> float:
        return min(still, RUN_GAP)

    def _watch_job(self) -> tuple[JobStatus | None, float]:
        """Before a step that may be big: how the job stands, and the longest step it allows."""
        return None, math.inf
