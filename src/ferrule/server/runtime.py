"""What a server's functions share while it runs on an event loop."""

import asyncio
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ferrule.calls import shutdown
from ferrule.calls.mesh import Mesh
from ferrule.handler import Handler
from ferrule.limits import Limits
from ferrule.server.changes import Changes
from ferrule.server.threads import Threads
from ferrule.store.base import Store
lazy from ferrule.calls.parking import Parking
lazy from ferrule.server.signed_state import StateSigner
lazy from ferrule.server.tasks import Tasks


class Runtime:
    def __init__(
        self,
        handler: Handler,
        mesh: Mesh,
        limits: Limits,
        state_key: str | bytes | None,
        task_store: Callable[[], Store],
    ) -> None:
        self.handler = handler
        """The whole server, with its guards."""
        self.limits = limits
        self.loop = asyncio.get_running_loop()
        self.lifespan_context: Any = None
        self.threads = Threads(limits.max_threads)
        self.changes = Changes(mesh, limits)
        self._mesh = mesh
        self._state_key = state_key
        self._task_store = task_store

    @cached_property
    def parking(self) -> Parking:
        return Parking(self._mesh, self.limits)

    @cached_property
    def signer(self) -> StateSigner:
        return StateSigner(self._state_key, self._mesh.store, self.limits.answer_timeout)

    @cached_property
    def tasks(self) -> Tasks:
        store = self._task_store()
        return Tasks(self.handler, self._mesh if store is self._mesh.store else Mesh(store), self.limits)

    async def call(self, function: Callable[[], Any]) -> Any:
        """Run a small helper of the user's, async or plain."""
        value = function() if inspect.iscoroutinefunction(function) else await self.threads.run(function, {})
        return await value if inspect.isawaitable(value) else value

    async def aclose(self) -> None:
        if "parking" in vars(self):
            await self.parking.aclose()
        if "tasks" in vars(self):
            await self.tasks.aclose()
            if self.tasks.mesh is not self._mesh:
                await self.tasks.mesh.aclose()
        await self.threads.finish(shutdown.time_left(self.limits.shutdown_grace))
        await self.changes.aclose()
