"""A bounded pool of daemon threads for plain functions."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import Any
lazy import queue

lazy from ferrule.calls import lingering


class Job:
    def __init__(
        self, function: Callable[..., Any], arguments: dict[str, Any], loop: asyncio.AbstractEventLoop
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.context = contextvars.copy_context()
        self.has_slot = True
        self.value: Any = None
        self.error: BaseException | None = None
        self.awaited: asyncio.Future[None] = loop.create_future()
        self.ended: asyncio.Future[None] = loop.create_future()
        """Unlike `awaited`, it isn't cancelled with the call: a thread can't be stopped."""


class Threads:
    """All bookkeeping happens on the event loop, so it needs no lock."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._loop = asyncio.get_running_loop()
        self._slots = asyncio.Semaphore(size)
        self._running: set[asyncio.Future[None]] = set()
        self._idle = 0
        self._done: deque[Job] = deque()
        self._collecting = False
        self._local = threading.local()

    @cached_property
    def _queue(self) -> queue.SimpleQueue[Job | None]:
        return queue.SimpleQueue()

    async def run(self, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        await self._slots.acquire()
        if self._idle:
            self._idle -= 1
        else:
            try:
                threading.Thread(target=self._work, args=[self._queue], name="ferrule-function", daemon=True).start()
            except RuntimeError:
                self._slots.release()
                raise
        job = Job(function, arguments, self._loop)
        self._running.add(job.ended)
        lingering.note(job.ended)
        self._queue.put(job)
        await job.awaited
        if job.error is not None:
            raise job.error
        return job.value

    def _work(self, jobs: queue.SimpleQueue[Job | None]) -> None:
        while (job := jobs.get()) is not None:
            self._local.job = job
            try:
                job.value = job.context.run(job.function, **job.arguments)
            except BaseException as error:
                job.error = error
            self._done.append(job)
            job = self._local.job = None
            if not self._collecting:  # jobs that end together share one wake-up
                self._collecting = True
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._collecting = False
        while self._done:
            job = self._done.popleft()
            if self._idle < self._size:
                self._idle += 1
            else:
                self._queue.put(None)
            if job.has_slot:
                self._slots.release()
            self._running.remove(job.ended)
            job.ended.set_result(None)
            if not job.awaited.done():
                job.awaited.set_result(None)

    @property
    def current_job(self) -> Job | None:
        return getattr(self._local, "job", None)

    async def without_slot[T](self, job: Job, waiting: Callable[[], Awaitable[T]]) -> T:
        """A function that waits for a person, or for another function, leaves its place to others."""
        if job.has_slot:
            job.has_slot = False
            self._slots.release()
        value = await waiting()
        await self._slots.acquire()
        job.has_slot = True
        return value

    async def finish(self, timeout: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)
        for _ in range(self._idle):
            self._queue.put(None)
        self._idle = self._size = 0
