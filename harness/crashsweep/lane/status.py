"""How a trial's jobs stand, by its history so far and by a look at the stores."""

from collections.abc import Sequence
from functools import lru_cache

from crashsweep.analysis.baseline import digests
from crashsweep.analysis.baseline.status import job_status, memory
from crashsweep.lane import observe
from crashsweep.lane.run import Run
from crashsweep.lane.watch import Look
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import JobStatus

# The job must be quiet this long before the stores are asked where it stands.
PAUSED = 1.0


class StatusReader:
    def __init__(self, run: Run, baseline: Baseline) -> None:
        self._run, self.baseline = run, baseline
        # By the time of the last news: the stores are asked once for each pause.
        self._status_at = lru_cache(1)(lambda news: self.now())
        self._as_clean_at = lru_cache(1)(lambda news: self.look(set(), ()).as_clean)

    def now(self) -> JobStatus:
        run, jobs = self._run, self._run.jobs.all
        escalated = all(observe.escalated(run.rig, job) for job in jobs)
        traces = observe.traces(run.rig, [job for job in jobs if not job.probe])
        return job_status(run.writer.so_far(), traces, self.baseline, escalated=escalated)

    def if_paused(self) -> JobStatus | None:
        """None while the job is moving, or there is no way to tell."""
        run = self._run
        if run.quiet < PAUSED or run.rig.stores_down:
            return None
        return self._status_at(run.writer.last_news)

    def as_clean(self) -> bool:
        return self._as_clean_at(self._run.writer.last_news)

    def look(self, hit: set[str], faults: Sequence[str]) -> Look:
        """`hit` is the processes that a fault has hit, and `faults` those not yet over."""
        run, baseline, status = self._run, self.baseline, self.now()
        history, contents = run.history("look").before_probe(), observe.contents(run.rig)
        digest = digests.exact(history, contents, baseline, run.rig.clock.wall())
        # No look shows what an open transaction holds. Only what its process has done can say.
        holding = {c.process for c in run.relay.connections() if c.in_transaction and c.open}
        awake = {p.launch.name: p.launch.role for p in run.supervisor.live() if not p.frozen}
        known = memory(history.events, [*awake, *holding])
        stored = digest and repr((digest, sorted(awake.values()), faults, bool(holding) and known))
        return Look(
            status=status,
            as_clean=digests.substance(history, contents, baseline) in baseline.ends,
            stored=stored,
            known=stored and repr((stored, known)),
            remembered=bool(known),
            hurt=bool(hit.intersection(awake)),
        )
