"""The one event loop of a lane. It runs only while the clock is waiting."""

import selectors
from collections.abc import Callable

READ, WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE


class Loop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._handlers: dict[int, Callable[[int], None]] = {}

    def fileno(self) -> int:
        """Readable whenever `run` has something to do."""
        return self._selector.fileno()

    def watch(self, fd: int, events: int, handler: Callable[[int], None]) -> None:
        if not events:
            self.forget(fd)
            return
        change = self._selector.modify if fd in self._handlers else self._selector.register
        change(fd, events, handler)
        self._handlers[fd] = handler

    def forget(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._selector.unregister(fd)

    def run(self, timeout: float = 0) -> bool:
        """Handle what is ready, waiting that long for it. False if nothing was."""
        ready = self._selector.select(timeout)
        for key, events in ready:
            # An earlier handler may have closed this descriptor, and another have reused it.
            if self._handlers.get(key.fd) == key.data:
                key.data(events)
        return bool(ready)
