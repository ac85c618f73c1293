"""Which job a piece of traffic belongs to."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from crashsweep.analysis.baseline.masks import TOKEN, mask
from crashsweep.model.baseline import IdleProfile
from crashsweep.model.exchange import Call, Description, Message, Reply
from crashsweep.model.history import History, Job, Record
from crashsweep.model.packing import unpacked
from crashsweep.model.thresholds import HABITUAL, LONG_ID, MAX_IDS, MAX_RETURNED

_TASK = re.compile(
    r'(?i)"(?:task|job|func|function|actor|handler|class|display)_?(?:name|type|class)?"\s*:\s*'
    r'"([A-Za-z_][\w.:\\/-]{1,80})"'
)
_DOTTED = re.compile(r"[A-Za-z_]\w{0,40}(?:\.[A-Za-z_]\w{0,40}){1,6}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+(Z|[+-][\d:]+)?)?")


def small_numbers(message: Message) -> Iterator[tuple[int, str]]:
    """Each small number that is a whole argument, or an item of an array, with its position."""
    for command in message.commands:
        for position, arg in enumerate(command.args):
            for item in arg[1:-1].split(",") if arg[:1] == "{" and len(arg) < 200 else (arg,):
                if len(item) < LONG_ID and item.isdecimal():
                    yield position, item


def tokens(said: Description, reply: Reply) -> list[str]:
    """What looks like an id. Only a comparison of runs can say that it is one."""
    return TOKEN.findall("\n".join([said.data, *map(unpacked, reply.values)]))


def task_in(reply: Reply, name: str) -> str | None:
    """What a claim's reply calls its task, for a point of that name. No verdict rests on it."""
    labelled = (found for value in reply.values for found in _TASK.findall(unpacked(value)))
    dotted = (value for value in reply.values if _DOTTED.fullmatch(value))
    return next((t for t in (*labelled, *dotted) if mask(t) == t and t not in name), None)


def learn(job: Job, said: Description, reply: Reply, taken: set[str]) -> Job:
    """Add the ids that one of the enqueuer's operations shows, except those in `taken`."""
    found = tokens(said, reply)
    # A number is the job's only if a write gave it: reads return versions and settings too.
    given = () if said.reads or len(reply.values) > MAX_RETURNED else reply.values
    numbers = [value.strip("{}") for value in given if value.strip("{}").isdecimal()]
    return with_ids(job, [token for token in found if token not in taken], numbers)


def with_ids(job: Job, ids: Iterable[str], numbers: Iterable[str] = ()) -> Job:
    return replace(
        job,
        ids=tuple(dict.fromkeys([*job.ids, *ids]))[:MAX_IDS],
        numbers=tuple(dict.fromkeys([*job.numbers, *(n for n in numbers if n != "0")]))[:MAX_IDS],
    )


def with_names(job: Job, printed: Mapping[str, str], taken: Container[str]) -> Job:
    """Add what `enqueue` printed. A date, or a value in `taken`, is a name and no id."""
    values = [v for v in printed.values() if v not in taken and not _DATE.fullmatch(v)]
    every = [*job.ids, *(value for value in values if len(value) >= LONG_ID)]
    # One that holds another id, as a link does, adds nothing, and a lost answer would not give it.
    long = [v for v in every[len(job.ids) :] if not any(id_ in v and id_ != v for id_ in every)]
    short = [value for value in values if value.isdecimal() and len(value) < LONG_ID]
    return with_ids(replace(job, names={**printed, **job.names}), long, short)


def mentioned(jobs: Sequence[Job], text: str) -> tuple[int, ...]:
    return tuple(i for i, job in enumerate(jobs) if any(id_ in text for id_ in job.ids))


def numbered(
    jobs: Sequence[Job], message: Message, shape: str, idle_profile: IdleProfile
) -> tuple[int, ...]:
    """The jobs whose small number is an argument where an idle worker seldom has it."""
    if not any(job.numbers for job in jobs):
        return ()
    rare = {
        number
        for position, number in small_numbers(message)
        if idle_profile.numbers.get((shape, position, number), 0) < HABITUAL
    }
    return tuple(i for i, job in enumerate(jobs) if rare.intersection(job.numbers))


def call_shape(call: Call) -> str:
    return f"{call.route} {sorted((k, mask(v[:200])) for k, v in call.fields.items())}"


def is_idle(call: Call, profile: IdleProfile) -> bool:
    """A worker with no job makes one like it."""
    shape = call_shape(call)
    return shape in profile.calls and profile.telling.get(shape, {}).items() <= call.fields.items()


def alike_in(calls: Iterable[Call], known: Mapping[str, Record]) -> dict[str, Record]:
    """By shape, the fields that have had one value so far."""
    found = dict(known)
    for call in calls:
        shape = call_shape(call)
        found[shape] = dict(found.get(shape, call.fields).items() & call.fields.items())
    return found


def attribute(history: History, idle_profile: IdleProfile) -> list[list[Call]]:
    """The provider calls of each job, then those that belong to a job but do not say which.

    A call that names no job, and that an idle worker makes too, is left out.
    """
    calls: list[list[Call]] = [[] for _ in range(len(history.jobs) + 1)]
    references: dict[str, int] = {}
    for call in history.each(Call):
        owners = _owners(history.jobs, call, references)
        if not owners and is_idle(call, idle_profile):
            continue
        for owner in owners or (0 if len(history.jobs) == 1 else len(history.jobs),):
            calls[owner].append(call)
            references.update((r, owner) for r in call.references if not r.isdecimal())
    return calls


def words_of(call: Call) -> set[str]:
    return {*call.path.split("/"), *call.fields.values()}


def _owners(jobs: Sequence[Job], call: Call, references: dict[str, int]) -> tuple[int, ...]:
    text = "\n".join([call.path, *map(unpacked, call.fields.values()), call.key or ""])
    if owners := mentioned(jobs, text):
        return owners
    if known := {references[word] for word in words_of(call) if word in references}:
        return tuple(sorted(known))
    # A quantity or an amount can equal a small id, so only what is named like an id counts.
    named = [v for k, v in call.fields.items() if re.search(r"(?i)id$|ref|order|job", k)]
    numbers = set(re.findall(r"\d+", " ".join([*named, call.key or ""]))) | {*call.path.split("/")}
    printed = [i for i, job in enumerate(jobs) if numbers.intersection(job.names.values())]
    return tuple(printed) if len(printed) == 1 else ()


def anonymous(text: str, job: Job) -> str:
    """The text with the job's ids replaced, so that two jobs can be compared."""
    for id_ in job.ids:
        text = text.replace(id_, "{job}")
    return text
