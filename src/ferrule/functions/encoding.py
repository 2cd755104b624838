"""Users' values to JSON."""

import os
import re
import sys
from collections.abc import Collection, Mapping
from typing import Any
lazy import math

import msgspec

from ferrule.functions.problems import Invalid, Location


class Unsendable(Invalid):
    """JSON can't hold the value."""


def _simplify(value: Any) -> Any:
    """For the types that msgspec doesn't know."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    if hasattr(value, "__pydantic_serializer__"):
        return value.__pydantic_serializer__.to_python(value, mode="json", by_alias=True, warnings=False)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (tuple, frozenset)):
        raise TypeError(f"a {type(value).__name__} can't be a key in JSON")
    if isinstance(value, Collection):
        return dict(value) if isinstance(value, Mapping) or hasattr(value, "keys") else list(value)
    if type(value).__module__.startswith(("pydantic.", "pydantic_core")):
        return sys.modules["pydantic"].TypeAdapter(type(value)).dump_python(value, mode="json")
    raise TypeError(f"JSON can't hold a value of type {type(value).__name__}")


_encode = msgspec.json.Encoder(enc_hook=_simplify).encode
_pack = msgspec.msgpack.Encoder(enc_hook=_simplify).encode


def to_json(value: Any) -> bytes:
    try:
        data = _encode(value)
        # msgspec writes NaN and the infinities as null, which would change the value without a word.
        if value is not None and data.find(b"null") >= 0 and _may_hold_nan(value):
            _refuse_nan(msgspec.to_builtins(value, enc_hook=_simplify, builtin_types=[msgspec.Raw]), ())
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise unsendable(error) from error
    return data


def unsendable(error: Exception) -> Unsendable:
    if isinstance(error, UnicodeEncodeError):
        return Unsendable(((), "it holds text with a lone surrogate, which isn't valid Unicode"))
    if isinstance(error, RecursionError):
        return Unsendable(((), "it holds itself, or is nested too deeply"))
    return Unsendable(((), str(error)))


def _may_hold_nan(value: Any) -> bool:
    """At C speed: MessagePack keeps a float's bits, and those of NaN and the infinities start alike."""
    try:
        return re.search(rb"\xcb[\x7f\xff][\xf0-\xff]", _pack(value)) is not None
    except OverflowError:
        return True


def _refuse_nan(value: Any, location: Location) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise Unsendable((location, f"JSON can't hold the number {value}"))
    if isinstance(value, dict):
        for key, member in value.items():
            _refuse_nan(member, (*location, str(key)))
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            _refuse_nan(item, (*location, index))
