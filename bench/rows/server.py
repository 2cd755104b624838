"""Serving: each contestant offers the tools of programs/workload.py to the same raw client."""

import json
import time
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from statistics import fmean, median

from bench import wrk
from bench.driver import Wire, command, expect, repeat, running, serving_http, settled_memory
from bench.programs import workload
from bench.race import Row, Target

SERVERS = ["ferrule", "mcp", "fastmcp", "node", "floor"]
SENTENCE = 'Plain text, "quoted", naïve Привет 你好，世界 مرحبا 🙂\n'
MEGABYTE_OF_TEXT = SENTENCE * (10**6 // len(SENTENCE.encode()))
TABLE = [asdict(row) for row in workload.TABLE]


def structured_value(result):
    value = result["structuredContent"]
    return value["result"] if isinstance(value, dict) else value


def check_sum(params, result):
    total = sum(params["arguments"].values())
    expect((structured_value(result), result["content"][0]["text"]), (total, str(total)))


def check_echo(params, result):
    expect(result["content"][0]["text"], params["arguments"]["text"])


def check_table(_, result):
    expect(structured_value(result), TABLE)
    # mcp gives each row a text block of its own; the others give one for the list.
    texts = [json.loads(block["text"]) for block in result["content"]]
    expect(texts[0] if len(texts) == 1 else texts, TABLE)


def check_tools(count):
    wanted = {tool.__name__: list(tool.__annotations__)[:-1] for tool in workload.tools(count)}

    def check(_, result):
        expect({tool["name"]: list(tool["inputSchema"].get("properties", ())) for tool in result["tools"]}, wanted)

    return check


def additions(count, tool="add"):
    return [{"name": tool, "arguments": {"a": number, "b": 7}} for number in range(count)]


@contextmanager
def launch(server, tools):
    argv, check = command(server, "server"), check_tools(tools)

    def measure():
        started = time.perf_counter()
        with running(argv, tools=tools, light=1) as process:
            wire = Wire(process)
            wire.open_session()
            opened = time.perf_counter() - started
            listed, [result] = wire.time("tools/list", [{}])
        check({}, result)
        return opened + listed

    yield lambda: median(repeat(measure))


@contextmanager
def memory(server):
    def measure():
        with running(command(server, "server"), light=1) as process:
            [params] = additions(1)
            check_sum(params, Wire(process).ask("tools/call", params))
            return settled_memory(process)

    yield measure


@contextmanager
def over_stdio(server, batch, check, method="tools/call", in_flight=1, session=False, tools=4):
    with running(command(server, "server"), tools=tools) as process:
        wire = Wire(process)
        if session:
            wire.open_session()

        def measure():
            seconds, results = wire.time(method, batch, in_flight)
            for params, result in zip(batch, results, strict=True):
                check(params, result)
            return seconds / len(batch)

        # The first reply waits for the server to start, which must not use up the warm-up.
        wire.ask(method, batch[0])
        if server == "node":
            repeat(measure, seconds=1)  # for its compiler
        yield lambda: fmean(repeat(measure))


@contextmanager
def over_http(server, tool):
    body, headers = wrk.tool_call(tool, {"a": 1234, "b": 4321})
    with serving_http(command(server, "server")) as url:
        sample = partial(wrk.seconds_per_call, url, body, headers, '"text":"5555"')
        if server == "node":
            sample(seconds=3)  # Its compiler needs this long to reach full speed.
        yield sample


def row(key, title, unit, entrant, python, node=None):
    targets = [Target("Python", ("mcp", "fastmcp"), python)]
    if node:
        targets.append(Target("Node", ("node",), node))
    return Row(key, title, unit, {server: partial(entrant, server) for server in SERVERS}, targets)


one_at_a_time = partial(over_stdio, batch=additions(200), check=check_sum)
plain_function = partial(one_at_a_time, batch=additions(200, "add_plain"))
in_a_session = partial(one_at_a_time, session=True)
overlapping = partial(one_at_a_time, batch=additions(1280), in_flight=64)
echo = partial(over_stdio, batch=[{"name": "echo", "arguments": {"text": MEGABYTE_OF_TEXT}}] * 5, check=check_echo)
table = partial(over_stdio, batch=[{"name": "table", "arguments": {}}] * 10, check=check_table)
listing = partial(over_stdio, batch=[{}] * 10, check=check_tools(500), method="tools/list", tools=500)

ROWS = [
    row("launch", "Launch to 4 tools listed", "ms", partial(launch, tools=4), python=7, node=2),
    row("launch-500", "Launch to 500 tools listed", "ms", partial(launch, tools=500), python=8, node=1.5),
    row("memory", "Resident memory after one call", "MB", memory, python=2.5, node=2.5),
    row("call", "One call at a time, stdio", "µs", one_at_a_time, python=8),
    row("call-plain", "One call at a time, a plain `def`", "µs", plain_function, python=5),
    row("call-session", "One call at a time, 2025-11-25 session", "µs", in_a_session, python=7),
    row("in-flight", "Per call with 64 in flight, stdio", "µs", overlapping, python=30, node=1.5),
    row("echo", "Echo 1 MB of mixed-script text", "ms", echo, python=2, node=1.5),
    row("table", "Return 1,000 dataclass rows", "ms", table, python=5),
    row("list-500", "`tools/list` of 500 tools", "ms", listing, python=30, node=30),
    row("http", "Per call over HTTP, 32 connections", "µs", partial(over_http, tool="add"), python=5, node=4),
    row(
        "http-plain", "Per call over HTTP, a plain `def`", "µs", partial(over_http, tool="add_plain"), python=4, node=2
    ),
]
