"""Every request here goes to a loopback site that the test itself serves."""

import asyncio
import gzip
import io
import re
import sys
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from reportlab.pdfgen.canvas import Canvas

from ferrule import Client, DefinitionError
from ferrule.servers.web import create
from tests.servers.driving import Tools
from tests.servers.sites import closed_port, site

ARTICLE = """<html><head><title>Guide</title><style>p {color: red}</style></head><body>
<nav><a href="/">Menu</a></nav><main><h1>天气 guide</h1><script>track()</script>
<p>See <a href="../next">the next_page</a>.<pre>if x:\n    y()</pre>
<table><tr><th>a<th>b<tr><td>1<td>2</table></main><footer>Imprint</footer></body></html>"""
RUSSIAN = "Сегодня в Москве ожидается тёплая погода, а вечером пройдёт небольшой дождь. Не забудьте взять зонт."
CHINESE = "今天北京天气晴朗，适合出门散步。"


@asynccontextmanager
async def serving(*args):
    async with Client(create(list(args))) as client:
        yield Tools(client)


@asynccontextmanager
async def fetching(handler, *args):
    async with site(handler) as (url, requests), serving("--allow-address", "127.0.0.1", *args) as tools:
        yield tools, url, requests


def reply(body, kind="text/html", status=200, **headers):
    async def handler(request):
        return web.Response(body=body, status=status, headers={"Content-Type": kind, **headers})

    return handler


async def test_a_page_becomes_markdown():
    async with fetching(reply(ARTICLE.encode())) as (tools, url, _):
        text = await tools.fetch(url=f"{url}/docs/guide/")
        assert await tools.fetch(url=url, raw=True) == ARTICLE
    assert text.startswith(f"# 天气 guide\n\nSee [the next_page]({url}/docs/next).")
    assert "```\nif x:\n    y()\n```" in text and "| 1 | 2 |" in text
    assert not re.search("Menu|track|Imprint|color", text)


@pytest.mark.parametrize(
    ("text", "encoding", "kind", "meta"),
    [
        (RUSSIAN, "windows-1251", "text/html", ""),
        (RUSSIAN, "koi8-r", "text/html; charset=koi8-r", ""),
        (CHINESE, "gbk", "text/html", '<meta charset="gbk">'),
        (CHINESE, "utf-8-sig", "text/html; charset=nonsense", ""),
    ],
    ids=["undeclared", "header", "meta", "bom"],
)
async def test_encodings(text, encoding, kind, meta):
    body = f"<html><head>{meta}</head><body><p>{text}</p></body></html>".encode(encoding)
    async with fetching(reply(body, kind)) as (tools, url, _):
        assert await tools.fetch(url=url) == text


async def test_a_long_page_comes_in_parts_from_one_download():
    whole = "".join(f"line {number}\n" for number in range(6000))
    async with fetching(reply(whole.encode(), "text/plain")) as (tools, url, requests):
        seen, offset = "", 0
        while more := re.search(r"\n\[Showing.*offset=(\d+)\.\]$", part := await tools.fetch(url=url, offset=offset)):
            seen, offset = seen + part[: more.start()], int(more[1])
        assert offset and seen + part == whole and len(requests) == 1
        await tools.fetch(url=url)
        assert len(requests) == 2


async def test_pdf_and_images():
    canvas = Canvas(pdf := io.BytesIO())
    canvas.drawString(50, 700, "Annual report")
    canvas.save()
    async with fetching(reply(pdf.getvalue(), "application/pdf")) as (tools, url, _):
        assert await tools.fetch(url=url) == "## Page 1\n\nAnnual report"
    async with fetching(reply(b"GIF89a", "image/gif")) as (tools, url, _):
        [image] = (await tools.client.call_tool("fetch", {"url": url})).content
        assert (image.data, image.mime_type) == (b"GIF89a", "image/gif")


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (reply(b"gone", status=404), "HTTP 404"),
        (reply(b"PK\0\0", "application/zip"), "application/zip"),
        (reply(b"junk", "application/pdf"), "damaged"),
        (reply(b"", status=302, Location="/"), "loop"),
        (reply(b"", status=302, Location="file:///nothing"), "isn't a valid http"),
        (reply(b"not gzip", **{"Content-Encoding": "gzip"}), "garbled"),
        (reply(b"x" * 200_000), "--max-bytes"),
        (reply(gzip.compress(bytes(20_000_000)), **{"Content-Encoding": "gzip"}), "--max-bytes"),
    ],
)
async def test_faults(handler, cause):
    async with fetching(handler, "--max-bytes", "100000") as (tools, url, _):
        assert cause in await tools.refusal("fetch", url=url)


async def test_an_empty_page_says_so():
    async with fetching(reply(b"<div id=app></div>")) as (tools, url, _):
        assert "JavaScript" in await tools.fetch(url=url)


async def test_endless_and_stalled_replies_are_stopped():
    async def handler(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(bytes(65536))
            await asyncio.sleep(30 if request.path == "/stalled" else 0)

    async with fetching(handler, "--max-bytes", "200000", "--timeout", "2") as (tools, url, _):
        assert "--max-bytes" in await tools.refusal("fetch", url=url)
        assert "--timeout" in await tools.refusal("fetch", url=f"{url}/stalled")


@pytest.mark.parametrize("url", ["file:///nothing", "just words", "http://", "http://[", ""])
async def test_only_http_urls(url):
    async with serving() as tools:
        assert "http or https URL" in await tools.refusal("fetch", url=url)


async def test_loopback_is_refused_by_default_by_address_and_by_name():
    async with site(reply(b"private")) as (url, requests), serving() as tools:
        for spelling in (url, url.replace("127.0.0.1", "localhost")):
            assert "--allow-address" in await tools.refusal("fetch", url=spelling)
    assert not requests


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only one loopback address")
async def test_every_redirect_passes_the_address_policy():
    async with site(reply(b"inner"), "127.0.0.2") as (inner, reached):
        redirect = reply(b"", status=302, Location=inner)
        async with fetching(redirect) as (tools, url, _):
            assert "127.0.0.2 is a private" in await tools.refusal("fetch", url=url)
        assert not reached
        async with fetching(redirect, "--allow-address", "127.0.0.2") as (tools, url, _):
            assert await tools.fetch(url=url) == "inner"


async def test_every_redirect_passes_the_host_list():
    async with (
        site(reply(b"inner")) as (inner, reached),
        fetching(reply(b"", status=302, Location=inner), "--allow-host", "LOCALHOST") as (tools, url, requests),
    ):
        assert "--allow-host" in await tools.refusal("fetch", url=url.replace("127.0.0.1", "localhost"))
    assert len(requests) == 1 and not reached


async def test_an_unreachable_site():
    with closed_port() as port:
        async with serving("--allow-address", "127.0.0.1") as tools:
            assert "can't be reached" in await tools.refusal("fetch", url=f"http://127.0.0.1:{port}")


async def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ferrule.servers.web.readable", None)
    async with fetching(reply(b"page")) as (tools, url, _):
        assert "`servers` extra" in await tools.refusal("fetch", url=url)


@pytest.mark.parametrize("args", [["--allow-host", "https://a.test/"], ["--allow-address", "lan"], ["--timeout", "0"]])
def test_wrong_arguments(args):
    with pytest.raises(DefinitionError, match="Usage: ferrule run"):
        create(args)
