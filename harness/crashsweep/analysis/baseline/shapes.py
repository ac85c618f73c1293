"""The shape of a request, which stays the same from run to run, and its short name."""

import re
from functools import lru_cache
from typing import NamedTuple

from crashsweep.analysis.baseline.masks import is_word, mask, mask_sql
from crashsweep.model.exchange import Command, Request

MAX_TEXT = 4000
MAX_ARGUMENT = 200

SCRIPTS = frozenset({"EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "FCALL", "FCALL_RO"})
_KEY_COUNT_AT = {"LMPOP": 0, "ZMPOP": 0, "BLMPOP": 1, "BZMPOP": 1}
_REDIS_READS = frozenset(
    re.findall(
        r"\w+",
        """GET MGET STRLEN GETRANGE EXISTS TYPE TTL PTTL KEYS SCAN DBSIZE INFO TIME HGET HMGET
        HGETALL HKEYS HVALS HLEN HEXISTS HSCAN LLEN LRANGE LINDEX LPOS SCARD SISMEMBER SMISMEMBER
        SMEMBERS SSCAN ZCARD ZCOUNT ZSCORE ZMSCORE ZRANK ZRANGE ZREVRANGE ZRANGEBYSCORE
        ZREVRANGEBYSCORE ZSCAN XLEN XRANGE XREVRANGE XREAD XPENDING XINFO WATCH UNWATCH EVAL_RO
        EVALSHA_RO FCALL_RO""",
    )
)

_TABLE = r'(?:only\s+)?(?:[\w"*]+\.)?"?([\w*]+)'
_WRITE = re.compile(
    rf"\b(?<!for )(?<!do )(?<!key )(insert(?=\s+into)|update|delete(?=\s+from)|merge(?=\s+into))"
    rf"(?:\s+into|\s+from)?\s+{_TABLE}",
    re.IGNORECASE,
)
_SOURCE = re.compile(rf"\bfrom\s+{_TABLE}", re.IGNORECASE)
_FUNCTION = re.compile(r'(\w+)"?\s*\(')
# SELECT INTO, or a function whose name has been masked.
_MAY_WRITE = re.compile(r'(?i)\binto\b|(?<![$\'])\*"?\(')
_LOCKS = re.compile(r"(?i)\bfor\s+(?:no\s+key\s+update|update|key\s+share|share)\b")
_HARMLESS = frozenset(
    re.findall(
        r"\w+",
        """select from where and or not in any all exists as on join values count min max sum
        coalesce now cast lower upper version current_schema current_setting""",
    )
)


class Shape(NamedTuple):
    key: str
    name: str
    # Certain to change nothing. A SELECT that calls a function may write, so it is not.
    reads: bool
    # It takes a lock that lasts until its transaction ends.
    locks: bool = False


def shape_of(service: str, request: Request) -> Shape:
    parts = [_command_shape(service, command) for command in request.commands]
    if not parts:
        return Shape(f"{service} {request.closes}", f"{service} {request.closes}", True)
    main = next((part for part in parts if not part.reads), parts[0])
    key = "; ".join(dict.fromkeys(part.key for part in parts))
    reads = all(part.reads for part in parts)
    if request.closes:
        name = f"{service} {request.closes} ({main.name})"
        return Shape(f"{service} {request.closes} {key}", name, reads)
    locks = any(part.locks for part in parts)
    return Shape(f"{service} {key}", f"{service} {main.name}", reads, locks)


def text_of(service: str, request: Request) -> str:
    """The request as people read it."""
    text = "; ".join(_command_text(service, command) for command in request.commands)
    return f"{request.closes} {text}" if request.closes else text


def _command_text(service: str, command: Command) -> str:
    args = [_cut(arg, MAX_ARGUMENT) for arg in command.args[:50]]
    if service == "redis":
        return _cut(" ".join([command.text, *args]), MAX_TEXT)
    if service == "postgres" and args:
        return f"{_cut(command.text, MAX_TEXT)} [{', '.join(args)}]"
    return _cut(command.text, MAX_TEXT)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def _command_shape(service: str, command: Command) -> Shape:
    if service == "postgres":
        return _sql_shape(command.text)
    if service == "redis":
        return _redis_shape(command.text, command.args)
    method, _, path = command.text.partition(" ")
    name = f"{method} {mask(path)}".strip()
    return Shape(name, name, method in ("GET", "HEAD", "OPTIONS"))


@lru_cache(maxsize=1024)
def _sql_shape(sql: str) -> Shape:
    masked = mask_sql(sql)
    if write := _WRITE.search(masked):
        return Shape(masked, f"{write[1].upper()} {write[2]}", False)
    verb, _, rest = masked.lstrip("( ").partition(" ")
    verb = "SELECT" if verb.upper() == "WITH" else verb.upper()
    calls = [name for name in _FUNCTION.findall(masked) if name.lower() not in _HARMLESS]
    source = _SOURCE.search(masked)
    subject = source[1] if source else calls[0] if calls else rest.split(" ")[0].strip('";')
    reads = verb in ("SELECT", "SHOW") and not calls and not _MAY_WRITE.search(masked)
    return Shape(masked, f"{verb} {subject[:60]}".strip(), reads, bool(_LOCKS.search(masked)))


def _redis_shape(verb: str, args: tuple[str, ...]) -> Shape:
    reads = verb in _REDIS_READS
    if verb in SCRIPTS and len(args) > 1 and args[1].isdecimal():
        # One script often serves as several commands, told apart by a word among its arguments.
        count = int(args[1])
        words = [arg for arg in args[2 + count : 4 + count] if is_word(arg)][:1]
        script = args[0] if verb.startswith("FCALL") else args[0][:7]
        subject = [_key(key) for key in args[2 : 2 + min(count, 1)]]
        verb = "FCALL" if verb.startswith("FCALL") else "EVALSHA"
        name = " ".join([verb, script, *subject, *words])
        return Shape(name, name, reads)
    at = 0
    if verb in ("XREAD", "XREADGROUP"):
        at = next((i + 1 for i, arg in enumerate(args) if arg.upper() == "STREAMS"), 0)
    elif verb in _KEY_COUNT_AT:
        at = _KEY_COUNT_AT[verb] + 1
    # A pop may rotate its keys to be fair to each queue.
    keys = args[:-1] if verb in ("BLPOP", "BRPOP", "BZPOPMIN", "BZPOPMAX") else args[at : at + 1]
    name = f"{verb} {min(map(_key, keys), default='')}".strip()
    return Shape(name, name, reads)


def _key(key: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in mask(key[:MAX_ARGUMENT])[:80])
