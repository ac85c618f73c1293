"""Reads a target file. Whatever is wrong with it is a `UsageError` that says where and what."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

from crashsweep.config.routes import read_numbers_by_route, read_providers, read_routes
from crashsweep.config.table import MOVE_UP, TOP_VALUES, Table, nearest, show
from crashsweep.config.tomlfile import read_toml
from crashsweep.model import names
from crashsweep.model.errors import UsageError
from crashsweep.model.target import (
    DEFAULT_CASE,
    Accept,
    Case,
    Expect,
    Limits,
    Query,
    Service,
    Store,
    Target,
)

TOP_KEYS = (
    *TOP_VALUES,
    *("env", "sidecar", "service", "state", "invariant", "expect"),
    *("route", "provider", "case", "fault", "accept", "limit"),
)
SERVICE_KEYS = ("version", "image", "settings")
EXPECT_KEYS = ("effects", "state")
CASE_KEYS = ("refuse", "enqueue", "env", "expect")
FAULT_KEYS = ("duration",)
ACCEPT_KEYS = ("check", "fault", "point", "reason", "when", "case")
LIMIT_KEYS = ("polls", "attempts", "computing")
QUERY_KEYS = ("postgres", "redis")

MAX_WORKERS = 64
MAX_JOBS = 10_000

_STORES: dict[str, Store] = {
    "postgres": "postgres",
    "postgresql": "postgres",
    "pg": "postgres",
    "redis": "redis",
    "valkey": "redis",
}
_REQUIRED = {
    "worker": 'give the command that runs one worker, such as worker = "python worker.py"',
    "enqueue": 'give the command that adds one job, such as enqueue = "python enqueue.py {job}"',
    "services": 'name the stores that the worker uses, such as services = ["postgres", "redis"]',
}


def load_target(path: Path) -> Target:
    try:
        return _target(Table(path, read_toml(path)))
    except RecursionError:
        raise UsageError(f"{path}: a value is nested too deeply") from None


def _target(top: Table) -> Target:
    top.only(TOP_KEYS)
    for key, advice in _REQUIRED.items():
        if key not in top and (holder := next(_holders(top, key), None)):
            raise holder.misplaced(key)
        top.require(key, advice)
    services = _services(top)
    stores = {service.name for service in services}
    state = _queries(top.table("state"), stores)
    cases = _cases(top, state)
    return Target(
        # A link to a target file runs in the link's folder.
        path=top.file.parent.resolve() / top.file.name,
        worker=top.command("worker"),
        enqueue=top.command("enqueue"),
        services=services,
        setup=top.command("setup") if "setup" in top else None,
        workers=top.integer("workers", 1, MAX_WORKERS) if "workers" in top else Target.workers,
        jobs=top.integer("jobs", 1, MAX_JOBS) if "jobs" in top else Target.jobs,
        grace=top.duration("grace", zero=False) if "grace" in top else Target.grace,
        horizon=top.duration("horizon", zero=False) if "horizon" in top else None,
        escalated=_query(top, "escalated", stores) if "escalated" in top else None,
        faults=_faults(top) if "faults" in top else None,
        env=_env(top.table("env")),
        sidecars=_sidecars(top.table("sidecar")),
        state=state,
        invariants=_queries(top.table("invariant"), stores),
        routes=read_routes(top.table("route")),
        providers=read_providers(top.table("provider")),
        cases=cases,
        durations=_durations(top.table("fault")),
        accepts=tuple(_accept(entry, cases) for entry in _accept_entries(top)),
        direct=_ports(top, "direct"),
        limits=_limits(top.table("limit").only(LIMIT_KEYS)),
    )


def _limits(keys: Table) -> Limits:
    return Limits(
        keys.integer("polls", 0, 10**9) if "polls" in keys else Limits.polls,
        keys.integer("attempts", 2, 10**6) if "attempts" in keys else None,
        keys.duration("computing", zero=False) if "computing" in keys else Limits.computing,
    )


def _ports(top: Table, key: str) -> tuple[int, ...]:
    ports = top.data.get(key, [])
    if not isinstance(ports, list) or not all(type(p) is int and 0 < p < 65536 for p in ports):
        raise top.wrong(key, "a list of port numbers, such as [8125]")
    return tuple(ports)


def _holders(table: Table, key: str) -> Iterator[Table]:
    """The tables, at any depth, that have this key."""
    if key in table:
        yield table
    for name, value in table.data.items():
        if isinstance(value, dict):
            yield from _holders(table.table(name), key)


def _user_names(table: Table) -> Iterator[str]:
    """The keys of a table whose names are free, which would swallow a misplaced key in silence."""
    for key, value in table.data.items():
        # A query or a sidecar may well be called `jobs`.
        own = key in ("jobs", "workers") and isinstance(value, str | list | dict)
        if key in TOP_VALUES and not own:
            raise table.misplaced(key)
        if not key.strip():
            raise table.error(key, "the name is empty")
        yield key


def _services(top: Table) -> tuple[Service, ...]:
    stores = [_STORES[top.choose("services", w, _STORES, "service")] for w in top.texts("services")]
    services = {store: Service(store) for store in stores}
    table = top.table("service")
    configured = set()
    for name, keys in table.tables():
        store = _STORES[table.choose(name, name, _STORES, "service")]
        if store not in services:
            raise table.error(name, f'add "{store}" to services, or remove this table')
        if store in configured:
            raise table.error(name, f"{store} is configured twice; keep one of the tables")
        configured.add(store)
        keys.only(SERVICE_KEYS)
        if isinstance(keys.data.get("version"), bool):
            raise keys.wrong("version", 'a version, such as "16"')
        services[store] = Service(
            store,
            version=keys.scalar("version").strip() or None if "version" in keys else None,
            image=keys.optional_text("image"),
            settings=dict(_settings(keys.table("settings"), store)),
        )
    return tuple(services.values())


def _settings(table: Table, store: Store) -> Iterator[tuple[str, str]]:
    on, off = ("on", "off") if store == "postgres" else ("yes", "no")
    for key in _user_names(table):
        value = table.data[key]
        if isinstance(value, dict):
            # TOML reads `auto_explain.log_analyze` as a table.
            yield from ((f"{key}.{k}", v) for k, v in _settings(table.table(key), store))
        elif isinstance(value, bool):
            yield key, on if value else off
        else:
            yield key, table.scalar(key)


def _faults(top: Table) -> tuple[str, ...]:
    faults: list[str] = []
    for word in top.texts("faults"):
        name = top.choose("faults", word, (*names.FAULTS, "all"), "fault")
        faults += names.EVERY_FAULT if name == "all" else (name,)
    return tuple(dict.fromkeys(faults))


def _env(table: Table) -> dict[str, str]:
    for key in table:
        if "=" in key or "\0" in key:
            raise table.error(key, "this cannot be the name of an environment variable")
    return {key: table.scalar(key) for key in _user_names(table)}


def _sidecars(table: Table) -> dict[str, tuple[str, ...]]:
    for key in table:
        if key.strip().lower() in ("worker", "enqueue"):
            raise table.error(
                key,
                f"a sidecar cannot be named {key!r}, since reports call another process so; "
                f"rename it or, if it is the top-level key, {MOVE_UP}",
            )
    return {key: table.command(key) for key in _user_names(table)}


def _queries(table: Table, stores: set[Store]) -> dict[str, Query]:
    return {key: _query(table, key, stores) for key in _user_names(table)}


def _query(table: Table, key: str, stores: set[Store]) -> Query:
    value = table.data[key]
    if isinstance(value, str):
        query = Query("postgres", table.text(key))
    elif isinstance(value, dict) and len(value) == 1:
        inner = table.table(key)
        (name,) = inner
        query = Query(_STORES[inner.choose(name, name, _STORES, "service")], inner.text(name))
    else:
        raise table.wrong(key, 'SQL, { postgres = "SQL" } or { redis = "COMMAND" }')
    if query.store not in stores:
        hint = ', or write a Redis command as { redis = "..." }' if isinstance(value, str) else ""
        raise table.error(key, f"this query needs {query.store}; add it to services{hint}")
    if query.store == "redis":
        table.words(key, query.text)
    return query


def _cases(top: Table, state: dict[str, Query]) -> tuple[Case, ...]:
    cases = {DEFAULT_CASE: Case(expect=_expect(top.table("expect"), state))}
    for name, keys in top.table("case").tables():
        keys.only(CASE_KEYS)
        case = Case(
            name,
            refuse=read_numbers_by_route(keys.table("refuse"), 400, 599),
            enqueue=keys.command("enqueue") if "enqueue" in keys else None,
            env=_env(keys.table("env")),
            expect=_expect(keys.table("expect"), state),
        )
        if name == DEFAULT_CASE and "expect" in top:
            if "expect" in keys:
                raise keys.error("expect", "[expect] is already the default case's; keep one")
            case = replace(case, expect=cases[name].expect)
        cases[name] = case
    return tuple(cases.values())


def _expect(table: Table, state: dict[str, Query]) -> Expect:
    expected = table.only(EXPECT_KEYS).table("state")
    for name, rows in expected.data.items():
        if name not in state:
            if name in TOP_VALUES:
                raise expected.misplaced(name)
            raise expected.error(name, f"[state] has no query of this name; {nearest(name, state)}")
        if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
            raise expected.wrong(name, 'a list of rows, such as [["paid", 100]]')
    return Expect(
        effects=read_numbers_by_route(table.table("effects"), 0, 10**6),
        state={name: expected.plain(name) for name in expected},
    )


def _durations(table: Table) -> dict[str, float]:
    durations = {}
    for word, keys in table.tables():
        name = table.choose(word, word, names.FAULTS, "fault")
        if name not in names.DURATIONS:
            raise table.error(word, f"has no duration; these have: {', '.join(names.DURATIONS)}")
        if name in durations:
            raise table.error(word, f"{name} is configured twice; keep one of the tables")
        if "duration" in keys.only(FAULT_KEYS):
            durations[name] = keys.duration("duration", forever=True)
    return durations


def _accept_entries(top: Table) -> Iterator[Table]:
    value = top.data.get("accept", [])
    if isinstance(value, dict):
        yield top.table("accept")
    elif isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        for number, entry in enumerate(value, 1):
            yield Table(top.file, entry, f"accept[{number}]")
    else:
        raise top.wrong("accept", "[[accept]] tables")


def _accept(keys: Table, cases: tuple[Case, ...]) -> Accept:
    keys.only(ACCEPT_KEYS)
    keys.require("check", f"name the check that fails: {', '.join(names.CHECKS)}")
    keys.require("fault", "name the faults, since accepting a crash must not also accept a deploy")
    keys.require("reason", "say why this failure is acceptable")
    case = keys.optional_text("case")
    known = [each.name for each in cases]
    if case is not None and case not in known:
        raise keys.error("case", f"unknown case {show(case)}; {nearest(case, known)}")
    whens: tuple[Literal["before", "after"], ...] = ("before", "after")
    return Accept(
        check=keys.choice("check", names.CHECKS, "check"),
        faults=tuple(keys.choose("fault", w, names.FAULTS, "fault") for w in keys.texts("fault")),
        points=tuple(keys.texts("point")) if "point" in keys else ("*",),
        reason=keys.text("reason"),
        when=keys.choice("when", whens) if "when" in keys else None,
        case=case,
    )
