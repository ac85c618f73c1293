"""Steps for a worker that goes by the time of day. Times are Unix times."""

from collections.abc import Collection

from crashsweep.model.thresholds import DAILY_SLACK

DAY = 86_400
# A step ends this long before its minute does, so that no timer is carried into the next one.
_EDGE = 0.5
_PAST = 0.001


def slack(horizon: float) -> float:
    return DAILY_SLACK if horizon >= DAY else 0


def minute_of_day(wall: float) -> int:
    return int(wall % DAY // 60)


def by_the_minute(wall: float, wakings: int) -> float:
    """To the next of so many moments in each minute, or to the first second of every fifth."""
    stride = 60 / wakings
    return min(stride - (wall + _EDGE) % stride, 300 - wall % 300) + _PAST


def to_next_stop(wall: float, minutes: Collection[int], wakings: int) -> float:
    """Through those minutes of the day. Whatever is late fires half a minute before each."""
    if minute_of_day(wall + _EDGE) in minutes and wall % 60 < 60 - _EDGE:
        return by_the_minute(wall, wakings)
    ahead = min(((minute * 60 - wall) % DAY for minute in minutes), default=float("inf"))
    return (ahead - 30 if ahead > 30 else ahead) + _PAST


def near_a_stop(wall: float, minutes: Collection[int]) -> bool:
    return minute_of_day(wall) in minutes or minute_of_day(wall + 60) in minutes
