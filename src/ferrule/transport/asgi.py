"""A Handler as an ASGI application."""

import signal
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import cached_property, partial
from typing import Any

lazy from starlette import routing

from ferrule import system
from ferrule.calls import shutdown
from ferrule.calls.held import Held
from ferrule.calls.mesh import Mesh
from ferrule.handler import Handler, opened, public_error
from ferrule.limits import Limits
from ferrule.protocol.errors import INVALID_REQUEST, UNAVAILABLE, ProtocolError
from ferrule.rpc.authenticator import Authenticator
from ferrule.rpc.exchange import Exchange, HttpRefusal, Receive, Scope, Send
from ferrule.startup import finish_imports
from ferrule.transport.access import Access, answer_preflight
from ferrule.transport.endpoint import Endpoint

Route = tuple[str, Callable[..., Any], list[str]]
"""A path, a Starlette endpoint, and its HTTP methods."""


class App:
    """It opens its Handler at the lifespan event or, when it is mounted and gets none, at the first request."""

    def __init__(
        self,
        handler: Handler,
        mesh: Mesh,
        limits: Limits,
        *,
        path: str = "/mcp",
        allowed_hosts: Iterable[str] = (),
        allowed_origins: Iterable[str] = (),
        auth: Authenticator | None = None,
        routes: Sequence[Route] = (),
    ) -> None:
        self.path = f"/{path.strip('/')}".rstrip("/")
        self.limits = limits
        self._handler = handler
        self._mesh = mesh
        self._access = Access(allowed_hosts, allowed_origins)
        self._auth = auth
        self._routes = routes
        self._endpoint: Endpoint | None = None
        self._held: Held[Endpoint] | None = None
        finish_imports()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await (self._lifespan(receive, send) if scope["type"] == "lifespan" else self._router(scope, receive, send))
            return
        exchange = Exchange(scope, receive, send)
        mount = scope.get("root_path", "")
        path = scope["path"].removeprefix(mount).rstrip("/")
        try:
            self._access.check(exchange)
            endpoint = self._endpoint or await self._open_when_mounted()
        except HttpRefusal as refusal:
            await exchange.refuse(refusal.status, refusal)
            return
        is_current = path == self.path or (mount and not path)
        if scope["method"] == "OPTIONS":
            await answer_preflight(exchange)
        elif is_current or path == "/sse":
            await endpoint.serve(exchange, old_transport=not is_current)
        elif self._auth is None or not await self._auth.describe(exchange):
            await self._router(scope, receive, exchange.send_with_headers)

    @cached_property
    def _router(self) -> Any:
        routes = [routing.Route(path, endpoint, methods=methods) for path, endpoint, methods in self._routes]
        return routing.Router(routes, default=self._not_found)

    async def _not_found(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        reason = f"Nothing is here. The MCP endpoint is at {scope.get('root_path', '') + self.path or '/'}."
        await Exchange(scope, receive, send).refuse(404, ProtocolError(INVALID_REQUEST, reason))

    async def open(self) -> Endpoint:
        if self._held is None or self._held.task.done():
            self._held = Held(self._serving())
        return await self._held.value()

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[Endpoint]:
        async with aclosing(self._mesh), opened(self._handler):
            endpoint = self._endpoint = Endpoint(self._handler, self._mesh, self.limits, self._auth)
            try:
                yield endpoint
            finally:
                self._endpoint = None
                shutdown.began.set(time.monotonic())
                await endpoint.aclose(self.limits.shutdown_grace)

    async def aclose(self) -> None:
        if self._held is not None:
            await self._held.aclose()

    async def _open_when_mounted(self) -> Endpoint:
        if self._held is not None and self._held.closing.is_set():
            raise HttpRefusal(503, ProtocolError(UNAVAILABLE, "The server is shutting down."))
        try:
            endpoint = await self.open()
        except Exception as error:
            raise HttpRefusal(503, public_error(error, "Starting the server")) from None
        self._close_with_uvicorn()
        return endpoint

    def _close_with_uvicorn(self) -> None:
        """uvicorn waits for open streams before it says that it is stopping, and says nothing to a mounted app."""
        if threading.current_thread() is not threading.main_thread():
            return
        for number in system.STOP_SIGNALS:
            handler = signal.getsignal(number)
            if hasattr(getattr(handler, "__self__", None), "server_state"):
                chained: Any = partial(self._on_stop_signal, handler)
                chained.__self__ = handler.__self__  # type: ignore[union-attr]  # for the next mounted app
                signal.signal(number, chained)

    def _on_stop_signal(self, handler: Any, number: int, frame: object) -> None:
        if (held := self._held) is not None and not held.task.done():
            awaited = handler.__self__.server_state.tasks
            awaited.add(held.task)
            held.task.add_done_callback(awaited.discard)
            held.task.get_loop().call_soon_threadsafe(held.closing.set)
        handler(number, frame)

    async def _lifespan(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            await self.open()
        except Exception as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
            raise
        self._close_with_uvicorn()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.aclose()
        await send({"type": "lifespan.shutdown.complete"})
