"""The protocol's methods over a server's functions: the innermost Handler of a `Server`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ferrule.calls.subscriptions import wanted_texts
from ferrule.handler import Handler, Request, Result, require_tasks, unknown_method
from ferrule.protocol import names
from ferrule.protocol.errors import INVALID_PARAMS, ProtocolError
from ferrule.protocol.jsonrpc import Json
from ferrule.server.catalog import Catalog, cache_hints
from ferrule.server.changes import Listener
from ferrule.server.resources import Resources
from ferrule.server.runtime import Runtime
from ferrule.server.tools import Tool
lazy from ferrule.server.prompts import Prompt
lazy from ferrule.server.tasks import Tasks

# Functions can be added at any time, but a session learns the capabilities once.
_CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "completions": {},
    "logging": {},
}


class Offer:
    """All that a server has defined."""

    def __init__(self, instructions: str | None, cache_ttl: float, on_change: Callable[[str], None]) -> None:
        self.instructions = instructions
        self.cache_ttl = cache_ttl
        self.tools: Catalog[Tool] = Catalog("tool", "tools/list", cache_ttl, partial(on_change, "tools"))
        self.prompts: Catalog[Prompt] = Catalog("prompt", "prompts/list", cache_ttl, partial(on_change, "prompts"))
        self.resources = Resources(cache_ttl, partial(on_change, "resources"))
        self.extensions: dict[str, Json] = {}
        self.extra_methods: dict[str, Handler] = {}


class Methods:
    def __init__(self, offer: Offer, runtime: Runtime) -> None:
        self._offer = offer
        self._runtime = runtime
        self._handlers: dict[str, Handler] = {
            "server/discover": self._discover,
            "tools/list": offer.tools.list,
            "tools/call": lambda request: offer.tools.get(request.text("name")).serve(runtime, request),
            "prompts/list": offer.prompts.list,
            "prompts/get": lambda request: offer.prompts.get(request.text("name")).serve(runtime, request),
            "resources/list": partial(offer.resources.list, runtime),
            "resources/templates/list": offer.resources.templates.list,
            "resources/read": partial(offer.resources.read, runtime),
            "completion/complete": self._complete,
            names.LISTEN: self._listen,
            "tasks/get": lambda request: self._tasks(request).get(request),
            "tasks/update": lambda request: self._tasks(request).update(request),
            "tasks/cancel": lambda request: self._tasks(request).cancel(request),
        }

    def __call__(self, request: Request) -> Awaitable[Result]:
        handler = self._handlers.get(request.method) or self._offer.extra_methods.get(request.method)
        if handler is None:
            raise unknown_method(request)
        return handler(request)

    async def _discover(self, request: Request) -> Result:
        offer = self._offer
        return {
            "supportedVersions": [names.VERSION],
            "capabilities": {**_CAPABILITIES, **({"extensions": offer.extensions} if offer.extensions else {})},
            **({"instructions": offer.instructions} if offer.instructions else {}),
            **cache_hints(offer.cache_ttl),
        }

    def _complete(self, request: Request) -> Awaitable[Result]:
        reference = request.object("ref")
        if reference.get("type") == "ref/prompt":
            completion = self._offer.prompts.get(str(reference.get("name"))).completion
        elif reference.get("type") == "ref/resource":
            uri = str(reference.get("uri"))
            completion = self._offer.resources.catalog_of(uri).get(uri).completion
        else:
            raise ProtocolError(INVALID_PARAMS, "`ref` must have the type ref/prompt or ref/resource.")
        return completion.serve(self._runtime, request)

    def _tasks(self, request: Request) -> Tasks:
        if names.TASKS_EXTENSION not in self._offer.extensions:
            raise unknown_method(request)
        require_tasks(request)
        return self._runtime.tasks

    async def _listen(self, request: Request) -> Result:
        listener = Listener(request)
        listen = partial(self._runtime.changes.listen, request, listener, self._offer.resources.watcher)
        task_ids = wanted_texts(request, "taskIds", self._runtime.limits)
        if not task_ids or names.TASKS_EXTENSION not in self._offer.extensions:
            await listen({})
        tasks = self._tasks(request)
        task_ids = await tasks.known(request, task_ids)
        reporting = asyncio.create_task(tasks.report(request, task_ids, listener))
        try:
            await listen({"taskIds": task_ids})
        finally:
            reporting.cancel()
