"""Faults as a named scenario spells them: `timeout(after="provider POST /charges")`."""

from crashsweep.faults.kinds import DURATIONS, KINDS
from crashsweep.model.durations import parse_duration
from crashsweep.model.errors import UsageError, nearest
from crashsweep.model.plan import DATA_LOST, ENQUEUE, HELD, WORKER, Fault
from crashsweep.model.result import When

Duration = str | float | None


def fault(
    name: str,
    *,
    before: str | None = None,
    after: str | None = None,
    process: str = WORKER,
    duration: Duration = None,
    held: bool = False,
    data_lost: bool = False,
) -> Fault:
    """Any fault, `before` or `after` a point. A glob means the first point that it matches."""
    if name not in KINDS:
        raise UsageError(f"{name!r} is not a fault; {nearest(name, KINDS)}")
    if not KINDS[name].script:
        return Fault(name, "after", ENQUEUE)
    if (before is None) == (after is None):
        raise UsageError(f"{name} needs a point: give either before= or after=")
    if duration is not None and name not in DURATIONS:
        raise UsageError(f"{name} has no duration; those that do are {', '.join(DURATIONS)}")
    try:
        seconds = None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise UsageError(f"{name}: duration: {error}") from None
    variant = HELD if held else DATA_LOST if data_lost else None
    when: When = "after" if before is None else "before"
    return Fault(name, when, before or after or "", process, variant, seconds)


def kill(*, before: str | None = None, after: str | None = None, process: str = WORKER) -> Fault:
    """SIGKILL for the whole process tree, then a new worker."""
    return fault("kill", before=before, after=after, process=process)


def sigterm(
    *,
    before: str | None = None,
    after: str | None = None,
    process: str = WORKER,
    held: bool = False,
) -> Fault:
    """SIGTERM while the operation is held: for a moment, or with `held` for a third of `grace`."""
    return fault("sigterm", before=before, after=after, process=process, held=held)


def timeout(
    *,
    before: str | None = None,
    after: str | None = None,
    process: str = WORKER,
    duration: Duration = None,
) -> Fault:
    """Silence on the operation's connection, which closes after `duration`."""
    return fault("timeout", before=before, after=after, process=process, duration=duration)


def disconnect(
    *, before: str | None = None, after: str | None = None, process: str = WORKER
) -> Fault:
    """The operation's connection closes."""
    return fault("disconnect", before=before, after=after, process=process)


def freeze(
    *,
    before: str | None = None,
    after: str | None = None,
    process: str = WORKER,
    duration: Duration = None,
) -> Fault:
    """The double claim: SIGSTOP, until a second worker has done the job."""
    return fault("freeze", before=before, after=after, process=process, duration=duration)
