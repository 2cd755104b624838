"""One run of a function that may stop to ask its client."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from ferrule.calls import lingering
from ferrule.calls.rounds import REFUSALS
from ferrule.handler import Request, Result, ignore_notification
from ferrule.protocol.errors import CannotAsk, DefinitionError
from ferrule.protocol.jsonrpc import Json, as_object
lazy from ferrule.protocol.questions import missing_capability

_TURNS_TO_GATHER = 3  # of the event loop, so that questions asked together share a round


class Call:
    """The function runs in a task of its own, so that it can outlive the request that started it."""

    def __init__(self, request: Request, work: Callable[[Call], Awaitable[Result]]) -> None:
        self.request = request
        """The request that now waits for the function, which gets its progress and logs."""
        self.clock: asyncio.Timeout | None = None
        """The function's timeout. It stands still while a question is open."""
        self.changed = asyncio.Event()
        self.handed_over: Result | None = None
        """The reply for the waiting request, once something else has taken charge of the call."""
        self._open: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self._keys: set[str] = set()
        self._time_left: float | None = None
        self._early_answers = dict(request.object("inputResponses"))
        self.task = asyncio.ensure_future(work(self))
        self.task.add_done_callback(self._finished)
        lingering.note(self.task)

    def _finished(self, task: asyncio.Future[Result]) -> None:
        if not task.cancelled():
            task.exception()  # if nobody comes back for it, asyncio need not complain
        self.changed.set()

    @property
    def questions(self) -> Json:
        return {key: question for key, (question, answer) in self._open.items() if not answer.done()}

    async def ask(self, question: Json, key: str | None = None) -> Json:
        if required := missing_capability(question, self.request.capabilities):
            raise CannotAsk.without(required)
        if self.task.done():
            raise CannotAsk("The call has ended, so its client can't be asked any more.")
        if key in self._open:
            raise DefinitionError(f"Two open questions have the key {key!r}.")
        # A client that knows a fixed key may answer before it is asked.
        if key is not None and isinstance(early := self._early_answers.pop(key, None), dict):
            return early
        # A key is used once, so a late copy of an answer can't be taken for the next one.
        if key is None or key in self._keys:
            key = f"{key or 'question'}-{len(self._keys) + 1}"
        self._keys.add(key)
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        with self._waiting(key, question, answer):
            return await answer

    @contextmanager
    def _waiting(self, key: str, question: Json, answer: asyncio.Future[Json]) -> Iterator[None]:
        now = asyncio.get_running_loop().time
        if self.clock and not self.clock.expired() and (deadline := self.clock.when()) is not None:
            self._time_left = deadline - now()
            self.clock.reschedule(None)
        self._open[key] = question, answer
        self.changed.set()
        try:
            yield
        finally:
            del self._open[key]
            self.changed.set()
            if self.clock and not self._open and self._time_left is not None:
                self.clock.reschedule(now() + self._time_left)
                self._time_left = None

    def answer(self, retry: Request) -> None:
        """Unknown keys are ignored. A question with no usable answer stays open."""
        answers, refusals = retry.object("inputResponses"), as_object(retry.meta.get(REFUSALS))
        for key in self.questions:
            if key in refusals:
                self._open[key][1].set_exception(CannotAsk(f"The client couldn't answer: {refusals[key]}"))
            elif isinstance(answers.get(key), dict):
                self._open[key][1].set_result(answers[key])

    def refuse_all(self, reason: str) -> None:
        for key in self.questions:
            self._open[key][1].set_exception(CannotAsk(reason))

    async def settle(self) -> None:
        """Wait until the function has ended, has been handed over, or needs answers."""
        while not self.task.done() and self.handed_over is None:
            if self.questions:
                for _ in range(_TURNS_TO_GATHER):
                    await asyncio.sleep(0)
                if self.questions:
                    return
            else:
                self.changed.clear()
                await self.changed.wait()

    def detach(self) -> None:
        self.request = replace(self.request, notify=ignore_notification)
