import json
import shlex
import urllib.error
import urllib.request

import pytest

from ferrule import Client
from tests.cli.commands import FERRULE, SHOP, ferrule
from tests.support import free_port, http_server

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}) + "\n"
TWO = 'from ferrule import Server\na, b = Server("first"), Server("second")\n'


def served_name(*arguments, **options):
    (line,) = ferrule("run", *arguments, input=INITIALIZE, **options).stdout.splitlines()
    return json.loads(line)["result"]["serverInfo"]["name"]


@pytest.fixture
def write(tmp_path):
    def write(source, name="app.py", encoding="utf-8"):
        (tmp_path / name).write_bytes(source.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("target", [SHOP, "bundled:math"])
def test_launch_imports_only_what_serving_needs(target):
    done = ferrule("run", target, input=INITIALIZE, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "result" in json.loads(done.stdout)
    assert "ferrule.server.loading" in imported
    assert not imported & {"rich", "pint", "aiohttp", "uvicorn", "ferrule.client", "ferrule.cli.call"}


def test_a_file_sees_the_world_as_a_script_does(write):
    write("NAME = 'neighbour'", "helper.py")
    source = """from __future__ import annotations
import dataclasses, json, os, sys, helper
from ferrule import Server
@dataclasses.dataclass
class Row:
    id: int
os.write(1, b"noise")
app = alias = Server(json.dumps([helper.NAME, sys.argv[1:], sys.stdin.read()]))
if __name__ == "__main__":
    sys.exit(3)
"""
    file = write(source.replace("\n", "\r\n"), "mailbox.py", "utf-8-sig")
    name = served_name(file, "-x", "--colour=red", "--", "--port", "1")
    assert json.loads(name) == ["neighbour", ["-x", "--colour=red", "--port", "1"], ""]


@pytest.mark.parametrize(
    ("source", "suffix"),
    [
        (TWO, ":b"),
        (TWO + "b.run(port=1)", ""),
        (TWO + "def make(): return b", ":make"),
        (TWO + "def main(): b.run()", ":main"),
    ],
)
def test_choosing_the_server(write, source, suffix):
    assert served_name(f"{write(source)}{suffix}") == "second"


@pytest.mark.parametrize(
    ("source", "suffix", "status", "message"),
    [
        (TWO, "", 2, "app.py:a or app.py:b"),
        (TWO, ":c", 2, "nothing called 'c'. Use app.py:a or app.py:b"),
        ("x = 1", "", 2, "no server at its top level"),
        ("x = 1", ":x", 2, "is not a Server"),
        ("def f(:", "", 1, "SyntaxError"),
        ("\nimport absent_library", "", 1, "line 2, in <module>\n    import absent_library\nModuleNotFoundError"),
    ],
)
def test_files_that_cannot_be_served(write, source, suffix, status, message):
    done = ferrule("run", f"app.py{suffix}", status=status, cwd=write(source).parent)
    assert message in done.stderr
    assert "loading.py" not in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["math", "--port", "0", "--host", "192.0.2.1"], "won't listen on '192.0.2.1'"),
        (["math", "--workers", "2"], "need --port"),
        (["math", "extra"], "Usage: ferrule run math"),
        (["mth"], "Did you mean math?"),
        (["bundled:mth"], "math"),
        ([], "Name a TARGET"),
    ],
)
def test_wrong_usage(arguments, message):
    assert message in ferrule("run", *arguments, status=2).stderr


def test_a_bundled_server_has_its_own_help():
    assert ferrule("run", "math", "--help").stdout.startswith("Usage: ferrule run math")


def post(url, headers):
    request = urllib.request.Request(url, INITIALIZE.encode(), {"Content-Type": "application/json", **headers})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


def test_allowed_hosts_and_origins(shop_url):
    assert post(shop_url, {"Host": "shop.test", "Origin": "https://page.test"}) == 200
    assert post(shop_url, {"Host": "other.test"}) == 403


def test_a_bare_handler_keeps_its_authentication(write):
    source = """import ferrule
class Nobody:
    async def admit(self, exchange):
        await exchange.reply(b"", status=401)
        return False
async def handler(request):
    return {}
ferrule.serve(handler, auth=Nobody())
"""
    port = free_port()
    with http_server([*FERRULE, "run", write(source), "--port", port], port):
        assert post(f"http://127.0.0.1:{port}/mcp", {}) == 401


async def order_three(target, protocol):
    async with Client(target, protocol=protocol, on_elicit=lambda question: {"quantity": 3}) as client:
        return (await client.call_tool("order")).text


async def test_a_url_is_bridged_to_stdio(shop_url):
    assert await order_three([*FERRULE, "run", shop_url], "2025-06-18") == "3 small"


async def test_a_command_of_an_older_revision_is_bridged_to_workers():
    port = free_port()
    command = "cmd:" + shlex.join([*FERRULE, "run", SHOP])
    with http_server([*FERRULE, "run", command, "--protocol", "2025-11-25", "--port", port, "--workers", 2], port):
        for protocol in ("2026-07-28", "2025-11-25"):
            assert await order_three(f"http://127.0.0.1:{port}/mcp", protocol) == "3 small"
