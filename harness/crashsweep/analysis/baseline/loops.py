"""Loops in a job: the same operations, in the same order, again and again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from crashsweep.model.plan import Point
from crashsweep.model.thresholds import ALIKE_IN_A_TURN, TURNS


def with_inner_turns(points: Sequence[Point]) -> list[Point]:
    """Marks the points of each loop that lie outside its first, its middle and its last turn."""
    kinds = [(point.role, point.shape, point.reply) for point in points]
    inner: set[int] = set()
    start = 0
    while start < len(kinds):
        length, turns = max(
            _loops(kinds, start), key=lambda loop: loop[0] * loop[1], default=(1, 1)
        )
        for turn in set(range(turns)) - {0, turns // 2, turns - 1}:
            inner.update(range(start + turn * length, start + (turn + 1) * length))
        start += length * turns
    return [replace(point, inner=at in inner) for at, point in enumerate(points)]


def _loops(kinds: Sequence[object], start: int) -> Iterator[tuple[int, int]]:
    """The length of a turn and the number of turns, for each long loop that begins there."""
    again = (at for at in range(start + 1, len(kinds)) if kinds[at] == kinds[start])
    for second in islice(again, ALIKE_IN_A_TURN):
        length, end = second - start, second
        while end < len(kinds) and kinds[end] == kinds[end - length]:
            end += 1
        if (turns := (end - start) // length) > TURNS:
            yield length, turns
