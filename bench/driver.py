"""Starting contestants, and talking raw JSON-RPC to them over stdio.

Requests are encoded before the clock starts and replies are decoded after it stops, so the driver's own share of a
figure is little more than its system calls.
"""

import itertools
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil

from scripts import peers

PROGRAMS = Path(__file__).resolve().parent / "programs"
SAMPLE_SECONDS = 0.25
REVISION = "2026-07-28"
SESSION_REVISION = "2025-11-25"
CLIENT_INFO = {"name": "bench", "version": "1.0"}
ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}
# Replies are read into memory that is in use already. Fresh pages would cost the driver 2 ms for each megabyte.
_REPLIES = bytearray(b" " * 2**26)
_ROOM = memoryview(_REPLIES)


class WrongAnswer(Exception):
    pass


def expect(actual, wanted):
    if actual != wanted:
        raise WrongAnswer(f"expected {wanted!r:.300}, got {actual!r:.300}")


def command(contestant, role):
    """The command line of a contestant's program, such as programs/mcp_server.py."""
    if contestant == "node":
        return [peers.find_program("node"), str(PROGRAMS / f"node_{role}.cjs")]
    python = peers.python("mcp2") if contestant in ("mcp", "fastmcp") else sys.executable
    return [str(python), str(PROGRAMS / f"{contestant}_{role}.py")]


def environment(**settings):
    """The contestants' environment. `tools=500` becomes BENCH_TOOLS, which the programs read."""
    return {
        **os.environ,
        **peers.node_environment(),
        "NODE_COMPILE_CACHE": str(peers.CACHE / "node-compile-cache"),
        "NODE_ENV": "production",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_TELEMETRY_MODE": "off",
        **{f"BENCH_{name.upper()}": str(value) for name, value in settings.items()},
    }


@contextmanager
def running(argv, *, listening=False, stderr=None, **settings):
    process = subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=environment(**settings)
    )
    try:
        yield process
    finally:
        # A clean exit lets Node save its compile cache and a client stop its own server.
        with suppress(BrokenPipeError):
            process.stdin.close()
        if listening:
            process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        process.kill()
        process.wait()
        process.stdout.close()


@contextmanager
def self_timed(argv, seconds=SAMPLE_SECONDS):
    """Run a program that answers each line of input, a number of seconds to work for, with its own figure."""
    with running(argv) as process:

        def sample():
            process.stdin.write(b"%f\n" % seconds)
            process.stdin.flush()
            if reply := process.stdout.readline():
                return float(reply)
            raise ConnectionError(f"the program exited with status {process.wait()}")

        yield sample


@contextmanager
def serving_http(argv, **settings):
    """Run a server with a free port in BENCH_PORT, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    with running(argv, listening=True, port=address[1], **settings) as process:
        while not _accepts(address):
            if process.poll() is not None:
                raise ConnectionError(f"the server exited with status {process.returncode}")
            time.sleep(0.02)
        yield "http://{}:{}/mcp".format(*address)


def _accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def encode(identifier, method, params):
    return msgspec.json.encode({"jsonrpc": "2.0", "id": identifier, "method": method, "params": params})


def result_of(reply):
    if "result" not in reply or reply["result"].get("isError"):
        raise WrongAnswer(f"the request failed: {reply!r:.500}")
    return reply["result"]


class Wire:
    """A connection to a server's standard input and output."""

    def __init__(self, process):
        self._input = process.stdin.fileno()
        self._output = process.stdout.raw
        self._identifiers = itertools.count(1)
        self._envelope = {"_meta": ENVELOPE}

    def open_session(self):
        self._envelope = {}
        hello = {"protocolVersion": SESSION_REVISION, "capabilities": {}, "clientInfo": CLIENT_INFO}
        expect(self.ask("initialize", hello)["protocolVersion"], SESSION_REVISION)
        os.write(self._input, b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def ask(self, method, params):
        _, [result] = self.time(method, [params])
        return result

    def time(self, method, all_params, in_flight=1):
        """Send one request for each of `all_params`. Returns the seconds taken, and the results in the same order."""
        requests = {next(self._identifiers): {**params, **self._envelope} for params in all_params}
        lines = [encode(identifier, method, params) + b"\n" for identifier, params in requests.items()]
        started = time.perf_counter()
        end = self._one_at_a_time(lines) if in_flight == 1 else self._overlapping(lines, in_flight)
        seconds = time.perf_counter() - started
        replies = {reply.get("id"): reply for reply in msgspec.json.Decoder().decode_lines(_ROOM[:end])}
        expect(replies.keys(), requests.keys())
        return seconds, [result_of(replies[identifier]) for identifier in requests]

    def _one_at_a_time(self, lines):
        descriptor, write, read = self._input, os.write, self._read
        end = 0
        for line in lines:
            write(descriptor, line)
            end = read(end)
            while not _REPLIES.endswith(b"\n", 0, end):
                end = read(end)
        return end

    def _overlapping(self, lines, in_flight):
        sent = answered = end = 0
        while answered < len(lines):
            if due := lines[sent : answered + in_flight]:
                os.write(self._input, b"".join(due))
                sent += len(due)
            start, end = end, self._read(end)
            answered += _REPLIES.count(b"\n", start, end)
        return end

    def _read(self, start):
        """Add to `_REPLIES`, and return where they end now."""
        if not (size := self._output.readinto(_ROOM[start:])):
            raise ConnectionError("the server closed its output" if start < len(_ROOM) else "the replies don't fit")
        return start + size


def settled_memory(process):
    """Resident bytes, once a server has had time to load what it put off at launch."""
    time.sleep(0.5)
    return psutil.Process(process.pid).memory_info().rss


def repeat(measure, seconds=SAMPLE_SECONDS):
    """The figures of as many calls of `measure` as fit in one sample, and at least one."""
    deadline = time.perf_counter() + seconds
    figures = [measure()]
    while time.perf_counter() < deadline:
        figures.append(measure())
    return figures
