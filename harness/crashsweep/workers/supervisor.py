"""The user's processes in one run: started, watched and replaced as an orchestrator would."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from crashsweep.model.errors import CannotRun
from crashsweep.model.history import Lifecycle
from crashsweep.model.plan import WORKER
from crashsweep.model.target import Target, fill
from crashsweep.workers.launcher import Launch, Launcher, Process

RESTART_DELAY = 0.1
Names = Mapping[str, str]
# From a process's name, its role and its job's names, to its environment and its names in braces.
Surroundings = Callable[[str, str, Names], tuple[Names, Names]]


def ended_badly(process: Process, how: str | None = None) -> CannotRun:
    status, launch = process.status or 0, process.launch
    how = how or (f"exited with status {status}" if status >= 0 else f"died of signal {-status}")
    lines = process.log().rstrip().splitlines()[-15:] or ["(it printed nothing)"]
    last = "".join(f"\n    {line[:500]}" for line in lines)
    return CannotRun(f"{launch.role} {how}: `{shlex.join(launch.command)}`{last}")


class Supervisor:
    def __init__(
        self,
        target: Target,
        launcher: Launcher,
        surroundings: Surroundings,
        now: Callable[[], float],
        record: Callable[[Lifecycle], None],
    ) -> None:
        self._target, self._launcher, self._surroundings = target, launcher, surroundings
        self._now, self._record = now, record
        self._commands = {WORKER: target.worker, **target.sidecars}
        self.processes: dict[str, Process] = {}
        self._started: Counter[str] = Counter()
        self._exits: Counter[str] = Counter()
        # The role and the time of each replacement that is to come.
        self._replacements: list[tuple[str, float]] = []
        # Processes that left descendants behind when their main process exited.
        self.daemonised: set[str] = set()

    def live(self) -> list[Process]:
        return [process for process in self.processes.values() if not process.ended]

    def next_start(self) -> float:
        return min((due for _, due in self._replacements), default=math.inf)

    def owners(self, pids: Iterable[int]) -> set[str]:
        wanted = set(pids)
        return {each.launch.name for each in self.live() if wanted.intersection(each.pids())}

    def start_all(self) -> None:
        for role in (*[WORKER] * self._target.workers, *self._target.sidecars):
            self.start(role)

    def start(self, role: str) -> Process:
        return self.spawn(role, self._commands[role], {})

    def spawn(self, role: str, command: Sequence[str], names: Names) -> Process:
        self._started[role] += 1
        count = self._started[role]
        name = f"{role} {count}" if count > 1 or role in self._commands else role
        env, names = self._surroundings(name, role, names)
        words = tuple(fill(word, names) for word in command)
        launch = Launch(name, role, words, self._target.folder, env)
        self.processes[name] = self._launcher.start(launch)
        self._record(Lifecycle(self._now(), name, role, "started"))
        return self.processes[name]

    def replace_now(self) -> None:
        """A job has come, so a worker that leaves when its queue is empty is wanted again."""
        self._replacements = [(role, self._now()) for role, _ in self._replacements]
        self._exits.clear()

    def kill(self, process: Process) -> None:
        self._end(process, RESTART_DELAY)
        self._record(Lifecycle(self._now(), process.launch.name, process.launch.role, "killed"))

    def tend(self, *, after_jump: bool) -> bool:
        """Notice an exit, or start a replacement that is due. False if there was neither."""
        now = self._now()
        for process in self.live():
            if (status := process.status) is not None:
                name, role = process.launch.name, process.launch.role
                if process.pids():
                    self.daemonised.add(name)
                # The pause doubles, so that a day of crashing does not take a day of starts.
                self._end(process, RESTART_DELAY * 2 ** min(self._exits[role], 30))
                self._exits[role] += 1
                self._record(Lifecycle(now, name, role, "exited", status, after_jump))
                return True
        for replacement in self._replacements:
            if replacement[1] <= now:
                self._replacements.remove(replacement)
                self.start(replacement[0])
                return True
        return False

    def close(self) -> None:
        for process in self.live():
            process.kill()

    def _end(self, process: Process, delay: float) -> None:
        process.kill()
        if process.launch.role in self._commands:
            self._replacements.append((process.launch.role, self._now() + delay))
