"""Shows some system calls of a command and its descendants to a thread of ours, before they act.

It is a seccomp filter with a listener, so it takes no privilege, and holds for any language.
"""

import ctypes
import errno
import fcntl
import os
import platform
import re
import select
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ClassVar, Protocol

# A call's number on x86-64, and on AArch64.
Numbers = tuple[int | None, int | None]
CONNECT, SENDTO, SENDMSG, SENDMMSG = (42, 203), (44, 206), (46, 211), (307, 269)

# The place in `Numbers`, the kernel's name for the machine, and the number of seccomp itself.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_IO_URING_SETUP = 425
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000 | errno.ENOSYS
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE, _TOKEN = struct.Struct("QIIiIQ6Q"), struct.Struct("I")
# The flags of the message that hands the listener over. MSG_DONTROUTE is among them.
_HANDING_OVER = 0x4 | 0x80 | 0x800


class Watcher(Protocol):
    calls: ClassVar[tuple[Numbers, ...]]

    def see(self, pid: int, call: Numbers, arguments: list[int]) -> int:
        """Zero lets the call go on, and any other number is its error."""


def read(pid: int, address: int, size: int) -> bytes:
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def write(pid: int, address: int, data: bytes) -> None:
    with Path(f"/proc/{pid}/mem").open("r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, address)


class _Probe:
    calls: ClassVar[tuple[Numbers, ...]] = (CONNECT,)

    def see(self, pid: int, call: Numbers, arguments: list[int]) -> int:
        write(pid, arguments[1], read(pid, arguments[1], arguments[2]))
        return errno.EDOM


@cache
def unavailable() -> str | None:
    """Why calls cannot be intercepted here, or None if they can."""
    release = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if platform.system() != "Linux" or platform.machine() not in _MACHINES or release < (5, 8):
        return "that takes Linux 5.8 or later, on x86-64 or AArch64"
    code = "import _socket as s; raise SystemExit(s.socket(s.AF_UNIX).connect_ex(''))"
    interceptor = Interceptor()
    try:
        with suppress(OSError, subprocess.SubprocessError):
            command = [sys.executable, "-I", "-S", "-c", code]
            done = subprocess.run(command, preexec_fn=interceptor.preparation(_Probe()))
            if done.returncode == errno.EDOM:
                return None
    finally:
        interceptor.close()
    return "this machine allows no seccomp listener, or no look into a child's memory"


class Interceptor:
    def __init__(self) -> None:
        self._column, self._machine, self._seccomp = _MACHINES[platform.machine()]
        self._libc = ctypes.CDLL(None)
        self._ours, self._theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # A place in this list is a token, which comes back with a listener.
        self._teams: list[tuple[Watcher, ...]] = []
        self._thread = threading.Thread(target=self._serve, name="intercept", daemon=True)
        self._thread.start()

    def preparation(self, *watchers: Watcher) -> Callable[[], None]:
        """To be run in a new process, between its fork and its exec. It raises if it fails."""
        if watchers not in self._teams:
            self._teams.append(watchers)
        token, code = _TOKEN.pack(self._teams.index(watchers)), self._filter(watchers)
        rules = ctypes.create_string_buffer(code)

        def enter() -> None:
            program = struct.pack("HP", len(code) // 8, ctypes.addressof(rules))
            self._libc.prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
            # SECCOMP_SET_MODE_FILTER, with a listener; if it can be, one that no signal ends.
            listeners = (self._libc.syscall(self._seccomp, 1, f, program) for f in (8 | 32, 8))
            listener = next(each for each in listeners if each >= 0)
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, _TOKEN.pack(listener)
            self._theirs.sendmsg([token], [rights], _HANDING_OVER)
            os.close(listener)

        return enter

    def close(self) -> None:
        self._theirs.close()
        self._thread.join()
        self._ours.close()

    def _by_number(self, watchers: tuple[Watcher, ...]) -> Mapping[int, tuple[Watcher, Numbers]]:
        every = ((each, call) for each in watchers for call in each.calls)
        return {n: (each, call) for each, call in every if (n := call[self._column]) is not None}

    def _filter(self, watchers: tuple[Watcher, ...]) -> bytes:
        load, equals, give = 0x20, 0x15, 0x06
        # What goes through io_uring would not be seen. Programs do without where there is none.
        steps = [(load, 0, 0, 4), (equals, 1, 0, self._machine), (give, 0, 0, _FAIL)]
        steps += [(load, 0, 0, 0), (equals, 0, 1, _IO_URING_SETUP), (give, 0, 0, _FAIL)]
        # Each of these is let through if one of its arguments has that value.
        excused: dict[Numbers, tuple[int, int]] = {SENDTO: (5, 0), SENDMSG: (2, _HANDING_OVER)}
        for number, (_, call) in self._by_number(watchers).items():
            then = [(give, 0, 0, _NOTIFY)]
            if call in excused:
                index, value = excused[call]
                then[:0] = (load, 0, 0, 16 + 8 * index), (equals, 0, 1, value), (give, 0, 0, _ALLOW)
            steps += [(equals, 0, len(then), number), *then]
        return b"".join(struct.pack("HBBI", *step) for step in (*steps, (give, 0, 0, _ALLOW)))

    def _serve(self) -> None:
        listeners: dict[int, Mapping[int, tuple[Watcher, Numbers]]] = {}
        ready = select.poll()
        ready.register(self._ours, select.POLLIN)
        while True:
            for fd, events in ready.poll():
                if fd in listeners and events == select.POLLIN:
                    _answer(fd, listeners[fd])
                elif fd in listeners:
                    ready.unregister(fd)
                    os.close(fd)
                    del listeners[fd]
                elif (given := socket.recv_fds(self._ours, _TOKEN.size, 1))[1]:
                    [token], [listener] = _TOKEN.unpack(given[0]), given[1]
                    os.set_inheritable(listener, False)
                    listeners[listener] = self._by_number(self._teams[token])
                    ready.register(listener, select.POLLIN)
                else:
                    for listener in listeners:
                        os.close(listener)
                    return


def _answer(listener: int, calls: Mapping[int, tuple[Watcher, Numbers]]) -> None:
    # Any of this fails if the process has been interrupted or killed, or has given a bad pointer.
    with suppress(OSError, OverflowError, struct.error):
        notice = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, bytes(_NOTICE.size)))
        name, pid, _, number, _, _, *arguments = notice
        error = errno.EPERM
        try:
            watcher, call = calls[number]
            error = watcher.see(pid, call, arguments)
        finally:
            reply = struct.pack("QqiI", name, 0, -error, 0 if error else _CONTINUE)
            fcntl.ioctl(listener, _SEND, reply)
