"""What a launch puts off must be there when it is needed, and a program must not be able to tell."""

import subprocess
import sys

import pytest

from tests.support import need_program
from tests.wire import Stdio, call, text, wait_until

LEAKY = """
import os, resource, sys
from ferrule import Server

app = Server("leaky")
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

@app.tool
def leak():
    while True:
        os.open(os.devnull, os.O_RDONLY)

@app.tool(timeout=5)
async def pair(a: int) -> list[int]:
    return [a, a]

@app.tool
def has_settled() -> bool:
    return "ssl" in sys.modules

app.run()
"""

OVER_TLS = """
from ferrule import Server
import asyncio, socket, ssl, sys

async def main():
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    serving.load_cert_chain(sys.argv[1])
    server = await asyncio.start_server(lambda _, writer: writer.write(b"hello\\n"), "127.0.0.1", ssl=serving)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    await writer.start_tls(ssl.create_default_context(cafile=sys.argv[1]), server_hostname="localhost")
    print(await reader.readline(), writer.get_extra_info("ssl_object") is not None)

asyncio.run(main())
"""


def printed(program, *arguments):
    return subprocess.check_output([sys.executable, "-c", program, *arguments], text=True).strip()


def test_a_launch_loads_no_tls_and_leaves_the_settings_as_they_were():
    program = """
from ferrule import Server
import sys
print({"ssl", "_ssl", "tokenize", "typing_extensions", "uvloop"} & sys.modules.keys(), sys.get_lazy_imports())
import ssl, typing_extensions
print(ssl.__file__.endswith("ssl.py"), typing_extensions.__name__)
"""
    assert printed(program).splitlines() == ["set() normal", "True typing_extensions"]


@pytest.mark.parametrize(
    "beforehand",
    [
        "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "sys.set_lazy_imports_filter(lambda *_: True)",
    ],
)
def test_a_program_with_threads_or_its_own_settings_gets_plain_imports(beforehand):
    program = f"import sys\n{beforehand}\nfrom ferrule import Server\nprint('_ssl' in sys.modules)"
    assert printed(program) == "True"


def test_asyncio_still_speaks_tls(tmp_path):
    pem = tmp_path / "localhost.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    made = subprocess.run([need_program("openssl"), *request.split(), "-keyout", "-"], capture_output=True, check=True)
    pem.write_bytes(made.stdout)
    assert printed(OVER_TLS, pem) == r"b'hello\n' True"


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on descriptors to lower")
def test_a_server_that_runs_out_of_descriptors_still_answers_and_logs():
    with Stdio("-c", LEAKY) as server:
        wait_until(lambda: text(server.ask(call("has_settled"))) == "true")
        assert server.ask(call("leak"))["result"]["isError"]
        assert text(server.ask(call("pair", a=1))) == "[1,1]"
        assert "Too many open files" in server.stderr
        assert "Logging error" not in server.stderr
