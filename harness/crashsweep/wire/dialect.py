"""All that is needed to follow one service's traffic, and to say what each message is."""

from collections.abc import Callable
from dataclasses import dataclass

from crashsweep.analysis.baseline.masks import mask
from crashsweep.model.exchange import Command, Description, Message
from crashsweep.model.packing import unpacked
from crashsweep.wire.framer import Framer

MAX_TEXT = 4000
MAX_ARGUMENT = 200


@dataclass(frozen=True)
class Standby:
    """For a server that cannot by itself stop every connection from writing."""

    # Makes the open transaction read-only, and the server's answer to that.
    demote: bytes
    demoted: bytes
    # Keeps a client's bytes from asking for a transaction that writes.
    rewrite: Callable[[bytes], bytes]


@dataclass(frozen=True)
class Dialect:
    framer: Callable[[], Framer]
    describe_command: Callable[[Command], Description]
    standby: Standby | None = None

    def describe(self, service: str, message: Message) -> Description:
        """A batch or a transaction is named for its first write."""
        parts = [self.describe_command(command) for command in message.commands]
        end = f"{message.closes} " if message.closes else ""
        main = next((part.name for part in sorted(parts, key=lambda part: part.reads)), None)
        name = f"{end}({main})" if end and main else main or end
        return Description(
            shape=f"{service} {end}{'; '.join(dict.fromkeys(p.shape for p in parts))}".strip(),
            name=f"{service} {name}".strip(),
            text=end + "; ".join(part.text for part in parts),
            data="\n".join(part.data for part in parts),
            reads=all(part.reads for part in parts),
            locks=not end and any(part.locks for part in parts),
        )


def describe_call(command: Command) -> Description:
    """An HTTP request or a mail."""
    method, _, path = command.text.partition(" ")
    name = f"{method} {mask(path)}".strip()
    reads = method in ("GET", "HEAD", "OPTIONS")
    return Description(name, name, cut(command.text, MAX_TEXT), data_of(command), reads)


def data_of(command: Command, *, skip: int = 0) -> str:
    """Less the first `skip` arguments. A statement holds data only between quotes."""
    text = unpacked(command.text) if "'" in command.text else command.text
    return "\n".join([text, *map(unpacked, command.args[skip:])])


def shown_arguments(command: Command) -> list[str]:
    return [cut(arg, MAX_ARGUMENT) for arg in command.args[:50]]


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"
