"""What a name or a value is by its look: a time, a count of attempts, a queue's own note."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from crashsweep.model.history import Record
from crashsweep.model.packing import from_base64

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d(?::?\d\d)?)?"
_ISO = rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?|20\d\d[01]\d[0-3]\d(?:T\d{{6}}Z?)?"
# Seconds since 1970, or thousandths, millionths or billionths of them, from 2017 to 2049.
_UNIX = r"(?:1[5-9]|2[0-4])\d{8}(?:\d{3}){0,3}(?:\.\d+)?"
_SPELT = (
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(?:\d\d? {_MONTH}|{_MONTH} +\d\d?,?) \d{{4}}|\d\d?[./]\d\d?[./]\d{{4}}|\d{{4}}/\d\d/\d\d"
)
TIME = re.compile(rf"(?<![0-9A-Za-z])(?:(?P<iso>{_ISO})|(?P<unix>{_UNIX})|{_SPELT}|{_CLOCK})(?!\d)")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ATTEMPT = re.compile(
    r"\b(attempts?|try|tries|retry|retries|retried|redeliver\w*|(delivery|receive|run) count)\b"
)
_TRACE = re.compile(r"\b(trace\w*|span|correlation|nonce|request id)\b")
_BOOKKEEPING = re.compile(
    r"\b(owner|workers?|executor|consumer|host|hostname|pid|locks?|locked|leases?|claimed|fence"
    r"|heartbeats?|version|errors?|exception|exc|traceback|failures?|duration|elapsed"
    r"|logs?|audit|history)\b"
)
_MAX_DEPTH = 12


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def counts_attempts(name: str) -> bool:
    return bool(_ATTEMPT.search(_words(name)))


def names_a_trace(name: str) -> bool:
    return bool(_TRACE.search(_words(name)))


def is_bookkeeping(name: str) -> bool:
    """It says who ran the job, how often, and what went wrong, rather than what the job did."""
    return counts_attempts(name) or bool(_BOOKKEEPING.search(_words(name)))


def names_an_id(name: str) -> bool:
    return bool(re.search(r"\b(id|pk|ref|reference|number|key|path)$", _words(name)))


def unix_time(found: re.Match[str]) -> float | None:
    """The moment that a match of `TIME` names, if its form leaves no doubt."""
    if found["unix"]:
        return float(found["unix"]) / 10.0 ** (len(found["unix"].partition(".")[0]) - 10)
    with suppress(ValueError):
        moment = datetime.fromisoformat(found["iso"] or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def timeless(text: str) -> str:
    return TIME.sub("{time}", text)


def cells(row: dict[str, Any]) -> Record:
    """A row with each JSON value in it, base64 or not, spread over dotted names."""
    return dict(cell for name, value in row.items() for cell in _spread(name, value, 0))


def _spread(name: str, value: Any, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        inner = value if value.startswith(("{", "[")) else from_base64(value) or ""
        if inner.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                value = json.loads(inner)
    if isinstance(value, dict | list) and value and depth < _MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _spread(f"{name}.{key}", item, depth + 1)
    else:
        yield name, value if isinstance(value, str) else json.dumps(value)
