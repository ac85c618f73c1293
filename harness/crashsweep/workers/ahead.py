"""Runs inside the app's Python, from 3.10 on, and is never imported here. See `shim/ahead.c`.

A cold process notes what it imports after its copy was taken, and what each module then holds.
The copy imports a module ahead only if it comes out the same, since a module may take in what the
process has learnt in between. Looking at a value runs none of the app's code.
"""

from __future__ import annotations

import os
import sys
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# How far into a module's values to look. An object counts for more than a list or a dict.
DEPTH, OBJECT = 7, 3
# Values that lead to each other could take for ever. A module with more is left to each start.
MOST_VALUES = 500_000
PRIME = 2**127 - 1

_PLAIN = (str, bytes, int, float, complex)
# These have no fields to look at, and spell themselves in C.
_SPELT = {("datetime", "datetime"), ("datetime", "date"), ("decimal", "Decimal"), ("re", "Pattern")}
_machinery: Any = sys.modules["_frozen_importlib"]
_load = _machinery._load_unlocked
# The ids of what earlier modules hold. A later module shares those objects, and sees them change.
_shared: set[int] = set()
# In the order in which their imports began, so each comes before the modules that it imports.
_noted: dict[str, set[str]] = {}
_waiting: list[str] = []
_before: dict[object, object] = {}


def note(path: str) -> bool:
    def write(line: str) -> None:
        try:
            file = os.open(path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(file, f"{line}\n".encode())
            finally:
                os.close(file)
        except (OSError, UnicodeError):
            pass

    _share(*sys.modules.values())
    _watch(write, lambda name, digest: write(f"{name}\t{digest}"))
    return True


def plan(path: str) -> bool:
    with open(path, encoding="utf-8") as lines:  # noqa: PTH123
        for line in lines:
            name, *digest = line.rstrip("\n").split("\t")
            _noted.setdefault(name, set()).update(digest)
    _waiting.extend(name for name in reversed(_noted) if len(_noted[name]) == 1)
    _before.update(_surroundings())
    _share(*sys.modules.values())
    return True


def choose() -> bool:
    """Leaves the next module to try at the end of the list."""
    while _waiting:
        package = _waiting[-1].rpartition(".")[0]
        if _waiting[-1] not in sys.modules and (not package or package in sys.modules):
            return True
        skip()
    return False


def skip() -> bool:
    _waiting.pop()
    return True


def attempt() -> bool:
    """In a fork that is thrown away unless this returns true."""

    def compare(name: str, digest: str) -> None:
        if _noted.get(name) != {digest}:
            # The importing module could catch an exception.
            os._exit(1)

    _watch(lambda _: None, compare)
    __import__(_waiting[-1])
    _machinery._load_unlocked = _load
    now = _surroundings()
    same = all(now.get(key) == value for key, value in _before.items())
    _before.update(now)
    return same


def _watch(begun: Callable[[str], None], done: Callable[[str, str], None]) -> None:
    def load(spec: Any) -> object:
        begun(spec.name)
        module = _load(spec)
        try:
            text = _contents(module, DEPTH, spec.name) + repr(sorted(os.environ.items()))
            _share(module)
        except Exception:
            text = os.urandom(16).hex()
        done(spec.name, str(int.from_bytes(text.encode(errors="replace"), "big") % PRIME))
        return module

    _machinery._load_unlocked = load


def _surroundings() -> dict[object, object]:
    """What an import must leave alone, or the code that runs before it would see the change."""
    signals: Any = sys.modules["_signal"]
    found: dict[object, object] = {n: signals.getsignal(n) for n in range(1, signals.NSIG)}
    found["."] = os.getcwd()  # noqa: PTH109
    for name, module in list(sys.modules.items()):
        if _is_the_apps(module):
            found[name] = _contents(module, OBJECT, None)
        elif name == "random":
            found[name] = module.getstate()
    return found


def _is_the_apps(module: object) -> bool:
    """As `is_the_apps` in the shim."""
    file = _fields(module).get("__file__")
    installed = ("/lib/python3", "/lib64/python3", "-packages/", "/bin/")
    return isinstance(file, str) and not any(part in file for part in installed)


def _share(*modules: object) -> None:
    for module in modules:
        _shared.update(map(id, _fields(module).values()))


def _fields(value: object) -> dict[str, Any]:
    """Not by `vars`, which would wake a lazy object."""
    fields: dict[str, Any] = {}
    for kind in type(value).__mro__:
        members = vars(kind)
        for name in members if "__slots__" in members else members.keys() & {"__dict__"}:
            if type(members[name]) in (GetSetDescriptorType, MemberDescriptorType):
                try:
                    held = members[name].__get__(value)
                except AttributeError:
                    continue
                fields.update(held if name == "__dict__" else {name: held})
    return fields


def _contents(module: object, depth: int, home: str | None) -> str:
    """The same in any process where it holds the same. Only with a `home`, which is the name of a
    module that has just been made, does it look into objects, and into that module's classes."""
    allowance = iter(range(MOST_VALUES))

    def pairs(held: dict[Any, Any], depth: int) -> str:
        return ";".join(sorted([describe(pair, depth) for pair in list(dict.items(held))]))

    def describe(value: Any, depth: int) -> str:
        next(allowance)
        kind = type(value)
        if value is None or kind is bool or (str(kind.__module__), kind.__name__) in _SPELT:
            return repr(value)
        for plain in _PLAIN:
            if issubclass(kind, plain):
                return hex(value) if kind is int else plain.__repr__(value)
        if kind is FunctionType or issubclass(kind, type):
            name = f"{value.__module__}.{value.__qualname__}"
            if depth <= 0 or not home or value.__module__ != home:
                return name
            if kind is FunctionType:
                return name + describe((value.__defaults__, value.__kwdefaults__), depth)
            return name + pairs(dict(vars(value)), depth - 1)
        if depth <= 0 or (home and id(value) in _shared and kind not in (tuple, frozenset)):
            return kind.__name__
        if issubclass(kind, dict):
            return pairs(value, depth)
        for many in (list, tuple, set, frozenset):
            if issubclass(kind, many):
                items = [describe(item, depth - 1) for item in list(many.__iter__(value))]
                return ",".join(items if many in (list, tuple) else sorted(items))
        # A logger leads to all the others, and a module to all that it holds.
        if not home or kind.__module__ == "logging" or issubclass(kind, ModuleType):
            return kind.__name__
        return kind.__name__ + pairs(_fields(value), depth - OBJECT + 1)

    # A package gains a name for each module in it, whenever that is imported.
    names = {
        name: value
        for name, value in _fields(module).items()
        if name == "__file__" or not (name[:2] == "__" or issubclass(type(value), ModuleType))
    }
    return pairs(names, depth)
