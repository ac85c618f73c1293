"""What passes between a process and a server, with the protocol's framing removed."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Command:
    """One Redis command, one SQL statement, one HTTP request or one mail.

    `text` is the command's name in capitals, the SQL, `POST /charges` or `SMTP`.
    `args` are its arguments, its parameters, or its query string, header values and body.
    """

    text: str
    args: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Request:
    """The request of one operation."""

    commands: tuple[Command, ...]
    # The word that names a transaction's end. `commands` are then the whole transaction's.
    closes: Literal["COMMIT", "ROLLBACK", "MULTI"] | None = None
    # Inside a Postgres transaction that stays open, so nothing is applied yet.
    pending: bool = False


@dataclass(frozen=True, slots=True)
class Reply:
    """The reply of one operation. `void` is an attempt that does not count, such as NOSCRIPT."""

    kind: Literal["empty", "data", "error", "void"]
    summary: str
    values: tuple[str, ...] = ()
    # The number of the provider's `Call` that this reply answers.
    call: int | None = None


@dataclass(frozen=True)
class Call:
    """One request as the provider's ledger saw it."""

    number: int
    at: float
    route: str
    path: str
    status: int
    outcome: Literal["effect", "replayed", "read", "refused", "failed", "rejected"]
    # Path parameters, query and body, flattened to dotted names.
    fields: dict[str, str] = field(default_factory=dict)
    key: str | None = None
    key_expired: bool = False
    # The effect that this call made or replayed, counted from 1.
    effect: int | None = None
    # Values in the reply that name that effect, such as `ch_1`.
    references: tuple[str, ...] = ()
    retry_after: float | None = None
    # No `[route]` or preset declares this route, so its behaviour is an assumption.
    assumed: bool = False
    reply: Any = None
