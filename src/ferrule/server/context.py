"""What a function can know and do during its call."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from functools import partial, wraps
from typing import Any, Concatenate, Protocol

import msgspec
from msgspec.structs import replace

from ferrule.handler import UNKNOWN_LOG_LEVEL, Principal
from ferrule.protocol import names
from ferrule.protocol.content import ResourceResult
from ferrule.protocol.errors import CannotAsk, DefinitionError, ToolError
from ferrule.protocol.jsonrpc import Json, RequestId, as_object, encodable, plain
lazy from ferrule.calls.call import Call
lazy from ferrule.calls.rounds import finish_rounds
lazy from ferrule.protocol.questions import Root, Sample, SamplingMessage
lazy from ferrule.server import question
lazy from ferrule.server.question import Answer
lazy from ferrule.server.runtime import Runtime

_TRIES = 3


class Either[T](Protocol):
    """For type checkers: something to await in an `async def`, and the value itself in a plain one."""

    def __await__(self) -> Generator[Any, None, T]: ...

    def __getattr__(self, name: str) -> Any: ...


def _either[**P, T](
    *, waits: bool = False
) -> Callable[
    [Callable[Concatenate[Context, P], Coroutine[Any, Any, T]]], Callable[Concatenate[Context, P], Either[T]]
]:
    """Lets a thread call a coroutine method. One that `waits` frees the thread's place in the pool meanwhile."""

    def decorate(method: Any) -> Any:
        @wraps(method)
        def call(context: Context, /, *arguments: Any, **options: Any) -> Any:
            return context._on_loop(partial(method, context, *arguments, **options), waits)

        return call

    return decorate


class Context:
    """A function gets one by annotating a parameter with it. Await its methods in an `async def` only."""

    def __init__(
        self,
        runtime: Runtime,
        call: Call,
        request_state: Any,
        become_task: Callable[[Call], Awaitable[None]] | None,
        inline: bool,
    ) -> None:
        self.request_state = request_state
        """The state that this call returned with `InputRequired` in its last round."""
        self._runtime = runtime
        self._call = call
        self._become_task = become_task
        self._inline = inline
        self._progress = float("-inf")
        self._ended = False
        self._for_threads: set[asyncio.Task[Any]] = set()

    @property
    def principal(self) -> Principal | None:
        return self._call.request.principal

    @property
    def headers(self) -> dict[str, str]:
        return self._call.request.headers

    @property
    def request_id(self) -> RequestId | None:
        return self._call.request.id

    @property
    def meta(self) -> Json:
        return self._call.request.meta

    @property
    def client_capabilities(self) -> Json:
        return self._call.request.capabilities

    @property
    def shows_views(self) -> bool:
        """Whether the client has the Apps extension."""
        return names.APPS_EXTENSION in as_object(self.client_capabilities.get("extensions"))

    @property
    def lifespan_context(self) -> Any:
        return self._runtime.lifespan_context

    @property
    def input_responses(self) -> Json:
        """The client's answers to `InputRequired`, by key. `question.read_answer` checks one against its form."""
        return {
            key: each for key, each in self._call.request.object("inputResponses").items() if isinstance(each, dict)
        }

    @property
    def cancelled(self) -> bool:
        """Nobody waits for the result any more. A thread can't be stopped, so a long plain function should look."""
        return self._ended

    @_either()
    async def report_progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        """Progress must increase, so a report that doesn't is dropped."""
        request = self._call.request
        token = request.meta.get(names.PROGRESS_TOKEN)
        if token is not None and self._progress < progress < float("inf") and not self._ended:
            self._progress = progress
            report = {names.PROGRESS_TOKEN: token, "progress": float(progress)}
            if total is not None and abs(total) < float("inf"):
                report["total"] = float(total)
            if message is not None:
                report["message"] = encodable(message)
            await request.notify(names.PROGRESS, report)
        await asyncio.sleep(0)  # a busy loop that reports can be cancelled, and its reports go out

    @_either()
    async def log(self, level: str, data: Any, logger: str | None = None) -> None:
        """Send text or any JSON value to the client, if it wants this level."""
        if level not in names.LOG_LEVELS:
            raise DefinitionError(UNKNOWN_LOG_LEVEL)
        request = self._call.request
        if request.wants_log(level) and not self._ended:
            value = encodable(data) if isinstance(data, str) else msgspec.to_builtins(data, enc_hook=str, str_keys=True)
            await request.notify(names.LOG, {"level": level, "data": value, **({"logger": logger} if logger else {})})

    def debug(self, data: Any) -> Either[None]:
        return self.log("debug", data)

    def info(self, data: Any) -> Either[None]:
        return self.log("info", data)

    def warning(self, data: Any) -> Either[None]:
        return self.log("warning", data)

    def error(self, data: Any) -> Either[None]:
        return self.log("error", data)

    @_either(waits=True)
    async def elicit(self, message: str, kind: Any = None, *, key: str | None = None) -> Answer[Any]:
        """Ask the user to fill in a form made from a type, or only to confirm. Raises `CannotAsk`."""
        asked = message
        for _ in range(_TRIES):
            response = await self._call.ask(question.form(asked, kind), key)
            try:
                return question.read_answer(response, kind)
            except ToolError as error:
                problem = str(error)
                asked = f"{message}\n\nThe last answer didn't fit. {problem}"
        raise CannotAsk(f"The answer didn't fit the form, {_TRIES} times. {problem}")

    @_either(waits=True)
    async def elicit_url(self, message: str, url: str, *, key: str | None = None) -> Answer[None]:
        """Ask the user to visit a page. Accepting means that they agreed to open it, not that they are done there."""
        return question.read_answer(await self._call.ask(question.url(message, url), key))

    @_either(waits=True)
    async def sample(
        self, /, messages: str | Sequence[str | SamplingMessage], *, key: str | None = None, **options: Any
    ) -> Sample:
        """Ask the client's model. `options` are those of `question.sample`."""
        return _read(await self._call.ask(question.sample(messages, **options), key), Sample)

    @_either(waits=True)
    async def list_roots(self, *, key: str | None = None) -> list[Root]:
        return _read((await self._call.ask(question.roots(), key)).get("roots"), list[Root])

    @_either(waits=True)
    async def read_resource(self, uri: str) -> ResourceResult:
        """Read one of this server's resources as the caller, so its guards apply."""
        handler, caller = self._runtime.handler, self._call.request
        request = replace(caller.look_up("resources/read", uri=uri), id=caller.id)
        result = await handler(request)
        if result.get("resultType") == "input_required":

            async def ask(method: str, params: Json) -> Json:
                return await self._call.ask({"method": method, "params": params})

            result = await finish_rounds(handler, request, result, ask, self._runtime.limits)
        return msgspec.convert(plain(result), ResourceResult)

    @_either()
    async def start_task(self) -> None:
        """In a tool with `ask_first`: the questions are done, so go on as a task, if the client can have one."""
        become_task, self._become_task = self._become_task, None
        if become_task is not None:
            await become_task(self._call)

    def _on_loop(self, work: Callable[[], Coroutine[Any, Any, Any]], waits: bool) -> Any:
        loop, threads = self._runtime.loop, self._runtime.threads
        running = asyncio._get_running_loop()
        if running is loop:
            if self._inline:
                raise DefinitionError("A plain function with inline=True can't wait for Context: make it `async def`.")
            return work()
        if waits and (job := threads.current_job) is not None:
            work = partial(threads.without_slot, job, work)
        outcome = asyncio.run_coroutine_threadsafe(self._for_thread(work), loop)
        if running is not None:
            return asyncio.wrap_future(outcome)
        try:
            return outcome.result()
        finally:
            if outcome.cancelled():
                raise asyncio.CancelledError

    async def _for_thread(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        task = asyncio.current_task()
        if self._ended or task is None:
            raise asyncio.CancelledError
        self._for_threads.add(task)
        task.add_done_callback(self._for_threads.discard)
        return await work()

    def _end(self) -> None:
        self._ended = True
        for task in self._for_threads:
            task.cancel()


def _read[T](answer: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(answer, kind)
    except msgspec.ValidationError as error:
        raise CannotAsk(f"The client's answer is malformed: {error}") from None
