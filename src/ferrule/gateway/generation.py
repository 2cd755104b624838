"""One version of the configuration, kept for as long as a call that began under it goes on."""

import asyncio
from contextlib import suppress

from ferrule.calls.background import cancel_and_wait
from ferrule.calls.expiring import Expiring
from ferrule.calls.parking import digest, fingerprint
from ferrule.gateway.assembly import Assembly
from ferrule.handler import Request, Result
from ferrule.middleware.tasks import goes_on, task_end
from ferrule.protocol import names

_POLL_SECONDS = 0.2


class Generation:
    def __init__(self, assembly: Assembly) -> None:
        self.assembly = assembly
        self.replaced = asyncio.Event()
        limits = assembly.site.limits
        self._calls = 0
        self._questions: Expiring[bool] = Expiring(limits.answer_timeout, limits.max_calls)
        self._tasks: Expiring[tuple[Request, Result]] = Expiring(limits.max_call_time, limits.max_tasks)

    async def call(self, request: Request) -> Result:
        self._calls += 1
        try:
            result = await self.assembly(request)
        finally:
            self._calls -= 1
        if (kind := result.get("resultType")) == "input_required" and request.method in names.CALL_TARGETS:
            self._questions.put(_round(request, result), True)
        elif kind == "task":
            self._tasks.put(str(result.get("taskId")), (request.look_up("tasks/get"), result))
        elif request.method == "tasks/get" and not goes_on(result):
            self._tasks.pop(str(result.get("taskId")))
        return result

    def claims(self, retry: Request) -> bool:
        """Whether it answers a question that was asked here."""
        return self._questions.pop(_round(retry, retry.params)) is not None

    async def listen(self, request: Request) -> Result:
        """Ends when this is replaced, and not when the servers have nothing more to say: the file may yet change."""
        listening = asyncio.ensure_future(self.assembly(request))
        either = [listening, asyncio.ensure_future(self.replaced.wait())]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if listening.done():
                listening.result()
                await self.replaced.wait()
            return {}
        finally:
            await cancel_and_wait(either)

    async def until_idle(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._calls or self._questions:
                continue
            if not (tasks := self._tasks.values()):
                return
            self._tasks.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self.assembly.site.limits.max_call_time):
                    for request, task in tasks:
                        await task_end(self.assembly, request, task)


def _round(request: Request, holder: Result) -> str:
    return digest([fingerprint(request), holder.get("requestState")])
