"""Serving on standard input and output."""

import asyncio
import functools
import io
import os
import sys
from contextlib import suppress

from ferrule.calls import shutdown
from ferrule.handler import Handler, opened
from ferrule.legacy.dispatcher import DualDispatcher
from ferrule.limits import Limits
from ferrule.startup import finish_imports
from ferrule.transport.pipes import Pipes
from ferrule.transport.running import Stop

_LAUNCH_SECONDS = 0.1  # by then a host has usually had its lists
_HINT = "This is an MCP server, waiting for a client on stdin. Try it with `ferrule list`; Ctrl+C ends it."


@functools.cache
def claim_stdio() -> tuple[int, int]:
    """Take the wire for ourselves: from now on output goes to stderr, and input is empty, for children too."""
    reading, writing = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # for those who hold it already
        # The old object remembers what its descriptor was, and would seek in a pipe if that was a file.
        sys.stdout = open(1, "w", 1, sys.stdout.encoding, "backslashreplace", closefd=False)  # noqa: SIM115
    return reading, writing


async def serve_stdio(handler: Handler, limits: Limits, stop: Stop) -> None:
    reading, writing = claim_stdio()
    if os.isatty(reading) and sys.stderr.isatty():
        print(_HINT, file=sys.stderr)
    async with opened(handler):
        pipes = Pipes(limits)
        dispatcher = DualDispatcher(handler, pipes, limits)
        pipes.on_line = dispatcher.receive
        pipes.on_input_end = pipes.on_output_end = stop.request
        await pipes.open(reading, writing)
        asyncio.get_running_loop().call_later(_LAUNCH_SECONDS, finish_imports)
        await stop.event.wait()
        shutdown.began.set(stop.time)
        await dispatcher.finish(limits.shutdown_grace)
        pipes.end_output()
        with suppress(TimeoutError):
            await asyncio.wait_for(pipes.until_written(), shutdown.time_left(limits.shutdown_grace) + 0.1)
        pipes.abort()
