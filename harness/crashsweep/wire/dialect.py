"""All that is needed to follow one service's traffic, and to say what each message is."""

from collections.abc import Callable
from dataclasses import dataclass

from crashsweep.analysis.baseline.masks import mask
from crashsweep.model.exchange import Command, Description, Message, Reply
from crashsweep.model.packing import unpacked
from crashsweep.wire.framer import Framer

MAX_TEXT = 4000
MAX_ARGUMENT = 200
_NAMED = 3


@dataclass(frozen=True)
class Standby:
    """For a server that cannot by itself stop every connection from writing."""

    # Makes the open transaction read-only, and the server's answer to that.
    demote: bytes
    demoted: bytes
    # Keeps a client's bytes from asking for a transaction that writes.
    rewrite: Callable[[bytes], bytes]


class Opening:
    """How one connection may turn to TLS, which the relay ends. As it is, TLS begins at once."""

    # How many of the client's first bytes it takes to tell.
    telling = 1

    def tls_from(self, first: bytes) -> int | None:
        """Where the handshake begins in those, if one does."""
        return 0 if first.startswith(b"\x16") else None

    def for_server(self, plain: bytes) -> bytes:
        """Each side's bytes as the other must get them, since only the client knows of TLS."""
        return plain

    def for_client(self, plain: bytes) -> bytes:
        return plain


@dataclass(frozen=True)
class Dialect:
    framer: Callable[[], Framer]
    describe_command: Callable[[Command], Description]
    standby: Standby | None = None
    # A better name for a command, where its reply shows one.
    named_by_reply: Callable[[Command, Reply], str | None] = lambda command, reply: None
    opening: Callable[[], Opening] | None = None

    def describe(self, service: str, message: Message) -> Description:
        """A commit is named for its writes, and any other batch for the first."""
        parts = [self.describe_command(command) for command in message.commands]
        end = f"{message.closes} " if message.closes else ""

        def named(names: list[str]) -> str:
            main = ", ".join([*names[:_NAMED], *(["…"] if names[_NAMED:] else [])])
            return f"{service} {f'{end}({main})' if end and main else main or end}".strip()

        def shaped(some: list[Description]) -> str:
            # A batch that is built from a set has another order in each process.
            return f"{service} {end}{'; '.join(sorted({part.shape for part in some}))}".strip()

        ranked = sorted(parts, key=lambda part: (part.by_driver, part.reads))
        writes = [p for p in ranked if end == "COMMIT " and not (p.reads or p.by_driver)]
        name = named(
            list(dict.fromkeys(p.name for p in writes)) or [part.name for part in ranked[:1]]
        )
        plain = named([part.name for part in sorted(parts, key=lambda part: part.reads)[:1]])
        return Description(
            shape=shaped(parts),
            name=name,
            text=end + "; ".join(part.text for part in parts),
            data="\n".join(part.data for part in parts),
            reads=all(part.reads for part in parts),
            locks=not end and any(part.locks for part in parts),
            by_driver=bool(parts) and all(part.by_driver for part in parts),
            plain=plain,
            joins=bool(parts) and all(part.joins for part in parts),
            written=shaped(writes) if writes else None,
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
