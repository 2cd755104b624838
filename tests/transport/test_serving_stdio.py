import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.wire import SAMPLE, WAIT, Stdio, call, initialize, meta, new, old, text, wait_until

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def shared():
    with Stdio() as server:
        yield server


@pytest.fixture
def server(shared):
    yield shared
    assert text(shared.ask(call("add", "alive", a=1, b=2))) == "3"


@pytest.mark.parametrize(
    ("line", "code", "reply_id"),
    [
        (b"{nope", -32700, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"x","params":{"a":"\xff"}}', -32700, 7),
        (b'{"jsonrpc":"2.0","id":7,"method":"x","params":{"a":NaN}}', -32700, 7),
        (b"42", -32600, None),
        (b"[]", -32600, None),
        (b'{"jsonrpc":"2.0","id":7}', -32600, 7),
        (b'{"jsonrpc":"1.0","id":7,"method":"x"}', -32600, 7),
        (b'{"jsonrpc":"2.0","id":null,"method":"x"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"x","params":[1]}', -32600, 7),
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/list"}', -32602, 7),
    ],
)
def test_a_bad_message_gets_its_error(server, line, code, reply_id):
    reply = server.ask(line + b"\n")
    assert (reply["error"]["code"], reply.get("id")) == (code, reply_id)


@pytest.mark.parametrize("depth", [250, 100_000])
def test_deep_nesting_is_refused_by_name(server, depth):
    reply = server.ask(b'{"jsonrpc":"2.0","id":7,"method":"x","params":{"a":%b}}\n' % (b"[" * depth + b"]" * depth))
    assert reply["id"] == 7
    assert "max_depth" in reply["error"]["message"]


def test_a_bom_crlf_and_blank_lines_change_nothing(server):
    assert text(server.ask(b"\r\n \n\xef\xbb\xbf" + json.dumps(call("add", a=2, b=2)).encode() + b"\r\n")) == "4"


def test_a_300_mb_line_is_refused_without_being_kept():
    with Stdio() as server:
        server.send(b'{"jsonrpc":"2.0","id":9,"method":"x","params":{"a":"')
        peak = 0
        for _ in range(300):
            server.send(b"x" * MIB)
            peak = max(peak, psutil.Process(server.process.pid).memory_info().rss)
        reply = server.ask(b'"}}\n')
        assert reply["id"] == 9
        assert "max_message_bytes" in reply["error"]["message"]
        assert peak < 120 * MIB
        assert text(server.ask(call("add", a=1, b=1))) == "2"


def test_unknown_things(server):
    assert server.ask(new("nope"))["error"]["code"] == -32601
    assert server.ask(call("nope"))["error"]["code"] == -32602
    future = server.ask(old("tools/list", _meta=meta() | {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}))
    assert (future["error"]["code"], future["error"]["data"]["supported"]) == (-32022, ["2026-07-28"])
    server.send(old("notifications/nope", None), {"jsonrpc": "2.0", "id": 5, "result": {}})  # neither is answered


@pytest.mark.parametrize(("arguments", "named"), [({"a": True, "b": 1}, "a"), ({"a": 1, "bb": 1}, "bb")])
def test_wrong_arguments_are_tool_errors(server, arguments, named):
    reply = server.ask(call("add", **arguments))
    assert reply["result"]["isError"]
    assert f"- {named}: " in text(reply)


@pytest.mark.parametrize("kind", ["nan", "surrogate", "object"])
def test_a_result_that_json_cannot_hold_is_a_tool_error(server, kind):
    assert server.ask(call("broken", kind=kind))["result"]["isError"]


def test_printing_and_reading_stay_off_the_wire(server):
    assert text(server.ask(call("noisy"))) == "''"
    assert "from print" in server.stderr
    assert "from child ''" in server.stderr


@pytest.mark.parametrize(
    "request_", [call("leave"), call("leave_async", nested=False), call("leave_async", nested=True)]
)
def test_sys_exit_fails_only_its_call(server, request_):
    assert server.ask(request_)["result"]["isError"]


def test_a_blocking_tool_delays_no_other(server):
    server.send(call("block", "slow", seconds=1), call("block", "quick", seconds=0), old("ping", "ping"))
    assert [server.read()["id"] for _ in range(3)][-1] == "slow"


def test_a_cancelled_call_gets_no_reply(server):
    server.send(call("wait", "long", seconds=600, label="x"))
    wait_until(lambda: "x started" in text(server.ask(call("seen"))))
    assert server.ask(call("add", "long", a=1, b=1))["error"]["code"] == -32600  # the id is taken
    server.send(old("notifications/cancelled", None, requestId="long"))
    wait_until(lambda: "x cancelled" in text(server.ask(call("seen"))))


def test_text_is_utf8_whatever_the_console_is():
    with Stdio(env={**os.environ, "PYTHONIOENCODING": "cp1252", "PYTHONUTF8": "0"}) as server:
        line = json.dumps(call("echo", text="Đ✓"), ensure_ascii=False).encode()
        assert text(server.ask(line + b"\n")) == "Đ✓"


def test_files_work_in_place_of_pipes(tmp_path):
    requests = [initialize(), *(old("tools/call", n, name="add", arguments={"a": n, "b": 0}) for n in range(1, 3000))]
    (tmp_path / "in").write_text("\n".join(map(json.dumps, requests)))  # the last line has no end
    with open(tmp_path / "in") as source, open(tmp_path / "out", "w") as sink:
        subprocess.run([sys.executable, SAMPLE], stdin=source, stdout=sink, check=True, timeout=WAIT)
    replies = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert {reply["id"]: int(text(reply)) for reply in replies if reply["id"]} == {n: n for n in range(1, 3000)}


def test_replies_go_to_a_file_while_stderr_is_a_pipe(tmp_path):
    program = "from ferrule import Server; print('early'); Server('a').run(); print('late \\ud800')"
    with open(tmp_path / "out", "wb") as output:
        request = json.dumps(initialize()).encode() + b"\n"
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, input=request, stdout=output, stderr=subprocess.PIPE)
    assert done.stderr.split() == [b"early", b"late", rb"\ud800"]
    assert json.loads((tmp_path / "out").read_bytes())["result"]["serverInfo"]["name"] == "a"


def test_at_end_of_input_quick_calls_are_answered_and_the_process_ends(tmp_path):
    with Stdio(env={**os.environ, "FAREWELL": str(tmp_path / "farewell")}) as server:
        listen = new("subscriptions/listen", "listen", notifications={"toolsListChanged": True})
        assert server.ask(listen)["method"] == "notifications/subscriptions/acknowledged"
        assert text(server.ask(call("leave_work_behind"))) == "left"
        server.send(call("block", "quick", seconds=0.3), call("block", "stuck", seconds=600))
        server.process.stdin.close()
        replies = {reply["id"]: reply for reply in (server.read() for _ in range(3))}
        assert server.process.wait(WAIT) == 0
    assert replies["listen"]["result"]["resultType"] == "complete"
    assert text(replies["quick"]) == "woke"
    assert "shut down" in replies["stuck"]["error"]["message"]
    assert (tmp_path / "farewell").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_a_signal_lets_an_abandoned_function_finish_its_write(tmp_path):
    with Stdio() as server:
        server.send(call("block", "gone", seconds=0.8, then_write=str(tmp_path / "file")))
        server.ask(call("block", seconds=0.1))
        server.send(old("notifications/cancelled", None, requestId="gone"))
        server.ask(old("ping"))
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(WAIT) == 0
    assert (tmp_path / "file").read_text() == "written"


def test_a_client_that_does_not_read_costs_bounded_memory_and_loses_nothing():
    count = 3000
    with Stdio(reading=False) as server:
        requests = [call("echo", n, text="x", times=100_000) for n in range(count)]
        threading.Thread(target=server.send, args=requests, daemon=True).start()
        time.sleep(1.5)
        assert psutil.Process(server.process.pid).memory_info().rss < 120 * MIB
        assert {json.loads(server.process.stdout.readline())["id"] for _ in range(count)} == set(range(count))


def test_serving_stdio_loads_no_heavy_library():
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", SAMPLE],
        input=json.dumps(new("tools/list")) + "\n" + json.dumps(call("add", 2, a=1, b=1)),
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}
    assert len(ran.stdout.splitlines()) == 2
    assert "msgspec" in loaded
    assert not loaded & {"aiohttp", "click", "jsonschema_rs", "pydantic", "rich", "sqlite3", "starlette", "uvicorn"}


@pytest.mark.skipif(sys.platform == "win32", reason="a socket can't be a standard stream there")
def test_one_socket_serves_as_both_input_and_output():
    """As under inetd, systemd and socat."""
    ours, theirs = socket.socketpair()
    with ours, theirs, subprocess.Popen([sys.executable, SAMPLE], stdin=theirs, stdout=theirs):
        ours.settimeout(WAIT)
        with ours.makefile("rw") as wire:
            try:
                for number in range(3):
                    print(json.dumps(call("add", a=number, b=1)), file=wire, flush=True)
                    assert text(json.loads(wire.readline())) == str(number + 1)
            finally:
                ours.shutdown(socket.SHUT_RDWR)
