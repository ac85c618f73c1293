"""Names that are the same in every run, for the ids of a run's jobs and effects."""

import re
from collections.abc import Callable, Iterable

from crashsweep.model.exchange import Call
from crashsweep.model.history import History

_WORD = re.compile(r"[\w-]+")


def job_name(index: int) -> str:
    return f"{{job{index + 1 if index else ''}}}"


def namer(history: History) -> Callable[[str], str]:
    """Replaces the ids of jobs."""
    jobs = reversed(list(enumerate(history.jobs)))
    names = {id_: job_name(index) for index, job in jobs for id_ in job.ids}
    pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "$^")
    return lambda text: pattern.sub(lambda found: names.get(found[0], ""), text)


def references(calls: Iterable[Call], counted: Callable[[str], str]) -> dict[str, str]:
    """The provider numbers its effects as they come, so each is named for its route instead."""
    return {
        reference: f"{{{counted(call.route)}}}"
        for call in calls
        for reference in call.references
        if not reference.isdecimal()
    }


def names_of(history: History, counted: Callable[[str], str] = str) -> Callable[[str], str]:
    """Replaces the ids of jobs and of effects."""
    of_jobs, known = namer(history), references(history.each(Call), counted)
    return lambda text: (
        known.get(text) or of_jobs(_WORD.sub(lambda found: known.get(found[0], found[0]), text))
    )
