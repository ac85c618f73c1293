"""Which files a command and its descendants look at, in any language: seccomp shows each call."""

import ctypes
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from crashsweep.system import intercept


class _Call(NamedTuple):
    numbers: intercept.Numbers
    # Which arguments are paths. With `at`, the argument before each is its folder.
    paths: tuple[int, ...]
    at: bool = False
    does: Literal["look", "open", "write", "list"] = "look"


_CALLS = (
    *(_Call((number, None), (0,)) for number in (4, 6, 21, 89)),  # stat, lstat, access, readlink
    _Call((59, 221), (0,)),  # execve
    # newfstatat, readlinkat, faccessat, faccessat2, statx, execveat
    *(
        _Call(numbers, (1,), True)
        for numbers in [(262, 79), (267, 78), (269, 48), (439, 439), (332, 291), (322, 281)]
    ),
    _Call((437, 437), (1,), True),  # openat2
    _Call((2, None), (0,), does="open"),
    _Call((257, 56), (1,), True, "open"),
    *(_Call((number, None), (0,), does="write") for number in (83, 84, 85, 87)),  # mkdir to unlink
    *(_Call((number, None), (0, 1), does="write") for number in (82, 86, 88)),  # rename and links
    *(_Call(numbers, (1,), True, "write") for numbers in [(258, 34), (263, 35)]),
    *(_Call(numbers, (1, 3), True, "write") for numbers in [(264, 38), (316, 276), (265, 37)]),
    _Call((266, 36), (2,), True, "write"),  # symlinkat
    _Call((217, 61), (), does="list"),  # getdents64
)
_BY_NUMBERS = {call.numbers: call for call in _CALLS}
_AT_FDCWD = -100


@dataclass
class Touched:
    """Absolute paths. One that was looked for and not found is there too."""

    since: float = field(default_factory=time.time)
    seen: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    # Opened to append, as a log is; and opened to read.
    logs: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    # The names in each folder that was listed.
    listed: dict[str, list[str]] = field(default_factory=dict)


class FileTrace:
    """Watches calls for an `Interceptor`."""

    calls: ClassVar[tuple[intercept.Numbers, ...]] = tuple(_BY_NUMBERS)

    def __init__(self) -> None:
        self._touched, self._whole = Touched(), True

    def see(self, pid: int, call: intercept.Numbers, arguments: list[int]) -> int:
        with suppress(OSError):
            try:
                self._note(pid, _BY_NUMBERS[call], arguments)
            except PermissionError:
                self._whole = False
        return 0

    def finish(self) -> Touched | None:
        """Once the command has ended. None if something may have been missed."""
        return self._touched if self._whole and self._touched.seen else None

    def _note(self, pid: int, call: _Call, arguments: list[int]) -> None:
        touched = self._touched
        if call.does == "list":
            folder = _folder(pid, arguments[0])
            if folder not in touched.listed:
                touched.listed[folder] = sorted(each.name for each in Path(folder).iterdir())
        for index in call.paths:
            if not (path := _text(pid, arguments[index])):
                continue
            if path[0] != "/":
                path = f"{_folder(pid, arguments[index - 1] if call.at else _AT_FDCWD)}/{path}"
            path = re.sub(r"/(\.?/)+", "/", path)
            touched.seen.add(path)
            flags = arguments[index + 1] if call.does == "open" else 0
            if call.does == "write" or flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
                touched.written.add(path)
            if call.does == "open" and not flags & os.O_WRONLY:
                touched.read.add(path)
            elif flags & os.O_APPEND:
                touched.logs.add(path)


def _text(pid: int, address: int) -> str:
    return os.fsdecode(intercept.read(pid, address, 4096).partition(b"\0")[0]) if address else ""


def _folder(pid: int, descriptor: int) -> str:
    descriptor = ctypes.c_int(descriptor).value
    link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
    return str(Path(f"/proc/{pid}/{link}").readlink())
