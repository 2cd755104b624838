"""The store of a single process."""

import asyncio
import contextvars
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
lazy import math

from ferrule.store.base import Store, add_to_counter
from ferrule.store.subscribers import Subscribers

SWEEP_INTERVAL = 10.0


class MemoryStore(Store):
    shared = False

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._expiries: dict[str, float] = {}
        self._subscribers = Subscribers()
        self._sweeping_on: asyncio.AbstractEventLoop | None = None

    async def get(self, key: str) -> bytes | None:
        if self._expiries.get(key, math.inf) <= time.monotonic():
            self._forget(key)
        return self._values.get(key)

    async def set(self, key: str, value: bytes, ttl: float | None = None) -> None:
        self._values[key] = value
        if ttl is None:
            self._expiries.pop(key, None)
        else:
            self._expiries[key] = time.monotonic() + ttl
            self._plan_sweep()

    async def delete(self, key: str) -> None:
        self._forget(key)

    # No method here ever suspends, which makes the next two atomic.

    async def swap(self, key: str, expected: bytes | None, value: bytes | None, ttl: float | None = None) -> bool:
        if await self.get(key) != expected:
            return False
        if value is None:
            self._forget(key)
        else:
            await self.set(key, value, ttl)
        return True

    async def increment(self, key: str, amount: int = 1, ttl: float | None = None) -> int:
        stored = await self.get(key)
        if stored is None:
            await self.set(key, b"%d" % amount, ttl)
            return amount
        total = add_to_counter(stored, amount)
        self._values[key] = b"%d" % total
        return total

    async def publish(self, channel: str, message: bytes) -> None:
        self._subscribers.deliver(channel, message)

    def subscribe(self, channel: str, receive: Callable[[bytes | None], None]) -> AbstractAsyncContextManager[None]:
        return self._subscribers.add(channel, receive)

    async def aclose(self) -> None:
        """There is nothing to let go of."""

    def _forget(self, key: str) -> None:
        self._values.pop(key, None)
        self._expiries.pop(key, None)

    def _plan_sweep(self) -> None:
        loop = asyncio.get_running_loop()
        if self._sweeping_on is not loop:
            self._sweeping_on = loop
            loop.call_later(SWEEP_INTERVAL, self._sweep, context=contextvars.Context())

    def _sweep(self) -> None:
        now = time.monotonic()
        for key in [key for key, expiry in self._expiries.items() if expiry <= now]:
            self._forget(key)
        self._sweeping_on = None
        if self._expiries:
            self._plan_sweep()
