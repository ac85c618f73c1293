"""Target files for the worker in `apps/tiny.py`, and sweeps of them."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

from crashsweep.config.load import load_target
from crashsweep.config.options import Options
from crashsweep.sweep.run import Sweep
from crashsweep.sweep.session import open_session

APPS = Path(__file__).parent / "apps"
TINY = [sys.executable, "-S", str(APPS / "tiny.py")]
SHOP = [sys.executable, str(APPS / "shop.py")]
STATE = '[state]\norder = { redis = "GET order:{job}" }\n'
SAGA = f"""{STATE}
[route."POST /charges"]
undone_by = "POST /refunds"
[case.out-of-stock]
refuse = {{ "POST /shipments" = 422 }}
"""
CHARGE = "provider POST /charges"
# The variables of a worker whose day has few polls.
SELDOM = {"POLL": "60"}


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value)


def with_keys(tables, traits):
    """The provider honours the key of each call that those traits make."""
    keyed = [] if {"put", "no-effect", "no-key"} & {*traits.split()} else ["charges"]
    keyed += ["shipments"] * ("saga" in traits) + ["refunds"] * ("POST /refunds" in tables)
    for header in (f'[route."POST /{path}"]\n' for path in keyed):
        before, _, after = f"{tables}\n".partition(header)
        if "idempotency" not in after.partition("\n[")[0]:
            tables = f'{before}{header}idempotency = "key"\n{after}'
    return tables


def write(folder, traits="", tables="", env=None, *, declared=True, **keys):
    if declared:
        tables = with_keys(tables, traits)
    keys = {
        "worker": TINY,
        "enqueue": [*TINY, "{job}"],
        "services": ["redis"],
        **keys,
    }
    lines = [f"{key} = {toml(value)}" for key, value in keys.items() if value is not None]
    variables = [f"{k} = {json.dumps(v)}" for k, v in {"TRAITS": traits, **(env or {})}.items()]
    path = folder / "crashsweep.toml"
    path.write_text("\n".join([*lines, tables, "[env]", *variables, ""]))
    return path


def write_shop(folder, traits="", tables=""):
    """For the worker in `apps/shop.py`, which keeps its jobs in Postgres."""
    commands = {"worker": SHOP, "enqueue": [*SHOP, "{job}"], "setup": [*SHOP, "setup"]}
    return write(folder, traits, tables, services=["postgres"], **commands)


@contextmanager
def recorded(path, *, early=False, **options):
    options = {"lanes": 1, "backend": "local", **options}
    with open_session(load_target(path), Options(**options), early=early) as session:
        yield session


def sweep(path, *faults, checks=(), **options):
    with recorded(path, early=True, faults=faults, **options) as session:
        swept = Sweep(session, checks)
        swept.run_share()
        return swept.report()


def found(report):
    """Each check that has a finding, with the ids of its trials."""
    checks = {}
    for trial in report.trials:
        assert trial.verdict != "inconclusive", f"{trial.id}: {trial.reason}"
        for finding in trial.findings:
            checks.setdefault(finding.check, []).append(trial.id)
    assert report.trials, report.problems
    return checks


def first(report):
    return next(finding for trial in report.trials for finding in trial.findings)
