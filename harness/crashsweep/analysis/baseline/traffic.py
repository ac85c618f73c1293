"""Sorts live traffic into the job's operations and idle traffic."""

from collections.abc import Sequence
from typing import NamedTuple

from crashsweep.analysis.baseline import jobs as ids
from crashsweep.analysis.baseline.masks import TOKEN, mask_learned
from crashsweep.analysis.baseline.shapes import Shape, shape_of
from crashsweep.model.baseline import IdleProfile
from crashsweep.model.exchange import Reply, Request
from crashsweep.model.history import Job
from crashsweep.model.packing import unpacked

MARK = " +job"
MAX_LEARNED = 50_000


class Sent(NamedTuple):
    """A request, classified."""

    shape: Shape
    # The role, the shape, and whether a job's id is in it.
    key: str
    jobs: tuple[int, ...]
    idle: bool


class Answered(NamedTuple):
    # The reply's class, and whether a job's id is in it.
    key: str
    jobs: tuple[int, ...]
    idle: bool


def classify_request(
    role: str,
    service: str,
    request: Request,
    jobs: Sequence[Job],
    idle_profile: IdleProfile,
    transaction: tuple[int, ...],
) -> Sent:
    """`transaction` is the jobs that the connection's open transaction has touched."""
    shape = shape_of(service, request)
    if learned := idle_profile.varying:
        shape = shape._replace(
            key=mask_learned(shape.key, learned), name=mask_learned(shape.name, learned)
        )
    key = f"{role} {shape.key}"
    owners = ids.mentioned(jobs, "\n".join(ids.texts(request))) if jobs else ()
    if not owners and service in ("postgres", "redis"):
        owners = ids.numbered(jobs, request, key, idle_profile)
    if not owners and request.closes:
        owners = transaction
    if owners:
        return Sent(shape, key + MARK, owners, idle=False)
    return Sent(shape, key, (), idle=key in idle_profile.requests)


def classify_reply(
    sent: Sent, reply: Reply, jobs: Sequence[Job], idle_profile: IdleProfile
) -> Answered:
    if owners := ids.mentioned(jobs, "\n".join(map(unpacked, reply.values))):
        return Answered(reply.kind + MARK, tuple(sorted({*owners, *sent.jobs})), idle=False)
    return Answered(reply.kind, sent.jobs, (sent.key, reply.kind) in idle_profile.operations)


def learn_request(idle_profile: IdleProfile, sent: Sent, request: Request) -> None:
    """Note a request made while there is no job."""
    idle_profile.requests.add(sent.key)
    if len(idle_profile.tokens) + len(idle_profile.numbers) < MAX_LEARNED:
        idle_profile.tokens.update(TOKEN.findall("\n".join(ids.texts(request))))
        for position, number in ids.small_numbers(request):
            place = (sent.key, position, number)
            idle_profile.numbers[place] = idle_profile.numbers.get(place, 0) + 1


def learn_reply(idle_profile: IdleProfile, sent: Sent, reply: Reply) -> None:
    idle_profile.operations.add((sent.key, reply.kind))
    if len(idle_profile.tokens) < MAX_LEARNED:
        idle_profile.tokens.update(TOKEN.findall("\n".join(reply.values)))
