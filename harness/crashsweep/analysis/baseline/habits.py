"""Which requests of a worker come by a timer, and so need no small steps to bring them out."""

from crashsweep.analysis.baseline.masks import is_word
from crashsweep.model.exchange import Request

Habit = tuple[str, ...]


def habit_of(shape: str, request: Request) -> Habit:
    """A request with its flags, since one statement or script may serve for many purposes."""
    args = (arg for command in request.commands for arg in command.args)
    return shape, *(arg for arg in args if len(arg) == 1 or is_word(arg[:25]))
