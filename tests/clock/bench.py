"""Prints what the clock costs: `python -m tests.clock.bench`. Needs Postgres, Redis and Node."""

import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from crashsweep.hosting.choose import open_backend
from crashsweep.model.target import Service
from crashsweep.stores.registry import server_on
from tests.clock.lab import Lab

DAY = 86_400


def seconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def measure(lab: Lab) -> None:
    def step(length: float) -> None:
        lab.page.advance(length)
        if lab.page.wake("server"):
            lab.settle()
        lab.page.wake("worker")
        lab.settle()

    def day() -> None:
        start = lab.page.now()
        while (quiet := lab.page.now() - start) < DAY:
            step(max(1.001, quiet * 0.05))

    lab.settle()
    for label, action, times in (
        ("proof that everything sleeps", lab.settle, 1000),
        ("step that wakes Redis and both workers", lambda: step(1.001), 1000),
        ("day, in steps of 5% of the time so far", day, 5),
    ):
        median = statistics.median(seconds(action) for _ in range(times))
        print(f"{median * 1000:8.2f} ms  {label}")


def main() -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        lab = Lab(folder)
        stack.callback(lab.close)
        backend = open_backend("local", folder, virtual=lab.page.env("server"))
        stack.callback(backend.close)
        for service in (Service("postgres"), Service("redis")):
            server = server_on(backend, service)
            stack.callback(server.stop)
            with lab.page.flowing():
                server.start()
        lab.python("import time\nwhile True: time.sleep(1)")
        lab.start("node", "-e", "setInterval(() => {}, 1000)")
        measure(lab)


if __name__ == "__main__":
    main()
