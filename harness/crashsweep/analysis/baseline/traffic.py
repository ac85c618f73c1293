"""Sorts live traffic into the job's operations and idle traffic."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import NamedTuple

from crashsweep.analysis.baseline import jobs as ids
from crashsweep.analysis.baseline.masks import TOKEN, is_word, mask, mask_learned
from crashsweep.model.baseline import Errand, IdleProfile, RequestKind
from crashsweep.model.exchange import CALLS, Call, Description, Message, Reply
from crashsweep.model.history import Job
from crashsweep.model.packing import unpacked
from crashsweep.model.plan import WORKER
from crashsweep.model.thresholds import LONGEST_NAME

MAX_LEARNED = 50_000
_OF_A_JOB = " +job"


class Sent(NamedTuple):
    """A message, classified."""

    message: Message
    description: Description
    # The role, the shape, and whether a job's id is in it.
    key: str
    jobs: tuple[int, ...]
    # This role sends it with no job too; and a worker does.
    idle: bool
    routine: bool

    def kinds(self) -> set[RequestKind]:
        """The request, and each of its flags: one statement or script may serve many purposes.

        A request to join a group comes with our own steps, and by no minute or count.
        """
        if self.description.joins:
            return set()
        args = enumerate(arg for command in self.message.commands for arg in command.args)
        flags = ((self.key, str(at), arg) for at, arg in args if len(arg) == 1 or is_word(arg[:25]))
        return {(self.key,), *flags}

    def errands(self, kinds: Collection[RequestKind]) -> set[Errand]:
        """Each with the arguments that hold no id, number or time, such as the name of a queue."""
        args = (arg for command in self.message.commands if kinds for arg in command.args)
        names = tuple(arg for arg in args if len(arg) < LONGEST_NAME and mask(arg) == arg)
        return {(kind, names) for kind in kinds}


class Answered(NamedTuple):
    # The reply's class, and whether a job's id is in it.
    key: str
    jobs: tuple[int, ...]
    idle: bool


class Classifier:
    """While it is `learning` there is no job, so whatever it has seen once is idle from then on."""

    def __init__(self, profile: IdleProfile, *, learning: bool = False) -> None:
        self.profile, self.learning = deepcopy(profile) if learning else profile, learning

    def take_message(
        self,
        role: str,
        service: str,
        message: Message,
        said: Description,
        jobs: Sequence[Job],
        transaction: tuple[int, ...],
    ) -> Sent:
        """`transaction` is the jobs that the connection's open transaction has touched."""
        profile = self.profile
        if known := profile.varying:
            shape, name = mask_learned(said.shape, known), mask_learned(said.name, known)
            said = said._replace(shape=shape, name=name, plain=mask_learned(said.plain, known))
        key, owners = f"{role} {said.shape}", ids.mentioned(jobs, said.data)
        if not owners and service not in CALLS:
            owners = ids.numbered(jobs, message, key, profile)
        if not owners and message.closes:
            owners = transaction
        if owners:
            # Only here, since its reads may be all that tells another commit from an idle one.
            key = f"{role} {mask_learned(said.written, known)}" if said.written else key
            return Sent(message, said, key + _OF_A_JOB, owners, idle=False, routine=False)
        routine = f"{WORKER} {said.shape}" in profile.requests
        sent = Sent(message, said, key, (), key in profile.requests, routine)
        if self.learning:
            self._learn(sent)
        return sent

    def take_reply(
        self, sent: Sent, reply: Reply, jobs: Sequence[Job], call: Call | None
    ) -> Answered:
        if owners := ids.mentioned(jobs, "\n".join(map(unpacked, reply.values))):
            return Answered(reply.kind + _OF_A_JOB, tuple(sorted({*owners, *sent.jobs})), False)
        idle = (sent.key, reply.kind) in self.profile.operations
        if idle and call and self.profile.telling:
            idle = ids.is_idle(call, self.profile) or ids.call_shape(call) not in self.profile.calls
        if self.learning:
            self.profile.operations.add((sent.key, reply.kind))
            if len(self.profile.tokens) < MAX_LEARNED:
                self.profile.tokens.update(TOKEN.findall("\n".join(reply.values)))
        return Answered(reply.kind, sent.jobs, idle)

    def _learn(self, sent: Sent) -> None:
        profile = self.profile
        profile.requests.add(sent.key)
        if len(profile.tokens) + len(profile.numbers) < MAX_LEARNED:
            profile.tokens.update(TOKEN.findall(sent.description.data))
            for position, number in ids.small_numbers(sent.message):
                place = (sent.key, position, number)
                profile.numbers[place] = profile.numbers.get(place, 0) + 1
