"""Reads a target file. Whatever is wrong with it is a `UsageError` that says where and what."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crashsweep.config.definition import definition, query_form
from crashsweep.config.keys import read_keys
from crashsweep.config.options import fault_names
from crashsweep.config.table import TOP_VALUES, Table, show
from crashsweep.config.tomlfile import read_toml
from crashsweep.model.errors import UsageError, nearest
from crashsweep.model.target import DEFAULT_CASE, Accept, Case, Expect, Limits, Service, Target
from crashsweep.stores.registry import spellings

# The keys that `Target` has under another name.
_FIELDS = {
    "sidecar": "sidecars",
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
    services = {store: Service(store) for store in map(spellings().__getitem__, given["services"])}
    for name, service in given.pop("service", {}).items():
        if service.name not in services:
            advice = f'add "{service.name}" to services, or remove this table'
            raise top.table("service").error(name, advice)
        services[service.name] = service
    tables = [(top.table(key), given.get(key, {})) for key in ("state", "invariant")]
    queries = [(table, name, each[name]) for table, each in tables for name in each]
    queries += [(top, "escalated", given["escalated"])] if "escalated" in given else []
    for table, name, query in queries:
        if query.store not in services:
            forms = " or ".join(map(query_form, services))
            hint = f", or write it as {forms}" if isinstance(table.data[name], str) else ""
            raise table.error(name, f"this query needs {query.store}; add it to services{hint}")
    cases = _cases(top, given.pop("case", {}), given.pop("expect", {}), given.get("state", {}))
    given |= {
        # A link to a target file runs in the link's folder.
        "path": top.file.parent.resolve() / top.file.name,
        "services": tuple(services.values()),
        "faults": fault_names(given.get("faults", ())) or None,
        "cases": tuple(cases.values()),
        "accepts": tuple(_accept(table, each, cases) for table, each in given.pop("accept", ())),
        "limits": Limits(**given.pop("limit", {})),
    }
    return Target(**{_FIELDS.get(key, key): value for key, value in given.items()})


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


def _accept(table: Table, given: dict[str, Any], cases: Mapping[str, Case]) -> Accept:
    if (case := given.get("case", DEFAULT_CASE)) not in cases:
        raise table.error("case", f"unknown case {show(case)}; {nearest(case, cases)}")
    return Accept(faults=given.pop("fault"), points=given.pop("point", ("*",)), **given)
