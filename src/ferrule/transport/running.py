"""Runs a server as the process's main job, and sees to it that the process ends when told to."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ferrule import system
from ferrule.calls.background import cancel_and_wait
from ferrule.collector import collector_paused
from ferrule.handler import log
from ferrule.protocol.errors import DefinitionError

_CLEANUP_SECONDS = 0.8


class Stop:
    """Once it is requested, the process has `patience` seconds left, even if a function blocks the event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop, patience: float) -> None:
        self.event = asyncio.Event()
        self.time: float | None = None
        self.server_has_returned = False
        self._loop = loop
        self._patience = patience

    def request(self) -> None:
        if self.time is None:
            self.time = time.monotonic()
            threading.Thread(target=self._enforce, name="ferrule-watchdog", daemon=True).start()
            self._loop.call_soon_threadsafe(self.event.set)

    def on_signal(self, number: int, frame: object) -> None:
        if self.time is not None and number == signal.SIGINT:
            os._exit(130)
        self.request()

    def _enforce(self) -> None:
        time.sleep(self._patience)
        # A program may go on after serving. Once it ends, threads that tools left behind must not hold it up.
        while self.server_has_returned and not getattr(threading, "_SHUTTING_DOWN", False):
            time.sleep(0.1)
        with suppress(OSError):
            os.write(2, b"Work was still running after Limits.shutdown_grace, so the server ends without it.\n")
        os._exit(0)


@contextmanager
def on_stop_signals(handler: Callable[[int, Any], None]) -> Iterator[None]:
    in_charge = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in system.STOP_SIGNALS if in_charge}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)


def run(
    serve: Callable[[Stop], Coroutine[Any, Any, None]],
    grace: float,
    new_loop: Callable[[], asyncio.AbstractEventLoop] = system.fastest_event_loop,
) -> None:
    with suppress(RuntimeError):
        asyncio.get_running_loop()
        raise DefinitionError("run() blocks, so it can't be called from async code. Serve app.asgi() there instead.")
    system.keep_freed_memory()
    with collector_paused():
        loop = new_loop()
    stop = Stop(loop, grace + _CLEANUP_SECONDS)
    main = loop.create_task(serve(stop))
    try:
        with on_stop_signals(stop.on_signal):
            while not main.done():
                try:
                    loop.run_until_complete(asyncio.wait([main]))
                except SystemExit, KeyboardInterrupt:  # asyncio lets these out of any task
                    if not main.done():
                        log.error("A task tried to end the process. The server goes on.", exc_info=True)
            loop.run_until_complete(cancel_and_wait(asyncio.all_tasks(loop)))
            loop.run_until_complete(loop.shutdown_asyncgens())
    finally:
        stop.server_has_returned = True
        loop.close()
        sys.stdout.flush()
    main.result()
