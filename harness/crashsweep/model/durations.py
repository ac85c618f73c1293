"""Durations as people type them, and as reports spell them."""

import math
import re

_UNITS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 604800.0),
}
_NUMBER = r"(\d++(?:\.\d*+)?|\.\d++)"
_PART = re.compile(rf"{_NUMBER}\s*+([a-z]++)\s*+")
_ADVICE = 'write seconds, or a number and a unit, such as "30s", "2 min", "1h30m" or "forever"'


def parse_duration(value: str | int | float) -> float:
    """Seconds. `forever` is infinity."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{value!r} is not a duration; {_ADVICE}")
    text = str(value).strip().lower()
    if text in ("forever", "inf"):
        return math.inf
    if text.startswith("-"):
        raise ValueError(f"{value!r} is negative; {_ADVICE}")
    if isinstance(value, float) and not math.isnan(value):
        return value
    if re.fullmatch(_NUMBER, text):
        return float(text)
    seconds, at = 0.0, 0
    while (part := _PART.match(text, at)) and part[2] in _UNITS:
        seconds += float(part[1]) * _UNITS[part[2]]
        at = part.end()
    if not text or at < len(text):
        raise ValueError(f"{value!r} is not a duration; {_ADVICE}")
    return seconds


def spell(seconds: float) -> str:
    """`0.0 s`, `45 s`, `2 min`, `13 m 49 s`, `1 h 00 m` or `24 h`. `parse_duration` reads each."""
    if math.isinf(seconds):
        return "forever"
    if round(seconds, 1) < 10:
        return f"{max(seconds, 0):.1f} s"
    whole = round(seconds)
    if whole < 120:
        return f"{whole} s"
    if whole < 3600:
        minutes, rest = divmod(whole, 60)
        return f"{minutes} m {rest:02} s" if rest else f"{minutes} min"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h" if hours >= 10 and not minutes else f"{hours} h {minutes:02} m"
