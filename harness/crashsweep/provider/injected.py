"""Copied to `sitecustomize.py` on a worker's PYTHONPATH. It runs in the worker's own Python.

stripe-python passes its own CA bundle with each request, and no variable overrides that. This
points `stripe.ca_bundle_path` at the run's CA when the SDK is imported.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

HERE = Path(__file__).parent


class TrustOnImport:
    def __init__(self) -> None:
        self._asking_the_others = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "stripe" or self._asking_the_others:
            return None
        self._asking_the_others = True
        try:
            spec = find_spec(name)
        finally:
            self._asking_the_others = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_trust(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    vars(module)["ca_bundle_path"] = str(HERE.parent / "ca.pem")

            vars(spec.loader)["exec_module"] = execute_and_trust
        return spec


def run_the_shadowed_sitecustomize() -> None:
    places = [Path(entry) for entry in sys.path]
    later = sys.path[places.index(HERE) + 1 :]
    spec = PathFinder.find_spec(__name__, [entry for entry in later if Path(entry) != HERE])
    if spec and spec.loader:
        sys.modules[__name__] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, TrustOnImport())
    run_the_shadowed_sitecustomize()
