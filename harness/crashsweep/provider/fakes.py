"""Users' own fakes: ASGI apps and handler functions, imported afresh for each trial."""

import asyncio
import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import h11

from crashsweep.model.errors import CannotRun
from crashsweep.model.secrets import redact
from crashsweep.model.target import Target
from crashsweep.provider.asgi import AsgiApp
from crashsweep.provider.message import Request, Response, host_name
from crashsweep.provider.replies import error

# Real seconds. Virtual time waits for a fake, so one that hangs would hang the sweep.
PATIENCE = 30
TRACEBACK_LINES = 8

_FRAMING = ("content-length", "transfer-encoding", "connection")


class Handler:
    """A function from a `Request` to `body`, `(status, body)` or `(status, body, headers)`."""

    def __init__(self, function: Callable[[Request], Any]) -> None:
        self._function = function

    async def start(self) -> None: ...

    async def stop(self) -> None: ...

    async def answer(self, request: Request) -> Response:
        if inspect.iscoroutinefunction(self._function):
            result = self._function(request)
        else:
            # In the loop's executor, a handler that hangs would keep the process from exiting.
            called: Future[Any] = Future()
            threading.Thread(target=self._call, args=(request, called), daemon=True).start()
            result = await asyncio.wrap_future(called)
        if inspect.isawaitable(result):
            result = await result
        if not isinstance(result, tuple):
            return Response.of(200, result)
        status, content, *rest = result
        response = Response.of(status, content)
        for name, value in (rest[0] if rest else {}).items():
            response = response.with_header(name, str(value))
        return response

    def _call(self, request: Request, called: Future[Any]) -> None:
        if called.set_running_or_notify_cancel():
            try:
                called.set_result(self._function(request))
            except Exception as problem:
                called.set_exception(problem)


class Fakes:
    """The fakes of one target, by host. Its coroutines must all run on one loop."""

    def __init__(self, target: Target) -> None:
        self.errors: list[str] = []
        self._folder = target.folder.resolve()
        self._providers = {host_name(each.host): each for each in target.providers if each.app}
        self._running: dict[str | None, AsgiApp | Handler] = {}
        self._modules_before: set[str] | None = None

    async def start(self) -> None:
        self.errors = []
        if not self._providers:
            return
        self._modules_before = set(sys.modules)
        sys.path.insert(0, str(self._folder))
        importlib.invalidate_caches()
        for host, provider in self._providers.items():
            try:
                self._running[host] = self._load(provider.app or "")
                await asyncio.wait_for(self._running[host].start(), PATIENCE)
            except (Exception, SystemExit) as problem:
                raise CannotRun(
                    f"provider.{provider.name}: cannot load {provider.app!r} from {self._folder}. "
                    "It must be `module:attribute`, and importable by the Python that runs "
                    f"crashsweep.\n{_last_lines(problem)}"
                ) from None

    async def stop(self) -> None:
        while self._running:
            host, fake = self._running.popitem()
            try:
                await asyncio.wait_for(fake.stop(), PATIENCE)
            except Exception as problem:
                self._note(host, "its shutdown", problem)
        if self._modules_before is None:
            return
        for name in set(sys.modules) - self._modules_before:
            if self._is_the_users(name):
                del sys.modules[name]
        self._modules_before = None
        if str(self._folder) in sys.path:
            sys.path.remove(str(self._folder))

    async def answer(self, host: str | None, request: Request) -> Response:
        try:
            async with asyncio.timeout(PATIENCE):
                response = await self._running[host].answer(request)
            headers = tuple(pair for pair in response.headers if pair[0].lower() not in _FRAMING)
            # Checked here, a status or header that cannot be sent is reported as the fake's error.
            h11.Response(status_code=response.status, headers=response.raw_headers)
        except (Exception, SystemExit) as problem:
            self._note(host, f"{request.method} {request.path}", problem)
            return error(500, "fake_failed", f"The fake raised {type(problem).__name__}.")
        return replace(response, headers=headers)

    def _load(self, reference: str) -> AsgiApp | Handler:
        name, _, attribute = reference.partition(":")
        if self._modules_before and name in self._modules_before:
            # Whoever imported it earlier keeps their copy, and its state.
            self._modules_before.remove(name)
            del sys.modules[name]
        app: Any = reduce(getattr, attribute.split("."), importlib.import_module(name))
        try:
            inspect.signature(app).bind("request")
        except TypeError:
            inspect.signature(app).bind("scope", "receive", "send")
            return AsgiApp(app)
        return Handler(app)

    def _is_the_users(self, name: str) -> bool:
        """Libraries stay imported: they are slow to load, and some cannot be loaded twice."""
        if any((each.app or "").startswith(f"{name}:") for each in self._providers.values()):
            return True
        spec = getattr(sys.modules[name], "__spec__", None)
        if spec is None or name.partition(".")[0] == "crashsweep":
            return False
        places = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
        return any(
            place.is_relative_to(self._folder)
            and "site-packages" not in place.relative_to(self._folder).parts
            for place in map(Path, places)
        )

    def _note(self, host: str | None, during: str, problem: BaseException) -> None:
        name = self._providers[host].name
        self.errors.append(redact(f"provider.{name} failed on {during}:\n{_last_lines(problem)}"))


def _last_lines(problem: BaseException) -> str:
    if isinstance(problem, TimeoutError) and not problem.args:
        return f"It gave no answer within {PATIENCE} s."
    lines = "".join(traceback.format_exception(problem)).splitlines()
    return "\n".join(lines[-TRACEBACK_LINES:])
