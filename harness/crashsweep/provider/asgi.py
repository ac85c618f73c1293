"""Just enough of an ASGI server to run a user's fake: its lifespan, and whole requests."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from crashsweep.provider.message import Request, Response

Event = dict[str, Any]

_VERSION = {"version": "3.0", "spec_version": "2.3"}


class AsgiApp:
    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app
        self._state: dict[str, Any] = {}
        self._to_app: asyncio.Queue[Event] = asyncio.Queue()
        self._from_app: asyncio.Queue[Event] = asyncio.Queue()
        self._lifespan: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._lifespan = asyncio.create_task(self._live())
        await self._announce("startup")

    async def stop(self) -> None:
        if self._lifespan and not self._lifespan.done():
            try:
                await self._announce("shutdown")
            finally:
                self._lifespan.cancel()

    async def answer(self, request: Request) -> Response:
        unread = [{"type": "http.request", "body": request.body, "more_body": False}]
        sent: list[Event] = []
        finished = asyncio.Event()

        async def receive() -> Event:
            if unread:
                return unread.pop()
            await finished.wait()
            return {"type": "http.disconnect"}

        async def send(event: Event) -> None:
            sent.append(event)
            if event["type"] == "http.response.body" and not event.get("more_body"):
                finished.set()

        await self._app(self._scope(request), receive, send)
        if not sent:
            raise RuntimeError("the app returned without a response")
        start, *chunks = sent
        headers = start.get("headers", ())
        return Response(
            start["status"],
            b"".join(chunk.get("body", b"") for chunk in chunks),
            tuple((name.decode("latin-1"), value.decode("latin-1")) for name, value in headers),
        )

    def _scope(self, request: Request) -> Event:
        headers = request.headers.items()
        return {
            "type": "http",
            "asgi": _VERSION,
            "http_version": "1.1",
            "method": request.method,
            "scheme": "https" if request.host else "http",
            "path": unquote(request.path),
            "raw_path": request.path.encode(),
            "root_path": "",
            "query_string": request.query.encode(),
            "headers": [(name.encode(), value.encode("latin-1")) for name, value in headers],
            "client": ("127.0.0.1", 0),
            "server": (request.host, 443) if request.host else ("127.0.0.1", 80),
            "state": dict(self._state),
        }

    async def _live(self) -> None:
        scope = {"type": "lifespan", "asgi": _VERSION, "state": self._state}
        try:
            await self._app(scope, self._to_app.get, self._from_app.put)
        except Exception:
            # In ASGI, raising is how an app says that it has no lifespan.
            pass
        finally:
            self._from_app.put_nowait({"type": "ended"})

    async def _announce(self, stage: str) -> None:
        self._to_app.put_nowait({"type": f"lifespan.{stage}"})
        event = await self._from_app.get()
        if event["type"].endswith(".failed"):
            raise RuntimeError(f"{stage} failed: {event.get('message', '')}")
