"""Runs the wait that the argument names, and prints how long the monotonic clock says it took."""

import asyncio
import concurrent.futures
import contextlib
import multiprocessing
import queue
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable

LONG = 1000


def held_lock() -> None:
    lock = threading.Lock()
    lock.acquire()
    assert not lock.acquire(timeout=LONG)


def timer() -> None:
    thread = threading.Timer(LONG, lambda: None)
    thread.start()
    thread.join()


def join() -> None:
    thread = threading.Thread(target=threading.Event().wait, daemon=True)
    thread.start()
    thread.join(LONG)


def socket_timeout() -> None:
    ours, _theirs = socket.socketpair()
    ours.settimeout(LONG)
    ours.recv(1)


def kernel_timeout(option: int) -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    pair[0].setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", LONG, 0))
    return pair


def receive_timeout() -> None:
    ours, _theirs = kernel_timeout(socket.SO_RCVTIMEO)
    ours.recv(1)


def send_timeout() -> None:
    ours, _theirs = kernel_timeout(socket.SO_SNDTIMEO)
    assert 0 < ours.send(bytes(1 << 24)) < 1 << 24


def interrupted(arm: Callable[[], object]) -> None:
    def expire(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, expire)
    arm()
    sys.stdin.read()


def child_timeout() -> None:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        time.sleep(LONG - 1)
        child.wait(1)


def masked_sleep() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(LONG / 2)
    threading.Event().wait(LONG / 2)


def reset_handlers() -> None:
    for number in range(signal.SIGRTMIN, signal.SIGRTMAX):
        signal.signal(number, signal.SIG_DFL)
    time.sleep(LONG)


WAITS: dict[str, Callable[[], object]] = {
    "sleep": lambda: time.sleep(LONG),
    "select": lambda: select.select([sys.stdin], [], [], LONG),
    "poll": lambda: select.poll().poll(LONG * 1000),
    "epoll": lambda: select.epoll().poll(LONG),
    "lock": held_lock,
    "event": lambda: threading.Event().wait(LONG),
    "queue": lambda: queue.SimpleQueue().get(timeout=LONG),
    "future": lambda: concurrent.futures.Future().result(LONG),
    "timer": timer,
    "join": join,
    "process-semaphore": lambda: (
        multiprocessing.get_context("fork").Semaphore(0).acquire(True, LONG)
    ),
    "asyncio-sleep": lambda: asyncio.run(asyncio.sleep(LONG)),
    "asyncio-timeout": lambda: asyncio.run(asyncio.wait_for(asyncio.Event().wait(), LONG)),
    "socket-timeout": socket_timeout,
    "SO_RCVTIMEO": receive_timeout,
    "SO_SNDTIMEO": send_timeout,
    "alarm": lambda: interrupted(lambda: signal.alarm(LONG)),
    "setitimer": lambda: interrupted(lambda: signal.setitimer(signal.ITIMER_REAL, LONG)),
    "sigtimedwait": lambda: signal.sigtimedwait(signal.valid_signals(), LONG),
    "subprocess": child_timeout,
    "every-signal-blocked": masked_sleep,
    "every-handler-reset": reset_handlers,
}

if __name__ == "__main__":
    start = time.monotonic()
    with contextlib.suppress(TimeoutError, BlockingIOError, queue.Empty, subprocess.TimeoutExpired):
        WAITS[sys.argv[1]]()
    print(time.monotonic() - start)
