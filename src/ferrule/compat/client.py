"""`ClientSession`, and the `Client` of mcp 2, over Ferrule's."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial, partialmethod
from typing import Any, ClassVar, Self

import msgspec

import ferrule
from ferrule.compat import types
from ferrule.compat.gaps import NotCovered, Partial, explain, refuse_others
from ferrule.compat.helpers import McpError
from ferrule.compat.model import Listing, Model, to_wire
from ferrule.compat.transports import Destination, StdioServerParameters
from ferrule.protocol.errors import ProtocolError
from ferrule.protocol.jsonrpc import Json
from ferrule.protocol.questions import Root, Sample

Callback = Callable[..., Awaitable[Any]]


class ClientSession(Partial):
    """`native` is the `ferrule.Client` that does the work."""

    has_connected: ClassVar[bool] = False
    """Whether this process has been a client."""

    def __init__(
        self,
        read_stream: Destination,
        write_stream: object = None,
        read_timeout_seconds: timedelta | float | None = None,
        *,
        sampling_callback: Callback | None = None,
        elicitation_callback: Callback | None = None,
        list_roots_callback: Callback | None = None,
        logging_callback: Callback | None = None,
        client_info: types.Implementation | None = None,
        **others: Any,
    ) -> None:
        refuse_others(others)
        if not isinstance(read_stream, Destination):
            raise NotCovered(explain("ClientSession over streams of your own"))
        callbacks: dict[str, tuple[Callback, Callback | None]] = {
            "on_sample": (_sample, sampling_callback),
            "on_elicit": (_elicit, elicitation_callback),
            "roots": (_roots, list_roots_callback),
            "on_log": (_log, logging_callback),
        }
        options: Json = {name: partial(adapter, theirs) for name, (adapter, theirs) in callbacks.items() if theirs}
        if client_info is not None:
            options |= {"name": client_info.name, "version": client_info.version}
        timeout = _seconds(read_timeout_seconds)
        self.native = ferrule.Client(read_stream.target, timeout=timeout, **read_stream.options, **options)

    async def __aenter__(self) -> Self:
        ClientSession.has_connected = True
        await _translated(self.native.__aenter__())
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.native.aclose()

    async def initialize(self) -> types.InitializeResult:
        """Entering has connected already."""
        native = self.native
        about = {"serverInfo": native.server_info, "instructions": native.instructions}
        return types.InitializeResult.model_validate(
            {"protocolVersion": native.protocol_version, "capabilities": native.capabilities, **about}
        )

    async def send_ping(self) -> None:
        await _translated(self.native.request("server/discover"))

    async def set_logging_level(self, level: str) -> None:
        self.native.log_level = level

    async def _list(self, field: str, kind: type[Model], cursor: object = None, *, params: object = None) -> Any:
        return Listing(field, map(kind.model_validate, await _translated(getattr(self.native, f"list_{field}")())))

    list_tools = partialmethod(_list, "tools", types.Tool)
    list_resources = partialmethod(_list, "resources", types.Resource)
    list_resource_templates = partialmethod(_list, "resource_templates", types.ResourceTemplate)
    list_prompts = partialmethod(_list, "prompts", types.Prompt)

    async def call_tool(
        self,
        name: str,
        arguments: Json | None = None,
        read_timeout_seconds: timedelta | float | None = None,
        progress_callback: Callback | None = None,
        **others: Any,
    ) -> types.CallToolResult:
        refuse_others(others)
        report = progress_callback and (lambda step: progress_callback(step.progress, step.total, step.message))
        call = self.native.call_tool(name, arguments, timeout=_seconds(read_timeout_seconds), on_progress=report)
        return types.CallToolResult.model_validate(await _translated(call))

    async def read_resource(self, uri: object) -> Any:
        return types.ReadResourceResult.model_validate(await _translated(self.native.read_resource(str(uri))))

    async def get_prompt(self, name: str, arguments: Json | None = None) -> types.GetPromptResult:
        return types.GetPromptResult.model_validate(await _translated(self.native.get_prompt(name, arguments)))


class Client(ClientSession):
    """Takes a URL, a server object or `StdioServerParameters`."""

    def __init__(self, server: Any, **options: Any) -> None:
        is_command = isinstance(server, StdioServerParameters)
        super().__init__(server.destination() if is_command else Destination(server), **options)


def _seconds(time: timedelta | float | None) -> float | None:
    return time.total_seconds() if isinstance(time, timedelta) else time


async def _translated[T](work: Awaitable[T]) -> T:
    try:
        return await work
    except ProtocolError as error:
        raise McpError(error.code, error.message, error.data) from None


async def _answer(callback: Callback, *question: Model) -> Any:
    answer = await callback(None, *question)
    if isinstance(answer, types.ErrorData):
        raise McpError(answer)
    return to_wire(answer)


async def _sample(callback: Callback, question: object) -> Sample:
    return msgspec.convert(await _answer(callback, types.CreateMessageRequestParams.model_validate(question)), Sample)


async def _elicit(callback: Callback, question: object) -> Any:
    answer = await _answer(callback, types.ElicitRequestParams.model_validate(question))
    return answer.get("content", {}) if answer["action"] == "accept" else answer["action"]


async def _roots(callback: Callback) -> list[Root]:
    return msgspec.convert((await _answer(callback))["roots"], list[Root])


async def _log(callback: Callback, message: object) -> None:
    await callback(types.LoggingMessageNotificationParams.model_validate(message))
