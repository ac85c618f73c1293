"""A target: what a `crashsweep.toml` says, settled into frozen data. Durations are seconds."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from crashsweep.model import thresholds

ClockName = Literal["virtual", "real"]
BackendName = Literal["docker", "local"]
NetworkChoice = Literal["auto", "toxiproxy", "builtin"]
Ability = Literal["crash", "lose data", "refuse writes", "deliver twice", "fail once", "rebalance"]
Delivery = Literal["exactly-once", "at-most-once", "at-least-once"]
Rows = list[list[Any]]

DEFAULT_CASE = "default"
# In place of a store's name, for a command; and how the last row of one that fails begins.
BY_COMMAND, FAILED = "command", "exit status"


@dataclass(frozen=True)
class Source:
    """Where a request carries a value."""

    place: Literal["header", "field"]
    name: str


IDEMPOTENCY_KEY = Source("header", "Idempotency-Key")


@dataclass(frozen=True)
class Route:
    """One endpoint of the provider.

    Mail is the route `SMTP`, with an empty path. A store's records have its name for a method,
    and their topic for a path.
    """

    method: str
    path: str
    host: str | None = None
    effect: bool = True
    status: int | None = None
    reply: Any = None
    idempotency: Source | Literal["none", "natural"] = IDEMPOTENCY_KEY
    # The target says so, and it is not just the default.
    key_declared: bool = field(default=False, compare=False)
    key_ttl: float | None = None
    replay_errors: bool = False
    takes: float = 0
    deadline: Source | None = None
    lookup: str | None = None
    undone_by: str | None = None
    # A second way to compensate, which only a vendor has.
    or_undone_by: str | None = None
    delivery: Delivery = "exactly-once"
    # Globs over the fields that may differ from one attempt or run to the next.
    varies: tuple[str, ...] = ()
    # The route whose effects this one's count with.
    same_as: str | None = None
    # Its effects may come before or after those of other routes.
    any_order: bool = False
    # The reply's headers, with names in braces.
    headers: Mapping[str, str] = field(default_factory=dict)
    # Of a read: the route whose effects it gives back; and whether it also knows older objects.
    finds: str | None = None
    finds_any: bool = False
    once: "Once | None" = None
    # It is no effect, but each success is paid for.
    billed: bool = False
    # The title of the vendor that it is known from, and the keys that the target gave for it.
    vendor: str = ""
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @classmethod
    def assumed(cls, method: str, path: str, host: str | None = None) -> "Route":
        """With the behaviour that goes with its method."""
        if "/" not in path:
            return cls(method, path, idempotency="none")
        if method in ("PUT", "DELETE"):
            return cls(method, path, host, idempotency="natural")
        return cls(method, path, host, effect=method in ("POST", "PATCH"))

    def may_vary(self, field: str) -> bool:
        return covers(self.varies, field)

    @property
    def store(self) -> str | None:
        return self.method.lower() if self.path and "/" not in self.path else None

    @property
    def may_repeat(self) -> bool:
        """The same call does no harm a second time, key or no key."""
        return self.delivery == "at-least-once" or self.idempotency == "natural"

    @property
    def name(self) -> str:
        origin = f"https://{self.host}" if self.host else ""
        return f"{self.method} {origin}{self.path}".strip()


@dataclass(frozen=True)
class Once:
    """A second request for one resource gets this error, if it has any header that is named."""

    error: str
    header: str | None = None


@dataclass(frozen=True)
class KeyRules:
    """How a vendor recognises a repeat, on the routes whose names match a glob in `on`."""

    place: Source
    on: tuple[str, ...] = ("POST /*",)
    ttl: float | None = None
    scope: Literal["route", "account"] = "route"
    # The header that names one of several accounts.
    account_header: str | None = None
    longest: int | None = None
    # What a key that comes with other parameters gets.
    reused: Literal["error", "replay"] = "error"
    replay_errors: bool = False


@dataclass(frozen=True)
class ErrorForm:
    body: Any
    # The status that is sent in place of the usual one.
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    # It may say how long to wait.
    retry_after: bool = False


@dataclass(frozen=True)
class Vendor:
    """What is known of one API, from a file of the catalogue or an OpenAPI document."""

    title: str
    # Globs.
    hosts: tuple[str, ...]
    # They have no host.
    routes: tuple[Route, ...]
    key: KeyRules | None = None
    # By an error's name, its status, `5xx` or `default`.
    errors: Mapping[str, ErrorForm] = field(default_factory=dict)
    # Replies that no template could give come from the code of this name.
    code: Literal["stripe", "openai", "anthropic"] | None = None
    sources: tuple[str, ...] = ()
    # A route that `key` does not cover takes none. An OpenAPI document may just not mention one.
    tells_all: bool = True

    def serves(self, host: str) -> bool:
        return any(fnmatchcase(host, glob) for glob in self.hosts)


@dataclass(frozen=True)
class Turn:
    """One answer of a language model."""

    text: str = ""
    tool: str | None = None
    arguments: Any = None


@dataclass(frozen=True)
class Provider:
    """A whole provider: one of the catalogue, one from a file, or a fake as `module:attribute`."""

    name: str
    host: str | None = None
    preset: str | None = None
    app: str | None = None
    vendor: Vendor | None = None
    script: tuple[Turn, ...] = ()


@dataclass(frozen=True)
class Service:
    name: str
    version: str | None = None
    image: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    # A host and a port that the app has written in, and such parts of a URL as `user`.
    address: tuple[str, int] | None = None
    login: Mapping[str, str] = field(default_factory=dict)
    # The spelling in `services`, where that names another server of the same protocol.
    flavour: str | None = None


@dataclass(frozen=True)
class Image:
    """The image in which the app's commands run. What is None is as the image has it."""

    name: str
    entrypoint: tuple[str, ...] | None = None
    stop_signal: str | None = None
    # An init process is PID 1, and passes signals on.
    init: bool = False
    # From a folder of this machine to its place in the image.
    mount: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Schedule:
    """One of the two."""

    every: float | None = None
    cron: str | None = None


@dataclass(frozen=True)
class WebRequest:
    """A request to `web`, with names in braces still to be replaced."""

    method: str
    path: str
    json: Any = None
    form: Mapping[str, str] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    retry: bool = False


@dataclass(frozen=True)
class Webhook:
    name: str
    # The route whose effects bring it.
    after: str
    request: WebRequest
    secret: str | None = None


@dataclass(frozen=True)
class Query:
    """A user's look at a store, as that store has read it."""

    store: str
    text: str
    # The order of its rows means something.
    ordered: bool = field(default=True, compare=False)
    # Its words in lower case, among them what it reads; and whether it asks for every column.
    words: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    every_column: bool = field(default=False, compare=False)

    def arranged(self, rows: Rows) -> Rows:
        return rows if self.ordered else sorted(rows, key=repr)


@dataclass(frozen=True)
class Expect:
    """What the clean run itself must do, for each job."""

    effects: Mapping[str, int] = field(default_factory=dict)
    state: Mapping[str, Rows] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str = DEFAULT_CASE
    refuse: Mapping[str, int] = field(default_factory=dict)
    enqueue: tuple[str, ...] | WebRequest | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    expect: Expect = field(default_factory=Expect)


@dataclass(frozen=True)
class Accept:
    """A known failure. Points are globs."""

    check: str
    faults: tuple[str, ...]
    points: tuple[str, ...]
    reason: str
    when: Literal["before", "after"] | None = None
    case: str | None = None
    process: str | None = None
    variant: str | None = None
    # The ends of a window, each a side and a point. Both are in it.
    start: tuple[str, str] | None = None
    end: tuple[str, str] | None = None
    # The routes, tables, keys and queries whose findings it covers. With none, it may cover one.
    about: tuple[str, ...] = ()


@dataclass(frozen=True)
class Limits:
    """Where a trial stops waiting, beside the horizon."""

    polls: int = thresholds.POLLS
    # None leaves each fault its own number.
    attempts: int | None = None
    computing: float = thresholds.COMPUTING


@dataclass(frozen=True)
class Target:
    path: Path
    # Empty if `web` does all the work.
    worker: tuple[str, ...]
    enqueue: tuple[str, ...] | WebRequest
    services: tuple[Service, ...]
    setup: tuple[str, ...] | None = None
    workers: int = 1
    jobs: int = 1
    grace: float = 30
    horizon: float | None = None
    escalated: Query | None = None
    faults: tuple[str, ...] | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    sidecars: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    state: Mapping[str, Query] = field(default_factory=dict)
    invariants: Mapping[str, Query] = field(default_factory=dict)
    routes: tuple[Route, ...] = ()
    providers: tuple[Provider, ...] = ()
    cases: tuple[Case, ...] = (Case(),)
    durations: Mapping[str, float] = field(default_factory=dict)
    accepts: tuple[Accept, ...] = ()
    # Ports that a process may connect to without the relay.
    direct: tuple[int, ...] = ()
    limits: Limits = Limits()
    web: tuple[str, ...] | None = None
    # By role, for the processes that cron runs.
    schedules: Mapping[str, Schedule] = field(default_factory=dict)
    env_file: Mapping[str, str] = field(default_factory=dict)
    webhooks: tuple[Webhook, ...] = ()
    image: Image | None = None
    # Globs over the tables, keys and columns that may end otherwise than in a clean run.
    varies: tuple[str, ...] = ()
    # The app may run where it cannot be kept from real hosts.
    unconfined: bool = False

    @property
    def folder(self) -> Path:
        return self.path.parent

    def case(self, name: str) -> Case:
        return next(case for case in self.cases if case.name == name)


def fill(text: str, names: Mapping[str, str]) -> str:
    """Replace the known names in braces. Other braces stay."""
    return re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], found[0]), text)


def covers(globs: Iterable[str], name: str) -> bool:
    """A dotted name covers those below it too."""
    return any(fnmatchcase(f"{name}.", f"{glob}.*") for glob in globs)


def is_target_file(name: str) -> bool:
    return name == "crashsweep.toml" or name.endswith(".crashsweep.toml")
