"""Hypothesis draws designs, and shrinks those that crashsweep misjudges."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, find, given, seed, settings
from hypothesis import strategies as st
from hypothesis.errors import NoSuchExample

from tests.oracle.design import FAULTS, PARTS, Design

QUIET = settings(
    database=None, deadline=None, derandomize=False, suppress_health_check=list(HealthCheck)
)
FAULTS_EACH = 4
# A choice that leaves few trials with a verdict is drawn less often. So is Postgres, which is
# slower, and which a row lock brings with it.
WEIGHTED = {
    "store": (*["redis"] * 6, "postgres", "postgres", "mysql", "rabbitmq", "mongodb", "kafka"),
    "guard": (*PARTS["guard"][:-1] * 2, "lock"),
    "key": (*PARTS["key"][:-1] * 4, "lapses"),
    "crew": (*("one", "one", "two") * 10, "pidfile"),
    "claim": (*("atomic", "split") * 2, "pop"),
    "declared": (*["yes"] * 5, "no"),
    "recovery": (*PARTS["recovery"], "lease"),
    "on_error": (*PARTS["on_error"], "retry"),
}
# Hypothesis follows an example with several near copies. Taking one in so many gives more variety.
STRIDE = 7


@st.composite
def designs(draw: st.DrawFn) -> Design:
    parts = {part: draw(st.sampled_from(WEIGHTED.get(part, PARTS[part]))) for part in PARTS}
    faults = draw(st.permutations(FAULTS))[:FAULTS_EACH]
    return Design(**parts, faults=tuple(sorted(faults, key=FAULTS.index))).fitted()


def drawn(count: int, seed_: int) -> list[Design]:
    """Distinct designs, the same for one count, seed and version of Hypothesis."""
    found: dict[Design, None] = {}

    @seed(seed_)
    @settings(QUIET, max_examples=2 * STRIDE * count + 50, phases=[Phase.generate])
    @given(designs())
    def collect(design: Design) -> None:
        found[design] = None

    collect()
    return list(found)[::-STRIDE][:count]


def shrunk(
    design: Design, fault: str | None, disagrees: Callable[[Design], bool], seconds: float
) -> Design:
    """The simplest design found in that time for which `disagrees` holds, as it does for this."""
    deadline, known = time.monotonic() + seconds, {design: True}

    def holds(candidate: Design) -> bool:
        if candidate not in known:
            known[candidate] = time.monotonic() < deadline and disagrees(candidate)
        return known[candidate]

    # The other faults stay only if it takes their trials to mislead this one's.
    alone = replace(design, faults=(fault,)).fitted() if fault else design
    start = alone if holds(alone) else design
    # Hypothesis cannot be handed an example to shrink. So 0 stands for a part's simplest choice and
    # any other number for this design's, which makes nearly every draw this design.
    parts = [part for part in PARTS if getattr(start, part) != PARTS[part][0]]

    def simplified(keep: tuple[int, ...]) -> Design:
        dropped: dict[str, Any] = {
            part: PARTS[part][0] for part, kept in zip(parts, keep, strict=True) if not kept
        }
        return replace(start, **dropped).fitted()

    simpler = st.tuples(*[st.integers(0, 100)] * len(parts)).map(simplified)
    only = settings(QUIET, max_examples=200, phases=[Phase.generate, Phase.shrink])
    with suppress(NoSuchExample):
        return find(simpler, holds, settings=only, random=Random(0))
    return start
