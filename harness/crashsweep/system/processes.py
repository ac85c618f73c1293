"""The seam for what only Linux has. Elsewhere `pgrep` stands in, and orphans can be missed."""

import ctypes
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

LINUX = sys.platform == "linux"
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent dies, so that none escapes."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def acknowledge_now(sock: socket.socket) -> None:
    """A delayed ACK stalls a client on a kernel timer, which looks like sleep to the clock."""
    if sys.platform == "linux":
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def children(pid: int) -> list[int]:
    if not LINUX:
        return _pgrep("-P", pid)
    found: list[int] = []
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                found += map(int, (task / "children").read_bytes().split())
    return found


def unadopted(leader: int) -> list[int]:
    """Where no orphan can be adopted, its process group is all that still ties it to a tree."""
    return [] if LINUX else _pgrep("-g", leader)


def _pgrep(flag: str, pid: int) -> list[int]:
    listed = subprocess.run(["pgrep", flag, str(pid)], capture_output=True, check=False)
    return [int(word) for word in listed.stdout.split()]


def family(pids: list[int]) -> list[int]:
    """Those processes and all their descendants."""
    found = list(dict.fromkeys(pids))
    for pid in found:
        found += [child for child in children(pid) if child not in found]
    return found


def variable(pid: int, name: str) -> str | None:
    """An environment variable of another process, unless it has overwritten them."""
    with suppress(OSError):
        for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
            if entry.startswith(f"{name}=".encode()):
                return os.fsdecode(entry.partition(b"=")[2])
    return None


def every_process() -> list[int]:
    return [int(path.name) for path in Path("/proc").glob("[0-9]*")]


def living(pid: int) -> bool:
    """Not gone, and not a zombie."""
    try:
        if not LINUX:
            os.kill(pid, 0)
            return True
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    except OSError:
        return False


def born(pid: int) -> int | None:
    """When a process started, in ticks since boot."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()[19])
    return None


def peers(pids: list[int]) -> set[tuple[str, int]]:
    """The addresses that those processes have TCP connections to, other than their own ports."""
    sockets = set()
    for pid in pids:
        with suppress(OSError):
            for fd in Path(f"/proc/{pid}/fd").iterdir():
                with suppress(OSError):
                    sockets.add(str(fd.readlink()))
    ours = []
    for table, kind in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with suppress(OSError):
            rows = map(str.split, Path(f"/proc/net/{table}").read_text().splitlines()[1:])
            ours += [(kind, row[1], row[2]) for row in rows if f"socket:[{row[9]}]" in sockets]
    local = {int(here.partition(":")[2], 16) for _, here, _ in ours}
    listening = {here for _, here, there in ours if there.endswith(":0000")}
    listened = {here.partition(":")[2] for here in listening}
    found = set()
    for kind, here, there in ours:
        address, _, port = there.partition(":")
        if int(port, 16) not in {0, *local} and here.partition(":")[2] not in listened:
            words = [bytes.fromhex(address[i : i + 8])[::-1] for i in range(0, len(address), 8)]
            host = socket.inet_ntop(kind, b"".join(words)).removeprefix("::ffff:")
            found.add((host, int(port, 16)))
    return found
