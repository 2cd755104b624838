"""`Server`: what users define, and how it is put together and run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager, suppress
from os import PathLike
from typing import Any, Literal, Self, Unpack, overload

from ferrule.calls.background import Background
from ferrule.calls.held import Held
from ferrule.calls.mesh import Mesh
from ferrule.handler import Handler, Middleware, Request, Result, opened
from ferrule.limits import DEFAULT_LIMITS, Limits
from ferrule.protocol import names
from ferrule.protocol.content import Icon
from ferrule.protocol.errors import DefinitionError
from ferrule.protocol.jsonrpc import Encoded, Json, plain
from ferrule.server.changes import Change
from ferrule.server.methods import Methods, Offer
from ferrule.server.resources import Resource, ResourceOptions
from ferrule.server.runtime import Runtime
from ferrule.server.tools import Tool, ToolOptions
from ferrule.store import Store, open_store
from ferrule.transport.serve import serve
lazy from ferrule.client.targets import connect, resolve
lazy from ferrule.middleware.unmatched import warn_of_unmatched
lazy from ferrule.router import Router, check_prefix
lazy from ferrule.rpc.authenticator import Authenticator
lazy from ferrule.server.pages import paged
lazy from ferrule.server.prompts import Prompt, PromptOptions
lazy from ferrule.server.skills import Skills
lazy from ferrule.transport.asgi import App, Route


class Server:
    """A Handler made of plain functions. Transports and clients enter it, which runs its lifespan."""

    def __init__(
        self,
        name: str,
        *,
        version: str = "",
        title: str | None = None,
        description: str | None = None,
        instructions: str | None = None,
        icons: Sequence[Icon] = (),
        website_url: str | None = None,
        lifespan: Callable[[Server], AbstractAsyncContextManager[Any]] | None = None,
        store: str | Store | None = None,
        limits: Limits = DEFAULT_LIMITS,
        page_size: int | None = None,
        cache_ttl: float = 0,
        auth: Authenticator | None = None,
        state_key: str | bytes | None = None,
    ) -> None:
        if (page_size is not None and page_size < 1) or cache_ttl < 0:
            raise DefinitionError("page_size must be at least 1, and cache_ttl can't be negative.")
        self.name = name
        self.limits = limits
        self.auth = auth
        details = {"title": title, "description": description, "icons": plain(icons), "websiteUrl": website_url}
        about = {"name": name, "version": version, **{field: value for field, value in details.items() if value}}
        self._meta = {names.SERVER_INFO: about}
        self._offer = Offer(instructions, cache_ttl, self.notify_list_changed)
        self._lifespan = lifespan
        self._page_size = page_size
        self._state_key = state_key
        self._store_was_chosen = store is not None
        self._mesh = Mesh(open_store(store, name))
        self._middleware: list[Middleware] = []
        self._mounts: list[tuple[str | None, Callable[[], Handler]]] = []
        self._routes: list[Route] = []
        self._skills: Skills | None = None
        self._chain: Handler = _not_entered
        self._runtime: Runtime | None = None
        self._held: Held[None] | None = None
        self._users = 0

    @property
    def store(self) -> Store:
        return self._mesh.store

    @property
    def extensions(self) -> dict[str, Json]:
        """What the server advertises under `capabilities.extensions`."""
        return self._offer.extensions

    @overload
    def tool[F: Callable[..., Any]](self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool[F: Callable[..., Any]](
        self, function: None = None, /, **options: Unpack[ToolOptions]
    ) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Make a function a tool. Its type hints and docstring tell the model how to call it."""

        def add[F: Callable[..., Any]](function: F) -> F:
            tool = Tool(function, options)
            if tool.task:
                self.extensions[names.TASKS_EXTENSION] = {}
            if "view" in options or "visibility" in options:
                tool.link_view(self.name)
                self.extensions[names.APPS_EXTENSION] = {}
            self._offer.tools.add(tool.name, tool)
            if tool.view is not None:
                self._offer.resources.fixed.add(tool.view.uri, tool.view)
            return function

        return _decorate(add, function, "tool")

    @overload
    def prompt[F: Callable[..., Any]](self, function: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt[F: Callable[..., Any]](
        self, function: None = None, /, **options: Unpack[PromptOptions]
    ) -> Callable[[F], F]: ...
    def prompt(self, function: Any = None, /, **options: Unpack[PromptOptions]) -> Any:
        """Make a function a prompt, which returns text or messages."""

        def add[F: Callable[..., Any]](function: F) -> F:
            prompt = Prompt(function, options)
            self._offer.prompts.add(prompt.name, prompt)
            return function

        return _decorate(add, function, "prompt")

    def resource[F: Callable[..., Any]](self, uri: str, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Make a function a resource. The variables of a URI template are its arguments."""
        if not isinstance(uri, str):
            raise DefinitionError('A resource needs its URI, as in @app.resource("notes://today").')

        def add(function: F) -> F:
            self._offer.resources.catalog_of(uri).add(uri, Resource(uri, function, options))
            return function

        return add

    def skills(self, folder: str | PathLike[str]) -> None:
        """Serve a skill's folder, or every skill below a folder."""
        self._before_start("skills")
        skills = self._skills or Skills(self._offer.cache_ttl)
        skills.add(folder)
        self._skills = skills
        self.extensions[names.SKILLS_EXTENSION] = {"directoryRead": True}

    def remove_tool(self, name: str) -> None:
        if (view := self._offer.tools.remove(name).view) is not None:
            self.remove_resource(view.uri)

    def remove_prompt(self, name: str) -> None:
        self._offer.prompts.remove(name)

    def remove_resource(self, uri: str) -> None:
        self._offer.resources.catalog_of(uri).remove(uri)

    def method[F: Callable[..., Any]](self, name: str) -> Callable[[F], F]:
        """Serve a method of an extension with a Handler."""

        def add(handler: F) -> F:
            self._offer.extra_methods[name] = handler
            return handler

        return add

    def route[F: Callable[..., Any]](self, path: str, methods: Iterable[str] = ("GET",)) -> Callable[[F], F]:
        """Serve a Starlette endpoint beside the MCP one. `auth` doesn't cover it."""

        def add(endpoint: F) -> F:
            self._before_start("route")
            self._routes.append((path, endpoint, list(methods)))
            return endpoint

        return add

    def use(self, *middleware: Middleware) -> None:
        """Wrap the server, with what is mounted in it. The first given is the outermost."""
        self._before_start("use")
        for layer in middleware:
            if isinstance(layer, type) and hasattr(layer, "bind"):
                raise DefinitionError(f"A guard is made before it is used: write app.use({layer.__name__}(...)).")
        self._middleware += middleware

    def mount(self, target: Any, prefix: str | None = None, **options: Any) -> None:
        """Serve another server's tools, resources and prompts too. `target` and `options` are as for `Client`."""
        self._before_start("mount")
        if target is self:
            raise DefinitionError("A server can't be mounted in itself.")
        if not isinstance(prefix, (str, type(None))):
            raise DefinitionError('The target comes first, as in app.mount(other, prefix="name").')
        check_prefix(prefix, [taken for taken, _ in self._mounts])
        resolve(target)

        def member() -> Handler:
            # An older server doesn't say whom it asks, so it may ask only where all callers are one.
            return connect(target, **{"lazy": True, "interactive": self.auth is None, "mesh": self._mesh, **options})

        self._mounts.append((prefix, member))

    def _before_start(self, what: str) -> None:
        if self._chain is not _not_entered:
            raise DefinitionError(f"Call `{what}` before the server starts.")

    def notify_resource_updated(self, uri: str) -> None:
        """Tell the resource's subscribers, on every replica. Any thread may call it."""
        self._announce((names.RESOURCE_UPDATED, uri))

    def notify_list_changed(self, kind: str) -> None:
        """Adding and removing do this by themselves. Call it when a template's `list` would give something else."""
        self._announce((names.LIST_CHANGES[kind][1], ""))

    def _announce(self, change: Change) -> None:
        if (runtime := self._runtime) is None:
            return
        if asyncio._get_running_loop() is runtime.loop:
            runtime.changes.announce(change)
        else:
            with suppress(RuntimeError):  # the loop has closed
                runtime.loop.call_soon_threadsafe(runtime.changes.announce, change)

    async def __call__(self, request: Request, *asgi_channels: object) -> Result:
        if asgi_channels:
            raise DefinitionError("A Server isn't an ASGI application. Give uvicorn or FastAPI `app.asgi()`.")
        result = await self._chain(request)
        if type(result) is not Encoded:
            return {**result, "_meta": {**result["_meta"], **self._meta} if result.get("_meta") else self._meta}
        if (signed := result.derived.get(f"from {id(self)}")) is None:
            signed = Encoded({**result, "_meta": {**result.get("_meta", {}), **self._meta}})
            result.derived[f"from {id(self)}"] = signed
        return signed

    async def __aenter__(self) -> Self:
        while self._held is not None and self._held.closing.is_set() and not self._held.task.done():
            await asyncio.wait([self._held.task])
        if self._held is None or self._held.task.done() or self._held.task.get_loop().is_closed():
            self._held, self._users = Held(self._running()), 0
        elif self._held.task.get_loop() is not asyncio.get_running_loop():
            raise DefinitionError(f"The server {self.name!r} is in use on another event loop. Close its clients there.")
        self._users += 1
        try:
            await self._held.value()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        self._users -= 1
        if self._users == 0 and self._held is not None:
            await self._held.aclose()

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        runtime = self._runtime = Runtime(self, self._mesh, self.limits, self._state_key, self._task_store)
        try:
            async with aclosing(self._mesh), AsyncExitStack() as stack:
                if self._lifespan is not None:
                    runtime.lifespan_context = await stack.enter_async_context(self._lifespan(self))
                methods = Methods(self._offer, runtime)
                chain = await self._assemble(self._skills.around(methods, runtime) if self._skills else methods, stack)
                stack.push_async_callback(runtime.aclose)
                self._chain = chain
                yield
        finally:
            self._chain, self._runtime = _not_entered, None

    async def _assemble(self, handler: Handler, stack: AsyncExitStack) -> Handler:
        layers = list(reversed(self._middleware))
        if self._mounts:
            members = [(None, handler), *((prefix, member()) for prefix, member in self._mounts)]
            handler = router = await stack.enter_async_context(Router(members, limits=self.limits))
            layers.append(router.resolving)
        unguarded = handler
        for layer in sorted(layers, key=lambda layer: getattr(layer, "outermost", False)):
            if hasattr(layer, "bind"):
                layer.bind(self)
            handler = layer(handler.__call__)  # entered already, so the layer mustn't enter it again
            await stack.enter_async_context(opened(handler))
        self._check_patterns(unguarded, stack)
        if self._page_size is not None:
            handler = paged(handler, self._page_size)
        return handler

    def _check_patterns(self, unguarded: Handler, stack: AsyncExitStack) -> None:
        """In the background, since a mounted server may be slow to list."""
        guards: list[Any] = [layer for layer in self._middleware if not getattr(layer, "covers_all", True)]
        if guards:
            checking = Background()
            checking.start(warn_of_unmatched(guards, unguarded))
            stack.push_async_callback(checking.aclose)

    def _task_store(self) -> Store:
        """Tasks are durable unless the user chose otherwise."""
        return self.store if self._store_was_chosen else open_store("sqlite", self.name)

    def asgi(
        self, *, path: str = "/mcp", allowed_hosts: Iterable[str] = (), allowed_origins: Iterable[str] = ()
    ) -> App:
        """The server as an ASGI application, to run with uvicorn or to mount in FastAPI or Starlette."""
        return App(
            self,
            self._mesh,
            self.limits,
            path=path,
            allowed_hosts=allowed_hosts,
            allowed_origins=allowed_origins,
            auth=self.auth,
            routes=self._routes,
        )

    def run(
        self,
        transport: Literal["stdio", "streamable-http"] | None = None,
        *,
        host: str = "127.0.0.1",
        port: int | None = None,
        path: str = "/mcp",
        workers: int = 1,
        allowed_hosts: Iterable[str] = (),
        allowed_origins: Iterable[str] = (),
        store: str | Store | None = None,
    ) -> None:
        """Serve until the input ends or a signal says to stop: on stdio, or on HTTP if given a port."""
        if store is not None or (workers > 1 and not self._store_was_chosen):
            self._store_was_chosen = True
            self._mesh.store = open_store(store or "sqlite", self.name)
        serve(
            self,
            transport,
            host=host,
            port=port,
            path=path,
            workers=workers,
            allowed_hosts=allowed_hosts,
            allowed_origins=allowed_origins,
            store=self._mesh,
            limits=self.limits,
            auth=self.auth,
            routes=self._routes,
        )


def _decorate[F: Callable[..., Any]](add: Callable[[F], F], function: Any, kind: str) -> Any:
    if function is None:
        return add
    if not callable(function):
        raise DefinitionError(
            f"@app.{kind} takes a function. To name the {kind}, write @app.{kind}(name={function!r})."
        )
    return add(function)


async def _not_entered(request: Request) -> Result:
    raise DefinitionError("The server isn't running. Call it through a Client, or inside `async with app:`.")
