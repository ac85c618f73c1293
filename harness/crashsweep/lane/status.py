"""How a trial's jobs stand, by its history so far and by a look at the stores."""

import math
from collections import Counter
from functools import lru_cache

from crashsweep.analysis.baseline.digests import substance
from crashsweep.analysis.baseline.status import job_status
from crashsweep.lane import observe
from crashsweep.lane.run import Run
from crashsweep.model.baseline import Baseline
from crashsweep.model.history import JobStatus

# The job must be quiet this long before the stores are asked where it stands.
PAUSED = 1.0


class StatusReader:
    def __init__(self, run: Run, baseline: Baseline) -> None:
        self._run, self.baseline = run, baseline
        # By the time of the last news, and the doublings of the pause since.
        self._status_at = lru_cache(2)(lambda news, doublings: self.now())
        self._as_clean_at = lru_cache(2)(lambda news, flags: self._look(flags=flags))

    def now(self) -> JobStatus:
        run, jobs = self._run, self._run.jobs.all
        escalated = all(observe.escalated(run.sandbox, job) for job in jobs)
        traces = observe.traces(run.sandbox, [job for job in jobs if not job.probe])
        return job_status(run.writer.so_far(), traces, self.baseline, escalated=escalated)

    def if_paused(self) -> JobStatus | None:
        """None while the job is moving, or there is no way to tell."""
        run = self._run
        if run.quiet < PAUSED or run.sandbox.stores_down:
            return None
        news, doublings = run.writer.last_news, int(math.log2(run.quiet / PAUSED))
        status = self._status_at(news, 0)
        # What a finished job has left may go with no news: it expires, or a heartbeat clears it.
        return self._status_at(news, doublings) if status == "resting" else status

    def made_its_effects(self) -> bool:
        made = Counter(call.route for call in self._run.history("look").effects())
        return made >= Counter(call.route for call in self.baseline.clean.effects())

    def as_clean(self, *, flags: bool = False) -> bool:
        """The stores say what they do after a clean run. Of bookkeeping, only `flags` can count."""
        return self._as_clean_at(self._run.writer.last_news, flags)

    def _look(self, *, flags: bool) -> bool:
        history = self._run.history("look").before_probe()
        contents = history.contents("final") or observe.contents(self._run.sandbox)
        return substance(history, contents, self.baseline, flags=flags) in self.baseline.ends
