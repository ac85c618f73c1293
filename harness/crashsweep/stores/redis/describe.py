"""What a Redis command is called, and whether it can write."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from crashsweep.analysis.baseline.masks import is_word, mask
from crashsweep.model.exchange import Command, Description, Reply
from crashsweep.wire.dialect import MAX_ARGUMENT, MAX_TEXT, cut, data_of, shown_arguments

_SCRIPTS = frozenset({"EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO", "FCALL", "FCALL_RO"})
_POPS = ("BLPOP", "BRPOP", "BZPOPMIN", "BZPOPMAX")
_KEY_COUNT_AT = {"LMPOP": 0, "ZMPOP": 0, "BLMPOP": 1, "BZMPOP": 1}


def read_commands(table: Sequence[Any]) -> Iterator[str]:
    """From the server's answer to COMMAND."""
    # It flags only those that look at keys.
    yield from ("TIME", "WATCH", "UNWATCH")
    for command in table:
        # Since Redis 7, a command such as XINFO has its flags on its subcommands.
        parts = [part for part in next(iter(command[9:]), ()) if not part[0].endswith(b"|help")]
        if all(b"readonly" in p[2] for p in parts or [command]):
            yield command[0].decode().upper()


def describe(reads: Container[str], command: Command) -> Description:
    verb, args = command.text, command.args
    name = _name(verb, args)
    text = cut(" ".join([verb, *shown_arguments(command)]), MAX_TEXT)
    # A script's own text or digest is no job's id.
    return Description(name, name, text, data_of(command, skip=verb in _SCRIPTS), verb in reads)


def named_by_reply(command: Command, reply: Reply) -> str | None:
    """A pop that waits on several keys says which of them it took from."""
    if command.text in (*_POPS, *_KEY_COUNT_AT) and reply.kind == "data" and reply.values:
        return f"{command.text} {_key(reply.values[0])}"
    return None


def _name(verb: str, args: tuple[str, ...]) -> str:
    if verb in _SCRIPTS and len(args) > 1 and args[1].isdecimal():
        # One script often serves as several commands, told apart by a word among its arguments.
        count = int(args[1])
        words = [arg for arg in args[2 + count : 4 + count] if is_word(arg)][:1]
        script = ["FCALL", args[0]] if verb.startswith("FCALL") else ["EVALSHA", args[0][:7]]
        return " ".join([*script, *map(_key, args[2 : 2 + min(count, 1)]), *words])
    at = 0
    if verb in ("XREAD", "XREADGROUP"):
        at = next((i + 1 for i, arg in enumerate(args) if arg.upper() == "STREAMS"), 0)
    elif verb in _KEY_COUNT_AT:
        at = _KEY_COUNT_AT[verb] + 1
    # A pop may rotate its keys to be fair to each queue.
    keys = args[:-1] if verb in _POPS else args[at : at + 1]
    return f"{verb} {min(map(_key, keys), default='')}".strip()


def _key(key: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in mask(key[:MAX_ARGUMENT])[:80])
