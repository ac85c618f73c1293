"""What passes between a process and a server, with the protocol's framing removed."""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from crashsweep.model.secrets import has_known, hide_known

# The services that stand for the outside world. Every other is a store.
CALLS = ("provider", "mail")
# A call has a reply. A send has none, such as a broker's ack. A push is the server's, unasked.
MessageKind = Literal["call", "send", "push"]
CallOutcome = Literal["effect", "replayed", "read", "refused", "failed", "rejected"]


@dataclass(frozen=True, slots=True)
class Command:
    """One command or statement of a store, one HTTP request or one mail.

    `text` is the command's name, the SQL, `POST /charges` or `SMTP`.
    `args` are its arguments, its parameters, or its query string, header values and body.
    """

    text: str
    args: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Message:
    """What one operation asks for or, if it is a push, brings."""

    commands: tuple[Command, ...]
    # The word that ends a transaction, such as COMMIT. `commands` are then the whole transaction's.
    closes: str | None = None
    # Inside a transaction that stays open, so nothing is applied yet.
    pending: bool = False
    kind: MessageKind = "call"
    # Whose transaction it belongs to, where that is not its connection's.
    session: str | None = None
    # Pairs a call with its reply, in whatever order replies come.
    id: int = field(default_factory=itertools.count().__next__, compare=False)

    def without_secrets(self) -> "Message":
        """Before any of it is cut short or masked, when a secret could no longer be known."""
        if not has_known(text for each in self.commands for text in (each.text, *each.args)):
            return self
        clean = (Command(hide_known(c.text), tuple(map(hide_known, c.args))) for c in self.commands)
        return replace(self, commands=tuple(clean))


class Description(NamedTuple):
    """What a command or a message is, in terms that hold for every service."""

    # The same in every run and for every job.
    shape: str
    name: str
    # As people read it.
    text: str
    # The text, unpacked, that may hold a job's id.
    data: str
    # Certain to change nothing.
    reads: bool = False
    # It takes a lock that lasts until its transaction ends.
    locks: bool = False
    # A driver sends it by itself, to set up its session or to read the catalog.
    by_driver: bool = False
    # As in `Operation`.
    plain: str = ""
    # The shape of a commit's writes alone. A process reads some things only in its first job.
    written: str | None = None
    # It asks for a place in a group, as a client does after each long step of the clock.
    joins: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """The reply of one operation. `void` is an attempt that does not count, such as NOSCRIPT."""

    kind: Literal["empty", "data", "error", "void"]
    summary: str
    values: tuple[str, ...] = ()
    # The number of the provider's `Call` that this reply answers.
    call: int | None = None

    def without_secrets(self) -> "Reply":
        if not has_known((self.summary, *self.values)):
            return self
        values = tuple(map(hide_known, self.values))
        return replace(self, summary=hide_known(self.summary), values=values)


@dataclass(frozen=True)
class Failure:
    """An error status that the provider is to answer with. With `acts`, it acts all the same."""

    status: int
    acts: bool = False
    retry_after: float | None = None
    # Of one that meets every attempt at a route: it ends after this long, and so is no refusal.
    lasts: float | None = None


@dataclass(frozen=True)
class Call:
    """One request as the provider's ledger saw it."""

    number: int
    at: float
    route: str
    path: str
    status: int
    outcome: CallOutcome
    # Path parameters, query and body, flattened to dotted names.
    fields: dict[str, str] = field(default_factory=dict)
    key: str | None = None
    key_expired: bool = False
    # The effect that this call made or replayed, counted from 1.
    effect: int | None = None
    # Values in the reply that name that effect, such as `ch_1`.
    references: tuple[str, ...] = ()
    retry_after: float | None = None
    # No `[route]` or vendor declares this route, so its behaviour is an assumption.
    assumed: bool = False
    reply: Any = None
    # Its key kept it from acting, though nothing in the target says that the route takes one.
    key_assumed: bool = False
    # A fault or a case asked for this refusal.
    ordered: bool = False
    # Its reply is a stream of events.
    streamed: bool = False
