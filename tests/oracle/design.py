"""A worker as a choice of parts, and the steps that those parts give it."""

import json
from dataclasses import asdict, dataclass, replace

FAULTS = (
    *("kill", "disconnect", "timeout", "freeze", "sigterm", "race", "http-500", "http-429"),
    *("store-error", "recovery"),
)
# The first choice of each part is the simplest, and is what a design shrinks to.
PARTS = {
    # A broker holds only the queue. Any flag or balance is then in Redis.
    "store": ("redis", "postgres", "mysql", "rabbitmq", "mongodb", "kafka"),
    # One write; a read and then a write; or a write that removes the job.
    "claim": ("atomic", "split", "pop"),
    # An expired claim is taken by any poll, on every 24th poll, in one minute of the day, or never.
    # A `late` one is taken by any poll, two days on.
    "recovery": ("lease", "count", "clock", "none", "late"),
    # What a key is derived from. One that `lapses` is the job's, but is dropped in one run only.
    "key": ("none", "job", "attempt", "request", "lapses"),
    # A flag that says "paid": set after the calls, before them, or under a row lock.
    "guard": ("none", "after", "before", "lock"),
    # In a `saga` the shipment is refused, and the charge is then refunded.
    "calls": ("one", "two", "batch", "saga"),
    # Whether the target says that the provider honours a key.
    "declared": ("yes", "no"),
    # After the calls, a credit is added or set. A `query` reads it, or nothing does.
    # Or a date is put off by a month, or a key is set and then given its expiry.
    "ledger": ("none", "add", "set", "extend", "expire"),
    "state": ("none", "query"),
    # `stamped` has a time, a trace id and the attempt. Two pay out a balance and zero it.
    # `coded` stores a new code on each attempt, and sends it.
    "payload": ("plain", "stamped", "zero-first", "zero-last", "coded"),
    # `staged` writes a status before the last one, and `slow` pauses between the two.
    "ack": ("last", "first", "staged", "slow"),
    "statuses": ("words", "numbers"),
    # `defer` makes a failed call again after the others, and `divert` at a second gateway.
    "on_error": (
        "leave",
        "crash",
        "retry",
        "requeue",
        "give-up",
        "ignore",
        "defer",
        "hang",
        "divert",
    ),
    "on_sigterm": ("finish", "abandon", "ignore"),
    # With `pidfile`, a second worker cannot start.
    "crew": ("one", "two", "pidfile"),
    # A lease is renewed by a write that names the job, or by one that an idle worker sends too.
    # A `retry` then waits for half an hour, beside a second worker.
    "heartbeat": ("none", "job", "worker"),
}
CALLS = {
    "one": ("charge",),
    "two": ("charge", "receipt"),
    "batch": ("tea", "jam"),
    "saga": ("charge", "ship", "refund"),
}
# The steps with which a worker beside a broker may first need Redis.
DATA = {"check", "read", "code", "add", "set", "limit"}
BROKERS = ("rabbitmq", "kafka")
PATHS = {"receipt": "/receipts", "ship": "/shipments", "refund": "/refunds"}


@dataclass(frozen=True)
class Design:
    store: str = "redis"
    claim: str = "atomic"
    recovery: str = "lease"
    key: str = "none"
    guard: str = "none"
    calls: str = "one"
    declared: str = "yes"
    ledger: str = "none"
    state: str = "none"
    payload: str = "plain"
    ack: str = "last"
    statuses: str = "words"
    on_error: str = "leave"
    on_sigterm: str = "finish"
    crew: str = "one"
    heartbeat: str = "none"
    faults: tuple[str, ...] = ("kill",)

    @property
    def steps(self) -> tuple[str, ...]:
        """One attempt at the job, in order. Each but `begin` and `pause` is one operation."""
        ledger = {"none": [], "expire": ["limit", "expire"]}.get(self.ledger, [self.ledger])
        work = [*CALLS[self.calls], *ledger]
        if self.payload == "coded":
            work = ["code", *work]
        elif self.payload == "zero-first":
            work = ["read", "zero", *work]
        elif self.payload == "zero-last":
            work = ["read", *work, "zero"]
        work = {
            "none": work,
            "after": ["check", *work, "mark"],
            "before": ["check", "mark", *work],
            "lock": ["begin", "lock", *work, "mark", "commit"],
        }[self.guard]
        if self.claim == "pop":
            return ("pop", *work)
        work = {
            "last": [*work, "ack"],
            "first": ["ack", *work],
            "staged": [*work, "stage", "ack"],
            "slow": [*work, "stage", "pause", "ack"],
        }[self.ack]
        if self.store == "kafka":
            # A fetch takes nothing, and leaves the record for any other worker.
            return ("peek", *work)
        return ("peek", "take", *work) if self.claim == "split" else ("claim", *work)

    @property
    def services(self) -> list[str]:
        has_data = self.store in BROKERS and DATA & {*self.steps}
        return [self.store, *(["redis"] if has_data else [])]

    @property
    def hangs(self) -> bool:
        """After one error, no worker is left."""
        return self.on_error == "hang" and self.crew != "two"

    def can_fail(self, step: str) -> bool:
        """Its store may answer it with a passing error. In SQL, that takes a lock."""
        harmless = ("check", "read", "commit") if self.store in ("postgres", "mysql") else ()
        of_a_broker = ("ack",) if self.store == "rabbitmq" else ()
        return step not in (*CALLS[self.calls], "claim", "peek", "pop", *harmless, *of_a_broker)

    def has_no_reply(self, step: str) -> bool:
        return (self.store, step) == ("rabbitmq", "ack")

    @property
    def repeatable(self) -> bool:
        """Every run of a trial ends the same way."""
        return self.key != "lapses"

    def fitted(self) -> "Design":
        """The nearest design whose parts go together, and whose every trial has one outcome."""
        design = self
        if design.key == "lapses":
            # The key lapses at the first replayed answer, so only one trial may lead to one.
            # On Kafka, a second worker with no group takes the same record.
            races = design.crew != "pidfile" and design.store != "kafka"
            harmless = ("race", "http-429") if races else ("http-429",)
            faults = tuple(f for f in design.faults if f in harmless)
            design = replace(
                design, claim="atomic", calls="one", payload="plain", faults=(*faults, "http-500")
            )
            design = replace(design, declared="yes")
        if design.calls == "saga":
            # What is right for a saga that skips a step is the user's to say.
            skips = design.on_error in ("ignore", "defer", "divert")
            design = replace(
                design, on_error="leave" if skips else design.on_error, payload="plain"
            )
        if design.guard == "lock" and design.store != "mysql":
            design = replace(design, store="postgres")
        if design.ledger == "expire" and design.store in ("postgres", "mysql"):
            design = replace(design, ledger="extend")
        elif design.ledger == "extend" and design.store in BROKERS:
            design = replace(design, ledger="expire")
        if design.store == "mongodb":
            ledger = "add" if design.ledger in ("extend", "expire") else design.ledger
            design = replace(design, ledger=ledger, heartbeat="none")
        if design.store == "kafka":
            # Two workers with no group would race in the clean run.
            design = replace(design, claim="atomic", crew=design.crew.replace("two", "one"))
        if design.ledger not in ("add", "set"):
            design = replace(design, state="none")
        if design.store in BROKERS:
            # The broker takes a message back by itself, and has no status to write.
            claim = "pop" if design.claim == "pop" else "atomic"
            ack = "first" if design.ack == "first" else "last"
            design = replace(design, claim=claim, recovery="lease", ack=ack, heartbeat="none")
            design = replace(design, on_error=design.on_error.replace("hang", "leave"))
        if design.recovery == "late":
            # A heartbeat would make the lease a short one.
            design = replace(design, heartbeat="none")
        if design.claim == "pop":
            design = replace(design, recovery="none", ack="last")
        if design.heartbeat != "none" and design.on_error == "retry":
            claim = "atomic" if design.claim == "split" else design.claim
            design = replace(design, claim=claim, crew="two")
        if design.claim == "split" and design.crew == "two":
            # They would race in the clean run.
            design = replace(design, crew="one")
        return design

    def to_json(self) -> str:
        """The parts that are not the simplest, and the faults."""
        chosen = {k: v for k, v in asdict(self).items() if k not in PARTS or v != PARTS[k][0]}
        return json.dumps(chosen)

    @staticmethod
    def from_json(text: str) -> "Design":
        chosen = json.loads(text)
        design = Design(**{**chosen, "faults": tuple(chosen.get("faults", Design.faults))})
        for part, choices in PARTS.items():
            if (choice := getattr(design, part)) not in choices:
                raise ValueError(f"{part} is {choice!r}, and must be one of {', '.join(choices)}")
        if not design.faults or not set(design.faults) <= set(FAULTS):
            raise ValueError(f"faults must be some of {', '.join(FAULTS)}")
        return design
