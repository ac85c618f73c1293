"""How long to wait before trying again."""

import random


def backoff(failures: int, first: float, longest: float) -> float:
    """Double the pause at each failure.

    Jitter keeps workers that failed together from returning together. It adds at most a quarter,
    so that a pause is always longer than the one before it, until `longest`.
    """
    pause = min(first * 2.0 ** min(failures - 1, 32), longest)
    return pause * random.uniform(1, 1.25)
