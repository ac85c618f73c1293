"""A lane's process, seen from the front, and the loop that runs inside it.

A lane is a process of its own because it must adopt every orphan and watch every descendant. It
outlives a front that is killed just long enough to clean up.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from crashsweep.model.errors import CrashsweepError, OwnBug, RigFailure

P = ParamSpec("P")
T = TypeVar("T")
CLEAN_UP = 30.0
_BOOT = "import sys; sys.path.append(sys.argv[1]); import crashsweep.sweep.client as r; r.serve()"


class LaneClient:
    def __init__(self, env: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        source = str(Path(__file__).parents[2])
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOT, source, str(theirs.fileno())],
            env=env,
            # The lane sees this pipe close, however the front ends.
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()
        self._pipe = Connection(ours.detach())

    def call(
        self, method: Callable[Concatenate[Any, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        try:
            self._pipe.send((method.__name__, args, kwargs))
            result: T
            error, result = self._pipe.recv()
        except (EOFError, OSError):
            raise RigFailure("a lane's process ended by itself") from None
        if error:
            raise error
        return result

    def interrupt(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def close(self) -> None:
        self.interrupt()
        try:
            self._process.wait(CLEAN_UP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class _Stop(BaseException):
    pass


def serve() -> None:
    from crashsweep.lane.lane import Lane
    from crashsweep.system import processes as system
    from crashsweep.system.workspace import close_all
    from crashsweep.workers.local import signal_each

    pipe = Connection(int(sys.argv[2]))
    os.set_inheritable(pipe.fileno(), False)
    system.adopt_orphans()
    lane: Lane | None = None
    try:
        signal.signal(signal.SIGTERM, _stop)
        threading.Thread(target=_stop_with_the_front, daemon=True).start()
        while True:
            method, args, kwargs = pipe.recv()
            try:
                if method == "__init__":
                    lane = Lane(*args, **kwargs)
                    pipe.send((None, None))
                else:
                    pipe.send((None, getattr(lane, method)(*args, **kwargs)))
            except CrashsweepError as error:
                pipe.send((error, None))
            except Exception:
                failure = OwnBug(f"a bug in crashsweep:\n{traceback.format_exc()}")
                pipe.send((failure, None))
    except (_Stop, EOFError, OSError):
        pass
    finally:
        with suppress(_Stop):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # Whatever was interrupted, no descendant is left, frozen or not.
        while left := [pid for pid in system.family([os.getpid()])[1:] if system.living(pid)]:
            signal_each(left, signal.SIGKILL)
        close_all()
        os._exit(0)


def _stop(_number: int, _frame: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    raise _Stop


def _stop_with_the_front() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
