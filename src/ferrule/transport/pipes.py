"""Lines in both directions over a pair of descriptors: the wire of stdio, on either end."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
lazy import queue

from ferrule import system
from ferrule.limits import Limits
from ferrule.protocol.framing import LineReader
from ferrule.protocol.jsonrpc import BadMessage
from ferrule.transport.batch import Batch

_CHUNK = 256 * 1024
_LINES_PER_TURN = 128


class Pipes(asyncio.Protocol):
    """A `Channel`. It owns the descriptors that it is opened on."""

    def __init__(self, limits: Limits) -> None:
        self.full = False
        self.on_line: Callable[[bytes | BadMessage], None] = lambda line: None
        self.on_input_end: Callable[[], None] = lambda: None
        self.on_output_end: Callable[[], None] = lambda: None
        self._limit = limits.max_queued_bytes
        self._loop = asyncio.get_running_loop()
        self._lines = LineReader(limits.max_message_bytes)
        self._unread: deque[bytes | BadMessage] = deque()
        self._held = self._paused = self._input_ended = False
        self._output = _Output(self)

    async def open(self, reading: int, writing: int) -> None:
        system.prepare_pipe(reading)
        system.prepare_pipe(writing)
        self._writer: asyncio.WriteTransport
        self._reader: asyncio.ReadTransport
        # With one socket for both, as under inetd, the event loop would take input as the end of the output.
        shared = os.path.sameopenfile(reading, writing)
        if system.can_poll(writing) and not shared:
            self._writer, _ = await self._loop.connect_write_pipe(lambda: self._output, os.fdopen(writing, "wb", 0))
        else:
            self._writer = _WriterThread(writing, self._output)
        self._writer.set_write_buffer_limits(self._limit)
        self._batch = Batch(self._writer, self._loop)
        self._reader = _ReaderThread(reading, self) if shared else await open_reader(reading, self)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._reader = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        was_idle = not self._unread
        self._unread.extend(self._lines.feed(data))
        if was_idle:
            self._deliver()

    def _deliver(self) -> None:
        """A few lines at a time, so that a peer that floods doesn't hold up the event loop."""
        for _ in range(min(len(self._unread), _LINES_PER_TURN)):
            line = self._unread.popleft()
            if isinstance(line, BadMessage) or (line and not line.isspace()):
                self.on_line(line)
        if self._unread:
            self._loop.call_soon(self._deliver)
        elif self._input_ended:
            self.on_input_end()
        if self._unread or self._paused:
            self.hold_input(self._held)

    def connection_lost(self, error: Exception | None) -> None:
        self._input_ended = True
        self.data_received(b"\n")  # the last line may lack its end

    def hold_input(self, held: bool) -> None:
        self._held, paused = held, held or bool(self._unread)
        if paused != self._paused and not self._input_ended and not self._reader.is_closing():
            self._paused = paused
            self._reader.pause_reading() if paused else self._reader.resume_reading()

    def send(self, message: bytes, *, more: bool = False) -> None:
        self._batch.add(message, b"\n", may_wait=more)

    @property
    def output_is_closed(self) -> bool:
        return self._writer.is_closing()

    async def drain(self) -> None:
        await self._output.room.wait()

    def end_output(self) -> None:
        """The other side gets what was sent, and then the end of its input."""
        self._batch.flush()
        self._writer.close()

    async def until_written(self) -> None:
        await self._output.ended.wait()

    def abort(self) -> None:
        self._unread.clear()
        self._reader.close()
        if not self._output.ended.is_set():
            self._writer.abort()


async def open_reader(descriptor: int, protocol: asyncio.Protocol) -> asyncio.ReadTransport:
    if not system.can_poll(descriptor):
        return _ReaderThread(descriptor, protocol)
    reader, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(descriptor, "rb", 0))
    return reader


class _Output(asyncio.Protocol):
    def __init__(self, pipes: Pipes) -> None:
        self.room = asyncio.Event()
        self.ended = asyncio.Event()
        self._pipes = pipes
        self.room.set()

    def pause_writing(self) -> None:
        self._pipes.full = True
        self.room.clear()

    def resume_writing(self) -> None:
        self._pipes.full = False
        self.room.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.resume_writing()
        self.ended.set()
        self._pipes.on_output_end()


class _ReaderThread(asyncio.ReadTransport):
    """For what the event loop can't poll: a file, a terminal, or any pipe on Windows."""

    def __init__(self, descriptor: int, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol
        self._loop = asyncio.get_running_loop()
        self._wanted = threading.Event()
        self._paused = self._closed = False
        threading.Thread(target=self._read, args=[descriptor], name="ferrule-reader", daemon=True).start()

    def _read(self, descriptor: int) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), open(descriptor, "rb", 0) as file:
                while not self._closed and (data := file.read(_CHUNK)):
                    self._wanted.clear()
                    self._loop.call_soon_threadsafe(self._deliver, data)
                    self._wanted.wait()
            self._loop.call_soon_threadsafe(self._protocol.connection_lost, None)

    def _deliver(self, data: bytes) -> None:
        self._protocol.data_received(data)
        if not self._paused or self._closed:
            self._wanted.set()

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._wanted.set()

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._wanted.set()


class _WriterThread(asyncio.WriteTransport):
    def __init__(self, descriptor: int, protocol: asyncio.Protocol) -> None:
        self._protocol = protocol
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unwritten = self._limit = 0
        self._closed = False
        threading.Thread(target=self._write, args=[descriptor], name="ferrule-writer", daemon=True).start()

    def _write(self, descriptor: int) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), open(descriptor, "wb", 0) as file:
                while data := self._queue.get():
                    rest = memoryview(data)
                    while rest:
                        rest = rest[file.write(rest) :]
                    self._loop.call_soon_threadsafe(self._written, len(data))
            self._closed = True
            self._loop.call_soon_threadsafe(self._protocol.connection_lost, None)

    def _written(self, size: int) -> None:
        self._unwritten -= size
        if self._unwritten <= self._limit:
            self._protocol.resume_writing()

    def set_write_buffer_limits(self, high: int | None = None, low: int | None = None) -> None:
        self._limit = high or 0

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._unwritten += len(data)
        self._queue.put(bytes(data))
        if self._unwritten > self._limit:
            self._protocol.pause_writing()

    def is_closing(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True
        self._queue.put(b"")

    abort = close
