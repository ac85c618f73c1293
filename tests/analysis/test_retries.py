import random
from dataclasses import replace
from itertools import accumulate

from crashsweep.model.exchange import Call
from tests.analysis.histories import JOB, criteria, history, told


def storms(pauses):
    plain = history("", fault="always-500", places=["redis dead"])
    times = enumerate(accumulate([0, *pauses]), 1)
    calls = [Call(n, at, "POST /pay", "/pay", 500, "failed", {"order": JOB}) for n, at in times]
    trial = replace(plain, events=(*plain.events, *calls))
    return "retry-storm" in told(trial, criteria(history("pay")))


def test_one_growing_pause_does_not_excuse_a_burst():
    assert storms([0, 0.2, *[0] * 200])


def test_equal_pauses_are_no_backoff():
    assert storms([5, 5, 5])
    assert not storms([5, 10, 20])


def test_full_jitter_is_seldom_taken_for_no_backoff():
    draw = random.Random(1).uniform
    assert sum(storms([draw(0, 2**n) for n in (1, 2, 3)]) for _ in range(300)) <= 3
