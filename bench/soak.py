"""Soak a server, or a gateway in front of it, with mixed calls from clients that come, go and misbehave.

    scripts/launch.py python -m bench.soak [--calls 1000000] [--gateway]

Every answer is checked. It exits with 1 on a wrong or lost one, or if memory grows after the first fifth of the run.
"""

import argparse
import asyncio
import json
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from bench.driver import expect
from ferrule import Client, ProtocolError, system
from tests.support import free_port, http_server
from tests.wire import SAMPLE, VERSION, call, initialize

CLIENTS = 24
MOST_GROWTH = 1.15
# Short, so that what is abandoned expires many times over during the run.
LIMITS = {"session_idle_timeout": 10, "answer_timeout": 10, "resume_window": 5, "request_timeout": 5}


async def add(client, number):
    expect((await client.call_tool("add", {"a": number, "b": 1})).text, str(number + 1))


async def in_a_thread(client, number):
    expect((await client.call_tool("block", {"seconds": 0})).text, "woke")


async def large(client, number):
    expect((await client.call_tool("echo", {"text": f"{number}雪", "times": 5000})).text, f"{number}雪" * 5000)


async def read(client, number):
    expect((await client.read_resource(f"note://{number}")).text, f"note {number}")


async def ask(client, number):
    expect((await client.call_tool("ask_twice")).text, "First? Second?")


async def task(client, number):
    expect((await client.call_tool("job", {"seconds": 0})).is_error, False)


async def subscribe(client, number):
    async with client.listen(uris=[f"note://{number}"]) as changes:
        # A session's stream may open a moment after its subscription does.
        hearing = asyncio.ensure_future(anext(changes))
        while not hearing.done():
            await client.call_tool("touch", {"uri": f"note://{number}"})
            await asyncio.wait([hearing], timeout=1)
        expect(hearing.result().uri, f"note://{number}")


async def be_wrong(client, number):
    expect((await client.call_tool("add", {"a": True})).is_error, True)
    with suppress(ProtocolError):
        expect(await client.read_resource("note://missing"), "an error")


async def give_up(client, number):
    with suppress(TimeoutError):
        await asyncio.wait_for(client.call_tool("nap", {"seconds": 5}), 0.02)


MIX = {add: 700, in_a_thread: 100, read: 130, be_wrong: 30, large: 20, ask: 10, give_up: 5, subscribe: 4, task: 1}


async def misbehave(port, chance):
    asking = f"MCP-Protocol-Version: {VERSION}\r\nMcp-Method: tools/call\r\nMcp-Name: ask_twice\r\n"
    headers, body, missing = chance.choice(
        [("", json.dumps(initialize()), 0), (asking, json.dumps(call("ask_twice")), 0), ("", "{nope", 0), ("", "{", 9)]
    )
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    head = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {len(body) + missing}"
    writer.write(f"{head}\r\n\r\n{body}".encode())
    if not missing:
        await reader.readline()
    writer.transport.abort()


async def visit(port, seed, numbers, done):
    chance = random.Random(seed)
    while True:
        path, protocol = chance.choice(
            [("mcp", None)] * 3 + [("mcp", "2025-11-25"), ("mcp", "2025-06-18"), ("sse", None)]
        )
        answer = {"on_elicit": lambda asked: {"value": asked.message}}
        async with Client(f"http://127.0.0.1:{port}/{path}", protocol=protocol, **answer) as client:
            for use in chance.choices(list(MIX), list(MIX.values()), k=chance.randrange(1, 600)):
                if (number := next(numbers, None)) is None:
                    return
                await asyncio.wait_for(use(client, number), 60)
                done[use.__name__] += 1
        await misbehave(port, chance)


async def soak(port, processes, calls):
    numbers, done, memory = iter(range(calls)), Counter(), []
    visiting = asyncio.gather(*(visit(port, seed, numbers, done) for seed in range(CLIENTS)))
    while not visiting.done():
        await asyncio.wait([visiting], timeout=0.5)
        if done.total() >= (len(memory) + 1) * calls // 10:
            memory.append([round(process.memory_info().rss / 1e6) for process in processes])
            print(f"{done.total():>9,} calls: {memory[-1]} MB", flush=True)
    visiting.result()
    expect(done.total(), calls)
    print(dict(done))
    return all(last <= settled * MOST_GROWTH for settled, last in zip(memory[1], memory[-1], strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--gateway", action="store_true")
    options, port, started = parser.parse_args(), free_port(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        env = {"FERRULE_STATE_DIR": folder, "LIMITS": json.dumps(LIMITS)}
        command = [sys.executable, SAMPLE, f"port={port}"]
        if options.gateway:
            command = gateway_command(Path(folder), port, env)
        with http_server(command, port, env) as server:
            process = psutil.Process(server.pid)
            time.sleep(2)
            with asyncio.Runner(loop_factory=system.fastest_event_loop) as runner:
                flat = runner.run(soak(port, [process, *process.children()], options.calls))
    print(f"Every answer was right, in {time.monotonic() - started:.0f} s. Memory {'was flat' if flat else 'grew'}.")
    return int(not flat)


def gateway_command(folder, port, env):
    limits = {re.sub(r"_(.)", lambda found: found[1].upper(), name): value for name, value in LIMITS.items()}
    entry = {"command": sys.executable, "args": [str(SAMPLE)], "env": env, "prefix": False}
    (folder / "config.json").write_text(json.dumps({"mcpServers": {"sample": entry}, "ferrule": {"limits": limits}}))
    return [sys.executable, "-m", "ferrule", "gateway", folder / "config.json", "--port", port]


if __name__ == "__main__":
    sys.exit(main())
