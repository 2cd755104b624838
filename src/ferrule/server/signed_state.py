"""The explicit way to ask: return `InputRequired`, and be called again with the answers and the state."""

import os
import time
from collections.abc import Mapping
from typing import Any
lazy import base64
lazy import hmac

from msgspec import Struct, field

from ferrule.handler import Request, Result
from ferrule.protocol.errors import CannotAsk
from ferrule.protocol.jsonrpc import Json, decode, encode
from ferrule.store.base import Store
lazy from ferrule.calls.parking import fingerprint, invalid_state
lazy from ferrule.protocol.questions import missing_capability

_PREFIX = "ferrule-state1."


class InputRequired(Struct):
    """`questions` are by key, from `question.form` and its like. `state` is any JSON value: signed, but not secret."""

    questions: Mapping[str, Json] = field(default_factory=dict)
    state: Any = None


class StateSigner:
    """Without a key of the user's, processes that share a store agree on one through it."""

    def __init__(self, key: str | bytes | None, store: Store, ttl: float) -> None:
        self._key = key.encode() if isinstance(key, str) else key
        self._store = store
        self._ttl = ttl

    async def _signature(self, request: Request, payload: str) -> bytes:
        while (key := self._key or await self._store.get("state-key")) is None:
            await self._store.swap("state-key", None, os.urandom(32))
        return hmac.digest(key, f"{fingerprint(request)}.{payload}".encode(), "sha256").hex().encode()

    async def ask(self, request: Request, required: InputRequired) -> Result:
        for question in required.questions.values():
            if missing := missing_capability(question, request.capabilities):
                raise CannotAsk.without(missing)
        payload = base64.urlsafe_b64encode(encode([time.time() + self._ttl, required.state])).decode()
        state = f"{_PREFIX}{payload}.{(await self._signature(request, payload)).decode()}"
        asked = {"inputRequests": dict(required.questions)} if required.questions else {}
        return {"resultType": "input_required", **asked, "requestState": state}

    async def read(self, request: Request) -> Any:
        state = request.text("requestState")
        payload, _, signature = state.removeprefix(_PREFIX).rpartition(".")
        if not state.startswith(_PREFIX) or not hmac.compare_digest(
            signature.encode(), await self._signature(request, payload)
        ):
            raise invalid_state()
        expires, value = decode(base64.urlsafe_b64decode(payload))
        if expires < time.time():
            raise invalid_state()
        return value
