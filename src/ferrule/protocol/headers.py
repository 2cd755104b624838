"""The HTTP headers that mirror a request's body, so that a proxy can route without parsing it."""

import re
from collections.abc import Iterator
from typing import Any
lazy import base64

from ferrule.protocol import names
from ferrule.protocol.errors import HEADER_MISMATCH, ProtocolError
from ferrule.protocol.jsonrpc import Json, as_object

# For each header, the path of its argument.
HeaderParams = dict[str, tuple[str, ...]]
RawHeaders = dict[bytes, bytes]

_NAMED_BY = {**names.CALL_TARGETS, "tasks/get": "taskId", "tasks/update": "taskId", "tasks/cancel": "taskId"}
_MARK = "x-mcp-header"
_OPEN, _CLOSE = "=?base64?", "?="
_DATA_KEYWORDS = ("const", "default", "enum", "examples")


def header_params(schema: Any) -> HeaderParams:
    """The arguments that a tool's input schema marks as headers. Raises `ValueError` if it breaks the rules."""
    found: HeaderParams = {}
    for path, marked in _marked_schemas(schema, ()):
        name, kind = marked[_MARK], marked.get("type")
        kinds = [each for each in (kind if isinstance(kind, list) else [kind]) if each != "null"]
        if not isinstance(name, str) or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError(f"{_MARK} {name!r} isn't a valid header name")
        if not path:
            raise ValueError(f"{_MARK} {name!r} isn't on a property that only `properties` lead to")
        if not kinds or any(each not in ("string", "integer", "boolean") for each in kinds):
            raise ValueError(f"{_MARK} {name!r} isn't on a string, an integer or a boolean")
        if f"mcp-param-{name.lower()}" in map(str.lower, found):
            raise ValueError(f"{_MARK} {name!r} is used twice")
        found[f"Mcp-Param-{name}"] = path
    return found


def _marked_schemas(schema: Any, path: tuple[str, ...] | None) -> Iterator[tuple[tuple[str, ...] | None, Json]]:
    if isinstance(schema, list):
        for member in schema:
            yield from _marked_schemas(member, None)
    for keyword, value in as_object(schema).items():
        if keyword == _MARK:
            yield path, schema
        elif keyword == "properties":
            for name, member in as_object(value).items():
                yield from _marked_schemas(member, None if path is None else (*path, name))
        elif isinstance(value, (dict, list)) and keyword not in _DATA_KEYWORDS:
            yield from _marked_schemas(value, None)


def mirror(method: str, params: Json, marked: HeaderParams) -> dict[str, str]:
    headers = {"MCP-Protocol-Version": names.VERSION, "Mcp-Method": method}
    if method in _NAMED_BY:
        headers["Mcp-Name"] = _encode(_as_text(params.get(_NAMED_BY[method], "")))
    for header, path in marked.items():
        if (value := _argument(params, path)) is not None:
            headers[header] = _encode(_as_text(value))
    return headers


def check_version(headers: RawHeaders, version: str) -> None:
    if headers.get(b"mcp-protocol-version") != version.encode():
        raise _mismatch("MCP-Protocol-Version", headers, version)


def check_standard(headers: RawHeaders, method: str, params: Json) -> None:
    if headers.get(b"mcp-method") != method.encode():
        raise _mismatch("Mcp-Method", headers, method)
    if method in _NAMED_BY:
        name = params.get(_NAMED_BY[method])
        if isinstance(name, str) and _decode(headers.get(b"mcp-name")) != name:
            raise _mismatch("Mcp-Name", headers, name)


def check_params(headers: RawHeaders, params: Json, marked: HeaderParams) -> None:
    for header, path in marked.items():
        sent, value = headers.get(header.lower().encode()), _argument(params, path)
        if sent is None and value is None:
            continue
        text = _decode(sent)
        if text is not None and type(value) in (int, float):
            text = re.sub(r"\.0+$", "", text)
        if value is None or text != _as_text(value):
            raise _mismatch(header, headers, value)


def _mismatch(header: str, headers: RawHeaders, expected: Any) -> ProtocolError:
    sent = headers.get(header.lower().encode())
    found = "is missing" if sent is None else f"is {sent.decode('latin-1')!r:.200}"
    return ProtocolError(HEADER_MISMATCH, f"The header {header} {found}, but the body says {expected!r:.200}.")


def _argument(params: Json, path: tuple[str, ...]) -> Any:
    value = params.get("arguments")
    for name in path:
        value = as_object(value).get(name)
    return value


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _encode(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith(_OPEN):
        return text
    return _OPEN + base64.b64encode(text.encode()).decode() + _CLOSE


def _decode(value: bytes | None) -> str | None:
    """`None` when the header is missing or malformed."""
    if value is None:
        return None
    try:
        text = value.decode("ascii")
        if text.startswith(_OPEN) and text.endswith(_CLOSE):
            return base64.b64decode(text[len(_OPEN) : -len(_CLOSE)], validate=True).decode()
    except ValueError:
        return None
    return text
