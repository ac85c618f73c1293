"""The user's processes in one run: started, watched and replaced as an orchestrator would."""

import math
import shlex
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from crashsweep.model.errors import CannotRun, tail
from crashsweep.model.history import Lifecycle
from crashsweep.model.plan import WEB, WORKER
from crashsweep.model.target import Target, fill
from crashsweep.model.thresholds import OVERLAP
from crashsweep.workers.launcher import Launch, Launcher, Process, Warmth
from crashsweep.workers.schedule import Ticks

RESTART_DELAY = 0.1
Names = Mapping[str, str]
# From a process's name, its role and its job's names, to its environment and its names in braces.
Surroundings = Callable[[str, str, Names], tuple[Names, Names]]


def ended_badly(process: Process, how: str | None = None) -> CannotRun:
    status, launch = process.status or 0, process.launch
    how = how or (f"exited with status {status}" if status >= 0 else f"died of signal {-status}")
    return CannotRun(f"{launch.role} {how}: `{shlex.join(launch.command)}`{tail(process.log())}")


class Book(Protocol):
    """Where a run's events go."""

    operations_by: Counter[str]

    def add(self, event: Lifecycle) -> None: ...

    def add_if_it_acts(self, event: Lifecycle) -> None: ...


class Supervisor:
    def __init__(
        self,
        target: Target,
        launcher: Launcher,
        surroundings: Surroundings,
        now: Callable[[], float],
        book: Book,
        wall: Callable[[], float] = time.time,
        warmth: Warmth = "cold",
        watched: Names | None = None,
        enqueuer: Warmth = "cold",
    ) -> None:
        """Unless `warmth` is cold, each further run of a scheduled command is warm."""
        self._warmth, self._enqueuer, self._watched = warmth, enqueuer, watched or {}
        # Some process has been forked from a copy.
        self.warmed = False
        # Gives what each new process is to do between its fork and its exec.
        self.preparing: Callable[[], Callable[[], None]] | None = None
        self._target, self._launcher, self._surroundings = target, launcher, surroundings
        self._now, self._book, self._wall = now, book, wall
        every = {WEB: target.web, WORKER: target.worker, **target.sidecars}
        self._commands = {role: command for role, command in every.items() if command}
        self.processes: dict[str, Process] = {}
        self._started: Counter[str] = Counter()
        self._exits: Counter[str] = Counter()
        self._begun: set[str] = set()
        # The role and the time of each replacement that is to come.
        self._replacements: list[tuple[str, float]] = []
        self._ticks: dict[str, Ticks] = {}
        # The names of scheduled runs that found nothing to do, which later runs take over.
        self._spare: dict[str, list[str]] = {role: [] for role in target.schedules}
        # Processes that left descendants behind when their main process exited.
        self.daemonised: set[str] = set()
        # The processes that have ended, those runs aside.
        self.ended = 0

    @property
    def skipped_runs(self) -> bool:
        return any(ticks.skipped for ticks in self._ticks.values())

    def live(self) -> list[Process]:
        return [process for process in self.processes.values() if not process.ended]

    def next_start(self) -> float:
        ticks = (each.due - self._wall() + self._now() for each in self._ticks.values())
        return min((*ticks, *(due for _, due in self._replacements)), default=math.inf)

    def thin_runs(self, gap: Callable[[], float]) -> None:
        for ticks in self._ticks.values():
            ticks.thin(self._wall(), gap())

    def owners(self, pids: Iterable[int]) -> set[str]:
        wanted = set(pids)
        return {each.launch.name for each in self.live() if wanted.intersection(each.pids())}

    def start_web(self) -> None:
        if self._target.web:
            self._begin(WEB)

    def start_all(self) -> None:
        """Whatever has not been started."""
        for role in self._commands:
            self._begin(role)

    def start(self, role: str) -> Process:
        return self.spawn(role, self._commands[role], {})

    def spawn(
        self,
        role: str,
        command: Sequence[str],
        names: Names,
        prepare: Callable[[], None] | None = None,
    ) -> Process:
        warmth = self._warmth if role in self._commands else self._enqueuer
        if self._spare.get(role):
            name, warmth = self._spare[role].pop(0), "cold" if warmth == "cold" else "again"
        else:
            self._started[role] += 1
            count = self._started[role]
            name = f"{role} {count}" if count > 1 or role in self._commands else role
        env, names = self._surroundings(name, role, names)
        words = tuple(fill(word, names) for word in command)
        prepare = self.preparing() if self.preparing else prepare
        launch = Launch(name, role, words, self._target.folder, env, prepare, warmth, self._watched)
        self.processes[name] = self._launcher.start(launch)
        self.warmed |= self.processes[name].warm
        record = self._book.add_if_it_acts if role in self._spare else self._book.add
        record(Lifecycle(self._now(), name, role, "started"))
        return self.processes[name]

    def replace_now(self) -> None:
        """A job has come, so a worker that leaves when its queue is empty is wanted again."""
        self._replacements = [(role, self._now()) for role, _ in self._replacements]
        self._exits.clear()

    def kill(self, process: Process) -> None:
        self._end(process, RESTART_DELAY)
        self._book.add(Lifecycle(self._now(), process.launch.name, process.launch.role, "killed"))

    def tend(self, *, after_jump: bool) -> bool:
        """Notice an exit, or start a process that is due. False if there was neither."""
        for process in self.live():
            if (status := process.status) is not None:
                self._exited(process, status, after_jump)
                return True
        for replacement in self._replacements:
            if replacement[1] <= self._now():
                self._replacements.remove(replacement)
                self.start(replacement[0])
                return True
        for role, ticks in self._ticks.items():
            if ticks.due <= self._wall():
                ticks.taken(self._wall())
                running, count = sum(p.launch.role == role for p in self.live()), self._count(role)
                for _ in range(count if running < OVERLAP * count else 0):
                    self.start(role)
                return True
        return False

    def close(self) -> None:
        for process in self.live():
            process.kill()

    def _count(self, role: str) -> int:
        return self._target.workers if role == WORKER else 1

    def _begin(self, role: str) -> None:
        if role in self._begun:
            return
        self._begun.add(role)
        if schedule := self._target.schedules.get(role):
            self._ticks[role] = Ticks(schedule, self._wall())
            return
        for _ in range(self._count(role)):
            self.start(role)

    def _exited(self, process: Process, status: int, after_jump: bool) -> None:
        name, role, scheduled = process.launch.name, process.launch.role, False
        if process.pids():
            self.daemonised.add(name)
        elif (scheduled := role in self._spare) and not (status or self._book.operations_by[name]):
            process.kill()
            self._spare[role].append(name)
            return
        # The pause doubles, so that a day of crashing does not take a day of starts.
        self._end(process, RESTART_DELAY * 2 ** min(self._exits[role], 30))
        self._exits[role] += 1
        late = after_jump and not scheduled
        self._book.add(Lifecycle(self._now(), name, role, "exited", status, late))

    def _end(self, process: Process, delay: float) -> None:
        process.kill()
        self.ended += 1
        if (role := process.launch.role) in self._commands and role not in self._spare:
            self._replacements.append((role, self._now() + delay))
