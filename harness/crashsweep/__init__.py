"""Inject a fault at every point of a background job, and check that no effect is repeated or lost.

These names are the whole public API, beside the `chaos` and `provider` fixtures. Each is imported
on first use, since pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crashsweep.faults.aiming import disconnect, fault, freeze, kill, sigterm, timeout
    from crashsweep.model.errors import CrashsweepError
    from crashsweep.model.exchange import Call
    from crashsweep.model.history import History, Operation
    from crashsweep.model.historyfile import read_history

__all__ = [
    "Call",
    "CrashsweepError",
    "History",
    "Operation",
    "disconnect",
    "fault",
    "freeze",
    "kill",
    "read_history",
    "sigterm",
    "timeout",
]

_MODULES = {
    "Call": "model.exchange",
    "CrashsweepError": "model.errors",
    "History": "model.history",
    "Operation": "model.history",
    "read_history": "model.historyfile",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'crashsweep' has no attribute {name!r}")
    return getattr(import_module(f"crashsweep.{_MODULES.get(name, 'faults.aiming')}"), name)
