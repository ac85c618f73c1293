"""The jobs of a run, and the ids that each is seen to have."""

import secrets
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace

from crashsweep.analysis.baseline.jobs import learn, tokens, with_names
from crashsweep.model.exchange import Description, Reply
from crashsweep.model.history import Job
from crashsweep.model.plan import WEB


class Jobs:
    def __init__(
        self, idle_tokens: set[str], earlier: Sequence[Job], made: list[Job] | None
    ) -> None:
        self._made = [] if made is None else made
        self._idle_tokens, self.all = idle_tokens, list(earlier)
        # What looks like an id in the traffic of a later job's enqueuer.
        self.echoed: set[str] = set()
        # The process that is submitting a job, and which.
        self._submitting: tuple[str, int] | None = None

    def make(self, count: int, *, probe: bool = False) -> range:
        while len(self._made) < len(self.all) + count:
            number, as_uuid = str(100_000_000 + secrets.randbelow(900_000_000)), uuid.uuid4()
            names = {"job": number, "job_uuid": str(as_uuid)}
            self._made.append(Job(names, (number, str(as_uuid), as_uuid.hex)))
        self.all += [replace(job, probe=probe) for job in self._made[len(self.all) :][:count]]
        return range(len(self.all) - count, len(self.all))

    def sent_by(self, process: str, index: int) -> None:
        self._submitting = process, index

    def submits(self, role: str) -> bool:
        """`web` makes the job for whoever asks it to."""
        return role == WEB and self._submitting is not None

    def overhear(self, process: str, role: str, said: Description, reply: Reply) -> None:
        if self._submitting and (self._submitting[0] == process or self.submits(role)):
            index = self._submitting[1]
            taken = self._idle_tokens | {id_ for job in self.all for id_ in job.ids}
            self.all[index] = learn(self.all[index], said, reply, taken)
            self.echoed.update(tokens(said, reply) if self.all[index].probe else ())

    def submitted(
        self, index: int, given: Mapping[str, str], status: int | None, *, again: bool
    ) -> None:
        """A second copy may bring more ids, but the job keeps the names of the first."""
        self._submitting, before = None, self.all[index]
        job = with_names(before, given, self._idle_tokens)
        self.all[index] = replace(job, names=before.names if again else job.names, status=status)
