"""Which files a command and its descendants look at, in any language: seccomp shows each call."""

import ctypes
import errno
import fcntl
import os
import platform
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple


class _Call(NamedTuple):
    numbers: tuple[int | None, int | None]  # on x86-64, and on AArch64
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
# The column in `numbers`, the kernel's name for the machine, and the number of seccomp itself.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_IO_URING_SETUP = 425
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("QIIiIQ6Q")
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


def joined(parts: Sequence[Touched | None]) -> Touched | None:
    """None unless each part is known."""
    whole = Touched()
    for part in reversed(parts):
        if part is None:
            return None
        whole.since = min(whole.since, part.since)
        for name in ("seen", "written", "logs", "read", "listed"):
            getattr(whole, name).update(getattr(part, name))
    return whole if parts else None


class FileTrace:
    """`enter` runs in the new process, between its fork and its exec."""

    def __init__(self) -> None:
        self._touched, self._whole = Touched(), False
        self._ours, self._theirs = socket.socketpair()
        release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
        possible = platform.system() == "Linux" and release >= (5, 8)
        self._machine = _MACHINES.get(platform.machine()) if possible else None
        column = self._machine[0] if self._machine else 0
        self._calls = {n: call for call in _CALLS if (n := call.numbers[column]) is not None}
        self._libc = ctypes.CDLL(None)
        self._thread = threading.Thread(target=self._serve, name="filetrace", daemon=True)
        self._thread.start()

    def enter(self) -> None:
        if not self._machine:
            return
        rules = ctypes.create_string_buffer(code := self._filter(self._machine[1]))
        program = struct.pack("HP", len(code) // 8, ctypes.addressof(rules))
        self._libc.prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
        # SECCOMP_SET_MODE_FILTER, with a listener; if the kernel can, calls that no signal ends.
        for flags in (8 | 32, 8):
            if (listener := self._libc.syscall(self._machine[2], 1, flags, program)) >= 0:
                socket.send_fds(self._theirs, [b"."], [listener])
                os.close(listener)
                return

    def finish(self) -> Touched | None:
        """Once the command has ended. None if something may have been missed."""
        self._theirs.close()
        self._thread.join()
        self._ours.close()
        return self._touched if self._whole else None

    def _filter(self, machine: int) -> bytes:
        load, equals, give, count = 0x20, 0x15, 0x06, len(self._calls)
        steps = [(load, 0, 0, 4), (equals, 0, count + 3, machine), (load, 0, 0, 0)]
        steps += [(equals, count + 1 - at, 0, number) for at, number in enumerate(self._calls)]
        # What goes through io_uring would not be seen. Programs do without where there is none.
        steps += [(equals, 2, 0, _IO_URING_SETUP), (give, 0, 0, _ALLOW), (give, 0, 0, _NOTIFY)]
        steps += [(give, 0, 0, _FAIL | errno.ENOSYS)]
        return b"".join(struct.pack("HBBI", *step) for step in steps)

    def _serve(self) -> None:
        if not (given := socket.recv_fds(self._ours, 1, 1)[1]):
            return
        listener, ready, self._whole = given[0], select.poll(), True
        os.set_inheritable(listener, False)
        for each in (listener, self._ours):
            ready.register(each, select.POLLIN)
        while ready.poll() == [(listener, select.POLLIN)]:
            # Either call fails if the process has been interrupted or killed in the meantime.
            with suppress(OSError):
                notice = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size)))
                name, pid, _, number, machine, _, *arguments = notice
                try:
                    self._whole &= bool(self._machine and machine == self._machine[1])
                    if call := self._calls.get(number):
                        self._note(pid, call, arguments)
                except PermissionError:
                    self._whole = False
                finally:
                    fcntl.ioctl(listener, _SEND, struct.pack("QqiI", name, 0, 0, _CONTINUE))
        os.close(listener)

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
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    try:
        return os.fsdecode(os.pread(memory, 4096, address).partition(b"\0")[0]) if address else ""
    finally:
        os.close(memory)


def _folder(pid: int, descriptor: int) -> str:
    descriptor = ctypes.c_int(descriptor).value
    link = "cwd" if descriptor == _AT_FDCWD else f"fd/{descriptor}"
    return str(Path(f"/proc/{pid}/{link}").readlink())
