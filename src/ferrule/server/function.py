"""What tools, resources and prompts have in common: a user's function, and how a request runs it."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypedDict

from ferrule.calls.background import being_cancelled
from ferrule.functions.signature import Signature
from ferrule.handler import Request, Result, public_error
from ferrule.protocol.content import Icon
from ferrule.protocol.errors import DefinitionError, ToolError
from ferrule.protocol.jsonrpc import Json, plain
from ferrule.server.context import Context
lazy from ferrule.calls.call import Call
lazy from ferrule.calls.rounds import PARKED
lazy from ferrule.server.runtime import Runtime
lazy from ferrule.server.signed_state import InputRequired

type BecomeTask = Callable[[Call], Awaitable[None]]


class FunctionOptions(TypedDict, total=False):
    name: str
    title: str
    description: str
    icons: Sequence[Icon]
    meta: Json
    timeout: float | None
    """Seconds, not counting the time that a person takes to answer."""
    inline: bool
    """Run a plain function on the event loop, without a thread. It must never block."""


class Function(ABC):
    kind: str

    def __init__(self, signature: Signature, options: FunctionOptions) -> None:
        self.signature = signature
        self.name = options.get("name") or signature.name
        self._common = options
        self._timeout = options.get("timeout")
        self._in_thread = not signature.is_async and not options.get("inline")
        if self._timeout is not None and not self._timeout > 0:
            raise DefinitionError(f"The timeout of the {self.kind} {self.name!r} must be a positive number of seconds.")

    def describe(self) -> Json:
        """Its entry in a list."""
        options = self._common
        entry: Json = {"name": self.name}
        if description := options.get("description") or self.signature.description:
            entry["description"] = description
        if options:
            details = {"title": options.get("title"), "icons": options.get("icons"), "_meta": options.get("meta")}
            entry.update({field: plain(value) for field, value in details.items() if value})
        return entry

    @abstractmethod
    def _result(self, value: Any, request: Request) -> Result: ...

    def _failure(self, error: BaseException) -> Result:
        raise public_error(error, f"The {self.kind} {self.name!r}") from None

    def start(
        self, runtime: Runtime, request: Request, arguments: Json, become_task: BecomeTask | None = None
    ) -> Awaitable[Result]:
        """Only a function that can ask needs a task of its own."""
        if self.signature.context_parameter is None and "requestState" not in request.params:
            return self.run(runtime, request, arguments)
        if str(request.params.get("requestState")).startswith(PARKED):
            return runtime.parking.resume(request)
        return runtime.parking.run(request, lambda call: self.run(runtime, request, arguments, call, become_task))

    async def run(
        self,
        runtime: Runtime,
        request: Request,
        arguments: Json,
        call: Call | None = None,
        become_task: BecomeTask | None = None,
    ) -> Result:
        signature, context = self.signature, None
        try:
            if call is not None:
                state = await runtime.signer.read(request) if "requestState" in request.params else None
                if signature.context_parameter is not None:
                    inline = not self._in_thread and not signature.is_async
                    context = arguments[signature.context_parameter] = Context(
                        runtime, call, state, become_task, inline
                    )
            function = signature.call_target
            value = runtime.threads.run(function, arguments) if self._in_thread else function(**arguments)
            # A decorator may hide a coroutine function behind a plain one.
            while type(value) not in _NEVER_AWAITED and inspect.isawaitable(value):
                value = await (value if self._timeout is None else self._in_time(value, call))
            if type(value) is InputRequired:
                return await runtime.signer.ask(request, value)
            return self._result(value, request)
        except BaseException as error:
            if isinstance(error, GeneratorExit) or (isinstance(error, asyncio.CancelledError) and being_cancelled()):
                raise
            return self._failure(_sole_member(error))
        finally:
            if context is not None:
                context._end()

    async def _in_time(self, work: Awaitable[Any], call: Call | None) -> Any:
        clock = asyncio.timeout(self._timeout)
        try:
            async with clock:
                if call is not None:
                    call.clock = clock
                return await work
        except TimeoutError:
            if not clock.expired():
                raise
            fate = "It can't be stopped, so it may still finish." if self._in_thread else "It was cancelled."
            raise ToolError(f"The {self.kind} {self.name!r} timed out after {self._timeout:g} s. {fate}") from None
        finally:
            if call is not None:
                call.clock = None


_NEVER_AWAITED = frozenset({str, int, float, bool, list, dict, type(None)})


def _sole_member(error: BaseException) -> BaseException:
    """A task group wraps what it raises, but a `ToolError` is still meant for the caller."""
    while isinstance(error, BaseExceptionGroup) and len({type(each) for each in error.exceptions}) == 1:
        error = error.exceptions[0]
    return error


def check_options(options: Any, known: Any, kind: str) -> None:
    """A misspelled option must not be dropped in silence."""
    for option in options:
        if option not in known.__optional_keys__:
            raise DefinitionError(
                f"A {kind} has no option `{option}`. It has: {', '.join(sorted(known.__optional_keys__))}."
            )
