"""The adapter in front of a Handler: a session's requests become stateless ones.

What the client said in `initialize` goes into each request's `_meta`, an input-required result becomes requests to
the client, and subscriptions become `subscriptions/listen`.
"""

import asyncio
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from ferrule.calls.tool_index import ToolIndex
from ferrule.handler import UNKNOWN_LOG_LEVEL, Handler, Request, Result, discovery_of, unknown_method
from ferrule.legacy import revisions
from ferrule.legacy.follower import Follower
from ferrule.limits import Limits
from ferrule.protocol import names
from ferrule.protocol.errors import INVALID_PARAMS, CannotAsk, ProtocolError
from ferrule.protocol.jsonrpc import Json, as_object, encode, plain
lazy from ferrule.calls.rounds import Ask, finish_rounds

_MODERN_ONLY = ("server/discover", names.LISTEN, "tasks/get", "tasks/update", "tasks/cancel")
_MOST_INITIALIZE_BYTES = 64 * 1024
_MOST_URI_LENGTH = 8 * 1024


class SessionState(Struct, frozen=True):
    """All that another process needs to serve the session."""

    revision: str
    capabilities: Json
    client: Json
    owner: str
    log_level: str = "debug"
    uris: tuple[str, ...] = ()
    outlet: str = ""
    """Over HTTP, the one stream that carries change notifications."""
    format: int = 1

    @staticmethod
    def opened_by(request: Request) -> SessionState:
        capabilities, client = request.object("capabilities"), request.object("clientInfo")
        if len(encode([capabilities, client])) > _MOST_INITIALIZE_BYTES:
            raise ProtocolError(INVALID_PARAMS, f"`initialize` may hold at most {_MOST_INITIALIZE_BYTES:,} bytes.")
        revision = revisions.negotiate(request.text("protocolVersion"))
        return SessionState(revision, revisions.lower_capabilities(capabilities), client, request.owner)


class Session:
    def __init__(self, handler: Handler, tools: ToolIndex, limits: Limits, state: SessionState) -> None:
        self.follower: Follower | None = None
        self._handler = handler
        self._tools = tools
        self._limits = limits
        self.adopt(state)

    def adopt(self, state: SessionState) -> None:
        self.state = state
        self._meta: Json = {
            names.PROTOCOL_VERSION: names.VERSION,
            names.CLIENT_CAPABILITIES: state.capabilities,
            names.LOG_LEVEL: state.log_level,
        }
        if state.client:
            self._meta[names.CLIENT_INFO] = state.client
        if self.follower is not None:
            self.follower.follow(state.uris)

    async def edit(self, change: Callable[[SessionState], SessionState]) -> None:
        self.adopt(change(self.state))

    def follow(self, request: Request) -> None:
        """From now on, send changes to this request's `notify`."""
        self.unfollow()
        self.follower = Follower(self._handler, self._raised(request))
        self.follower.follow(self.state.uris)

    def unfollow(self) -> None:
        if self.follower is not None:
            self.follower.stop()
            self.follower = None

    def _raised(self, request: Request) -> Request:
        meta = {**request.meta, **self._meta} if "_meta" in request.params else self._meta
        return replace(request, params={**request.params, "_meta": meta})

    async def initialize(self, request: Request) -> Result:
        found = plain(await discovery_of(self._handler, self._raised(request).look_up("server/discover")))
        about = as_object(as_object(found.get("_meta")).get(names.SERVER_INFO))
        result = {
            "protocolVersion": self.state.revision,
            "capabilities": revisions.lower_capabilities(as_object(found.get("capabilities"))),
            "serverInfo": {"name": "server", "version": "", **about},
        }
        return {**result, "instructions": found["instructions"]} if found.get("instructions") else result

    async def serve(self, ask: Ask, request: Request) -> Result:
        request = self._raised(request)
        if request.method in _SESSION_METHODS:
            await _SESSION_METHODS[request.method](self, request)
            return {}
        try:
            result = await self._handler(request)
            if result.get("resultType") == "input_required":
                result = await finish_rounds(self._handler, request, result, self._lowering(ask), self._limits)
        except ProtocolError as error:
            raise revisions.lower_error(error, request) from None
        lowered = revisions.lower_result(request.method, result, self.state.revision)
        if "structuredContent" in lowered:
            value = lowered["structuredContent"]
            if not revisions.is_object(value) or await self._wraps_output(request):
                lowered["structuredContent"] = {"result": value}
        elif request.method == "tools/list":
            self._tools.observe(result)
        return lowered

    async def _wraps_output(self, request: Request) -> bool:
        tool = self._tools.fresh(request.params.get("name")) or await self._tools.fetch(request)
        return revisions.wraps_output(tool.definition)

    def _lowering(self, ask: Ask) -> Ask:
        async def ask_client(method: str, params: Json) -> Json:
            try:
                async with asyncio.timeout(self._limits.answer_timeout):
                    return await ask(method, revisions.lower_question(method, params, self.state.revision))
            except TimeoutError:
                raise CannotAsk(f"No answer came in time ({self._limits.describe('answer_timeout')}).") from None

        return ask_client

    async def _ping(self, request: Request) -> None:
        pass

    async def _refuse(self, request: Request) -> None:
        raise unknown_method(request)

    async def _set_level(self, request: Request) -> None:
        level = request.text("level")
        if level not in names.LOG_LEVELS:
            raise ProtocolError(INVALID_PARAMS, UNKNOWN_LOG_LEVEL)
        await self.edit(lambda state: replace(state, log_level=level))

    async def _subscribe(self, request: Request) -> None:
        uri = request.text("uri")
        if len(uri) > _MOST_URI_LENGTH:
            raise ProtocolError(INVALID_PARAMS, f"A URI to subscribe to may have {_MOST_URI_LENGTH:,} characters.")

        def add(state: SessionState) -> SessionState:
            if uri not in state.uris and len(state.uris) >= self._limits.max_subscribed_uris:
                raise self._limits.refusal("The session has too many subscriptions", "max_subscribed_uris")
            return replace(state, uris=tuple({*state.uris, uri}))

        add(self.state)
        # The session's own follower may be in another process, so a trial finds out whether the server agrees.
        trial = Follower(self._handler, request)
        try:
            await trial.try_uri(uri, self._limits.request_timeout)
            await self.edit(add)
            if self.follower is not None:
                await self.follower.until_heard(uri, self._limits.request_timeout)
        finally:
            trial.stop()

    async def _unsubscribe(self, request: Request) -> None:
        uri = request.text("uri")
        await self.edit(lambda state: replace(state, uris=tuple({*state.uris} - {uri})))


_SESSION_METHODS = {
    "ping": Session._ping,
    "logging/setLevel": Session._set_level,
    "resources/subscribe": Session._subscribe,
    "resources/unsubscribe": Session._unsubscribe,
    **dict.fromkeys(_MODERN_ONLY, Session._refuse),
}
