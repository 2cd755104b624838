"""`serve`: run any Handler as this process's server."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

from ferrule.calls.mesh import Mesh
from ferrule.handler import Handler
from ferrule.limits import DEFAULT_LIMITS, Limits
from ferrule.protocol.errors import DefinitionError
from ferrule.store import Store, open_store
from ferrule.transport.running import Stop, run
from ferrule.transport.stdio import claim_stdio, serve_stdio
lazy from ferrule.rpc.authenticator import Authenticator
lazy from ferrule.transport import workers
lazy from ferrule.transport.asgi import App, Route
lazy from ferrule.transport.http_server import serve_http

intercepted: ContextVar[list[tuple[Handler, dict[str, Any]]] | None] = ContextVar("intercepted", default=None)
"""While a program is only being loaded, `serve` adds its Handler and what goes with it to this list, and returns."""

_HTTP_NAMES = ("streamable-http", "http", "sse")


def serve(
    handler: Handler,
    transport: str | None = None,
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    path: str = "/mcp",
    workers: int = 1,
    allowed_hosts: Iterable[str] = (),
    allowed_origins: Iterable[str] = (),
    store: str | Store | Mesh | None = None,
    limits: Limits = DEFAULT_LIMITS,
    auth: Authenticator | None = None,
    routes: Sequence[Route] = (),
) -> None:
    """Serve until the input ends or a signal says to stop: on stdio, or on HTTP if `transport` or `port` says so."""
    if (loading := intercepted.get()) is not None:
        loading.append((handler, {"store": store, "limits": limits, "auth": auth, "routes": routes}))
        return
    if transport == "stdio" or (transport is None and port is None):
        if workers != 1:
            raise DefinitionError("Workers share a port, and stdio has none. Give a port, or leave workers out.")
        claim_stdio()
        # uvloop, with all that it imports, would slow every launch, and one pipe gains little from it.
        run(partial(serve_stdio, handler, limits), limits.shutdown_grace, asyncio.new_event_loop)
        return
    if transport not in (None, *_HTTP_NAMES):
        raise DefinitionError(f'There is no transport {transport!r}. Use "stdio" or "streamable-http".')

    port = 8000 if port is None else port
    if not isinstance(store, Mesh):
        store = Mesh(open_store(store or ("sqlite" if workers > 1 else None), "handler"))
    if workers < 1 or (workers > 1 and not store.store.shared):
        raise DefinitionError("There must be at least one worker, and several can't share a store in memory.")
    hosts = [host, *([allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts)]
    app = App(
        handler,
        store,
        limits,
        path=path,
        allowed_hosts=hosts,
        allowed_origins=allowed_origins,
        auth=auth,
        routes=routes,
    )
    _serve_app(app, host, port, workers)


def _serve_app(app: App, host: str, port: int, count: int) -> None:
    inherited = workers.inherited_listener()
    listener = inherited or workers.listen(host, port)

    async def main(stop: Stop) -> None:
        if inherited is not None:
            workers.stop_with_supervisor(stop)
        else:
            shown = f"[{host.strip('[]')}]" if ":" in host else host
            print(f"Serving MCP at http://{shown}:{listener.getsockname()[1]}{app.path}", file=sys.stderr)
        await (
            workers.supervise(listener, count, stop) if count > 1 and not inherited else serve_http(app, listener, stop)
        )

    with listener:
        run(main, app.limits.shutdown_grace)
