"""The user's processes in one run: started, watched and replaced as an orchestrator would."""

import json
import secrets
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from crashsweep.analysis.baseline.jobs import with_names
from crashsweep.lane.history_writer import HistoryWriter
from crashsweep.lane.rig import Rig
from crashsweep.model.history import Job, Lifecycle
from crashsweep.model.plan import ENQUEUE, WORKER
from crashsweep.model.target import Case, fill
from crashsweep.relay.relay import Relay
from crashsweep.workers.local import Process

RESTART_DELAY = 0.1


def new_job(*, probe: bool = False) -> Job:
    number = str(100_000_000 + secrets.randbelow(900_000_000))
    as_uuid = uuid.uuid4()
    names = {"job": number, "job_uuid": str(as_uuid)}
    return Job(names, ids=(number, str(as_uuid), as_uuid.hex), probe=probe)


def printed_names(output: str) -> dict[str, str]:
    """The JSON object on the last line of an enqueuer's output, if there is one."""
    try:
        printed = json.loads(output.strip().rpartition("\n")[2])
    except ValueError:
        return {}
    values = printed.items() if isinstance(printed, dict) else ()
    return {name: str(value) for name, value in values if type(value) in (str, int)}


class Supervisor:
    def __init__(self, rig: Rig, case: Case, recorder: HistoryWriter, relay: Relay) -> None:
        self._rig, self._case, self._recorder, self._relay = rig, case, recorder, relay
        self._commands = {WORKER: rig.target.worker, **rig.target.sidecars}
        self.processes: dict[str, Process] = {}
        self._started: Counter[str] = Counter()
        self._exits: Counter[str] = Counter()
        # The role and the time of each replacement that is to come.
        self.replacements: list[tuple[str, float]] = []
        # Processes that left descendants behind when their main process exited.
        self.daemonised: set[str] = set()

    def live(self) -> list[Process]:
        return [process for process in self.processes.values() if not process.ended]

    def start_all(self) -> None:
        for role in (*[WORKER] * self._rig.target.workers, *self._rig.target.sidecars):
            self.start(role)

    def start(self, role: str) -> Process:
        return self.spawn(role, self._commands[role], {})

    def start_enqueue(self, index: int) -> Process:
        command = self._case.enqueue or self._rig.target.enqueue
        process = self.spawn(ENQUEUE, command, self._recorder.jobs[index].names)
        self._recorder.making[process.name] = index
        return process

    def finish_enqueue(self, process: Process) -> None:
        index, jobs = self._recorder.making.pop(process.name), self._recorder.jobs
        printed = printed_names(process.printed())
        job = with_names(jobs[index], printed, self._recorder.idle_profile.tokens)
        jobs[index] = Job(job.names, job.ids, job.numbers, process.status, job.probe)
        # A worker that leaves when its queue is empty is wanted again now.
        self.replacements = [(role, self._rig.elapsed()) for role, _ in self.replacements]
        self._exits.clear()

    def spawn(self, role: str, command: Sequence[str], names: Mapping[str, str]) -> Process:
        self._started[role] += 1
        count = self._started[role]
        name = f"{role} {count}" if count > 1 or role in self._commands else role
        self._recorder.roles[name] = role
        own = {**self._rig.target.env, **self._case.env}
        env, names = self._rig.surroundings(self._relay.open_ports(name), own, names)
        filled = [fill(word, names) for word in command]
        process = Process(self._rig.loop, name, role, filled, self._rig.target.folder, env)
        self.processes[name] = process
        self._recorder.add(Lifecycle(self._rig.elapsed(), name, role, "started"))
        return process

    def kill(self, process: Process) -> None:
        self._end(process, RESTART_DELAY)
        self._recorder.add(Lifecycle(self._rig.elapsed(), process.name, process.role, "killed"))

    def tend(self, *, after_jump: bool) -> bool:
        """Notice an exit, or start a replacement that is due. False if there was neither."""
        now = self._rig.elapsed()
        for process in self.live():
            if (status := process.status) is not None:
                if process.pids():
                    self.daemonised.add(process.name)
                # The pause doubles, so that a day of crashing does not take a day of starts.
                self._end(process, RESTART_DELAY * 2 ** min(self._exits[process.role], 30))
                self._exits[process.role] += 1
                name, role = process.name, process.role
                self._recorder.add(Lifecycle(now, name, role, "exited", status, after_jump))
                return True
        for replacement in self.replacements:
            if replacement[1] <= now:
                self.replacements.remove(replacement)
                self.start(replacement[0])
                return True
        return False

    def owners(self, pids: Iterable[int]) -> set[str]:
        wanted = set(pids)
        return {process.name for process in self.live() if wanted.intersection(process.pids())}

    def close(self) -> None:
        for process in self.live():
            process.kill()

    def _end(self, process: Process, delay: float) -> None:
        process.kill()
        if process.role in self._commands:
            self.replacements.append((process.role, self._rig.elapsed() + delay))
