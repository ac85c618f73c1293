"""Reads a target file. Whatever is wrong with it is a `UsageError` that says where and what."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from crashsweep.config.definition import definition, query_form
from crashsweep.config.keys import read_keys
from crashsweep.config.options import fault_names
from crashsweep.config.table import TOP_VALUES, Table, show
from crashsweep.config.tomlfile import read_toml
from crashsweep.model.errors import UsageError, nearest
from crashsweep.model.plan import ENQUEUE, WEB, WORKER
from crashsweep.model.target import (
    BY_COMMAND,
    DEFAULT_CASE,
    Accept,
    Case,
    Expect,
    Limits,
    Target,
    WebRequest,
)
from crashsweep.stores.registry import STORES, service_of

# The keys that `Target` has under another name.
_FIELDS = {
    "invariant": "invariants",
    "route": "routes",
    "provider": "providers",
    "fault": "durations",
}


def load_target(path: Path) -> Target:
    try:
        top = Table(path, read_toml(path))
        return _target(top, read_keys(top, definition()))
    except RecursionError:
        raise UsageError(f"{path}: a value is nested too deeply") from None


def _target(top: Table, given: dict[str, Any]) -> Target:
    """Each value is sound by itself. What is left is whether they fit together."""
    services = {service.name: service for service in map(service_of, given["services"])}
    for name, service in given.pop("service", {}).items():
        if service.name not in services:
            advice = f'add "{service.name}" to services, or remove this table'
            raise top.table("service").error(name, advice)
        services[service.name] = replace(service, flavour=services[service.name].flavour)
    tables = [(top.table(key), given.get(key, {})) for key in ("state", "invariant")]
    queries = [(table, each, name) for table, each in tables for name in each]
    queries += [(top, given, "escalated")] if "escalated" in given else []
    sql = [store for store in STORES.values() if store.language == "SQL" and store.name in services]
    for table, each, name in queries:
        if sql and isinstance(table.data[name], str):
            each[name] = sql[0].parse_query(each[name].text)
        if (query := each[name]).store not in (*services, BY_COMMAND):
            forms = " or ".join(map(query_form, services))
            hint = f", or write it as {forms}" if isinstance(table.data[name], str) else ""
            raise table.error(name, f"this query needs {query.store}; add it to services{hint}")
    for route in given.get("route", ()):
        if route.store and route.store not in services:
            raise top.error("route", f"{route.name} needs {route.store}; add it to services")
    cases = _cases(top, given.pop("case", {}), given.pop("expect", {}), given.get("state", {}))
    sidecars = given.pop("sidecar", {})
    processes = {WORKER: given.get("worker", ((), None)), **sidecars}
    _check_web(top, given, cases)
    roles = [*processes, ENQUEUE, *([WEB] if "web" in given else [])]
    accepts = [_accept(table, each, cases, roles) for table, each in given.pop("accept", ())]
    given |= {
        "worker": processes[WORKER][0],
        "sidecars": {name: command for name, (command, _) in sidecars.items()},
        "schedules": {name: schedule for name, (_, schedule) in processes.items() if schedule},
        "webhooks": tuple(given.pop("webhook", {}).values()),
        # A link to a target file runs in the link's folder.
        "path": top.file.parent.resolve() / top.file.name,
        "services": tuple(services.values()),
        "faults": fault_names(given.get("faults", ())) or None,
        "cases": tuple(cases.values()),
        "accepts": tuple(accepts),
        "limits": Limits(**given.pop("limit", {})),
    }
    return Target(**{_FIELDS.get(key, key): value for key, value in given.items()})


def _check_web(top: Table, given: Mapping[str, Any], cases: Mapping[str, Case]) -> None:
    if "web" in given:
        return
    enqueues = [given["enqueue"], *(case.enqueue for case in cases.values())]
    if given.get("webhook") or any(isinstance(each, WebRequest) for each in enqueues):
        for table in (top.table(key) for key, value in top.data.items() if isinstance(value, dict)):
            if WEB in table:
                raise table.misplaced(WEB)
        example = 'web = "gunicorn shop.wsgi --bind 127.0.0.1:{web_port}"'
        raise top.error("web", f"missing; requests and webhooks need a server, such as {example}")


def _cases(
    top: Table, given: Mapping[str, Any], usual: Mapping[str, Any], state: Mapping[str, object]
) -> dict[str, Case]:
    def expect(table: Table, values: Mapping[str, Any]) -> Expect:
        for name in [name for name in values.get("state", ()) if name not in state]:
            if name in TOP_VALUES:
                raise table.table("expect").table("state").misplaced(name)
            why = f"[state] has no query of this name; {nearest(name, state)}"
            raise table.table("expect").table("state").error(name, why)
        return Expect(**values)

    cases = {DEFAULT_CASE: Case(expect=expect(top, usual))}
    for name, values in given.items():
        table, inherits = top.table("case").table(name), name == DEFAULT_CASE and "expect" in top
        if inherits and "expect" in values:
            raise table.error("expect", "[expect] is already the default case's; keep one")
        own = cases[name].expect if inherits else expect(table, values.get("expect", {}))
        cases[name] = Case(name, **values | {"expect": own})
    return cases


def _accept(
    table: Table, given: dict[str, Any], cases: Collection[str], roles: Collection[str]
) -> Accept:
    if (case := given.get("case", DEFAULT_CASE)) not in cases:
        raise table.error("case", f"unknown case {show(case)}; {nearest(case, cases)}")
    if (role := given.get("process", WORKER)) not in roles:
        raise table.error("process", f"unknown process {show(role)}; {nearest(role, roles)}")
    if variant := given.get("variant"):
        given["variant"] = variant.replace("-", " ")
    given["start"], given["end"] = given.pop("from", None), given.pop("to", None)
    given["about"] = (*given.pop("route", ()), *given.pop("place", ()))
    return Accept(faults=given.pop("fault"), points=given.pop("point", ("*",)), **given)
