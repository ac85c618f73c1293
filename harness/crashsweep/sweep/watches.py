"""The long watches of a target's idle worker. Each is made once, when it is first needed."""

import fcntl
import hashlib
import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from crashsweep.analysis.baseline.rhythm import irregular, twice_by, with_rhythm
from crashsweep.lane.messages import SetupSnapshot, WatchIdle
from crashsweep.model.baseline import IdleProfile, Watched
from crashsweep.model.errors import CrashsweepError
from crashsweep.model.target import Case, Target
from crashsweep.sweep.cache import Cache
from crashsweep.sweep.pool import LanePool

# Real seconds. A watch that takes less is made again sooner than its files are checked.
WORTH_KEEPING = 2.0
REUSED = "nothing that the idle worker reads has changed, so its last watch is used"
# What a thread is in while it waits for a watch.
Aside = Callable[[], AbstractContextManager[object]]


class Watches:
    def __init__(self, target: Target, lanes: LanePool, setup: SetupSnapshot, cache: Cache) -> None:
        self._target, self._lanes, self._setup, self._cache = target, lanes, setup, cache
        self._made: dict[str, Watched | CrashsweepError] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self.reused = False

    def of_the_day(
        self, case: Case, profile: IdleProfile, aside: Aside = nullcontext
    ) -> IdleProfile:
        """As `rhythm`, but with no polls if a day by the minute brings only what timers do."""
        day = self._watch(WatchIdle(case, profile), aside)
        return self.rhythm(case, profile, aside) if any(irregular(day)) else profile

    def rhythm(self, case: Case, profile: IdleProfile, aside: Aside = nullcontext) -> IdleProfile:
        """The profile, with all that goes by the calendar or by a count."""
        day = self._watch(WatchIdle(case, profile), aside)
        [heard] = irregular(day)
        awaited = {kind: twice_by(minutes) for kind, minutes in sorted(heard.items())}
        polls = self._watch(WatchIdle(case, day.profile, polling=True, awaited=awaited), aside)
        learnt = with_rhythm(day, polls, self._setup.epoch, self._target.schedules)
        if not (learnt.minutes or learnt.counted):
            return profile
        return replace(learnt, tokens=learnt.tokens | profile.tokens, telling=profile.telling)

    def _watch(self, request: WatchIdle, aside: Aside) -> Watched:
        # Cases with the same variables have the same idle worker.
        varying = sorted(request.profile.varying)
        key = repr((request.case.env, varying, request.polling, request.awaited))
        if key not in self._made:
            with aside(), self._locks[key]:
                try:
                    if key not in self._made:
                        self._made[key] = self._make(key, request)
                except CrashsweepError as error:
                    self._made[key] = error
        if isinstance(made := self._made[key], CrashsweepError):
            raise made
        return made

    def _make(self, key: str, request: WatchIdle) -> Watched:
        """In a folder beside what `setup` left, since other processes may share the recording."""
        name = f"{self._setup.folder.name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
        (folder := self._setup.folder.with_name(name)).mkdir(exist_ok=True)
        with Path(f"{folder}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (file := folder / "watched.pickle").exists():
                self._fill(file, key, request)
        made: Watched = pickle.loads(file.read_bytes())
        return made

    def _fill(self, file: Path, key: str, request: WatchIdle) -> None:
        target, setup, entry = self._target, self._setup, None
        # No trace shows what these read: a fake, a server past the relay, or a run from a copy.
        unseen = (
            request.profile.exiting or target.direct or any(each.app for each in target.providers)
        )
        if self._cache.usable and not unseen:
            given = key, replace(target, accepts=()), self._lanes.config, setup.epoch, setup.made
            if (entry := self._cache.entry("watches", given)).restore(file.parent) is None:
                self.reused = True
                return
        watched, touched = self._lanes.ask(replace(request, traced=bool(entry)))
        file.write_bytes(pickle.dumps(watched))
        if entry and touched and time.time() - touched.since >= WORTH_KEEPING:
            entry.keep(file.parent, touched, setup.epoch)
