"""What a store returns, as JSON values that are the same on every run."""

import datetime
import math
from decimal import Decimal
from typing import Any


def text_of(data: bytes | bytearray) -> str:
    return data.decode(errors="backslashreplace")


def plain(value: object) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal():
            return _number(value)
        case bytes() | memoryview():
            return text_of(bytes(value))
        case datetime.datetime() if value.tzinfo:
            return value.astimezone(datetime.UTC).isoformat()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {str(key): plain(item) for key, item in sorted(value.items())}
        case _:
            return str(value)


def _number(value: Decimal) -> int | float | str:
    """A number, so that it equals one written in a target file, unless that would lose digits."""
    if not value.is_finite():
        return str(value)
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else str(value)
