"""What the servers that call other sites share: bounded requests, plain errors and a cache."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import urlsplit

lazy import aiohttp

from ferrule import ToolError

USER_AGENT = "Mozilla/5.0 (compatible; Ferrule)"
MAX_REPLY_BYTES = 5_000_000


def base_url(text: str) -> str:
    """An option's type. Its message leaves out the URL, which may hold a password."""
    if not text.startswith(("http://", "https://")) or not urlsplit(text).hostname:
        raise ValueError("give a URL that starts with http:// or https://")
    return text.rstrip("/")


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes | None:
    """The body, or None as soon as it proves larger than `limit` once decompressed."""
    if (response.content_length or 0) > limit:
        return None
    body = bytearray()
    async for chunk in response.content.iter_chunked(64 * 1024):
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


async def ask(
    service: str, url: str, query: Mapping[str, str | int], timeout: float, secrets: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """GET from a service that the user chose, through their proxy if any. `secrets` are headers."""
    headers = {"User-Agent": USER_AGENT, "Accept": "application/json", **(secrets or {})}
    try:
        async with (
            aiohttp.ClientSession(trust_env=True, timeout=aiohttp.ClientTimeout(timeout)) as session,
            session.get(url, params=query, headers=headers, allow_redirects=not secrets) as response,
        ):
            body = await read_body(response, MAX_REPLY_BYTES)
    except TimeoutError:
        raise ToolError(f"{service} didn't answer within {timeout:g} s (--timeout). Try again later.") from None
    except aiohttp.ClientError as error:
        # The other errors quote the URL, with any password in it.
        cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        raise ToolError(f"{service} can't be reached: {cause}") from None
    if body is None:
        raise ToolError(f"{service} sent more than {MAX_REPLY_BYTES:,} bytes. Check its URL.")
    return response.status, body


class Cache[T]:
    """Keeps the latest answers for a while. Callers that want the same one at once share a request."""

    def __init__(self, seconds: float, size: int) -> None:
        self._seconds = seconds
        self._size = size
        self._entries: dict[object, tuple[float, asyncio.Future[T]]] = {}

    async def get(self, key: object, load: Callable[[], Awaitable[T]], *, refresh: bool = False) -> T:
        expiry, answer = self._entries.pop(key, (0, None))
        if answer is None or refresh or expiry <= time.monotonic() or _failed(answer):
            expiry, answer = time.monotonic() + self._seconds, asyncio.ensure_future(load())
        self._entries[key] = expiry, answer
        if len(self._entries) > self._size:
            del self._entries[next(iter(self._entries))]
        return await asyncio.shield(answer)


def _failed[T](answer: asyncio.Future[T]) -> bool:
    return answer.done() and (answer.cancelled() or answer.exception() is not None)
