"""The fields of dataclasses, attrs classes, TypedDicts and msgspec Structs."""

import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Never, NoExtraItems, NotRequired, Required, get_args, get_origin
lazy from dataclasses import MISSING, InitVar, fields

from msgspec import NODEFAULT, UNSET, Struct
lazy from attr import NOTHING, Factory

from ferrule.functions.scope import signature_of

# A default that exists but can't be shown: it comes from a factory.
HIDDEN = UNSET


class Declared(Struct):
    """A field or parameter as the user wrote it. `name` is its keyword in the call, and `key` its name in JSON."""

    name: str
    key: str
    hint: Any
    default: Any


def has_fields(cls: type) -> bool:
    marks = ("__dataclass_fields__", "__attrs_attrs__", "__required_keys__", "__struct_fields__")
    return any(hasattr(cls, mark) for mark in marks)


def fields_of(cls: Any, hints: dict[str, Any], *, output: bool) -> Iterator[Declared]:
    """Those that the constructor takes, or for `output`, those that are sent."""
    if issubclass(cls, Struct):
        yield from _struct_fields(cls, hints)
    elif issubclass(cls, dict):
        for name, hint in hints.items():
            marker = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
            # `__required_keys__` doesn't see markers inside string annotations.
            required = marker is Required or (marker is not NotRequired and name in cls.__required_keys__)
            yield Declared(name, name, hint, NODEFAULT if required else HIDDEN)
    elif hasattr(cls, "__attrs_attrs__"):
        for field in cls.__attrs_attrs__:
            if not field.name.startswith("_") if output else field.init:
                default = HIDDEN if type(field.default) is Factory else field.default
                hint = hints.get(field.name, field.type or Any)
                key = field.name if output else field.alias
                yield Declared(key, key, hint, NODEFAULT if default is NOTHING else default)
    else:
        yield from _dataclass_fields(cls, hints, output)


def _dataclass_fields(cls: Any, hints: dict[str, Any], output: bool) -> Iterator[Declared]:
    stored = fields(cls)
    for name, field in cls.__dataclass_fields__.items():
        hint = hints.get(name, Any)
        only_passed = isinstance(hint, InitVar)
        if field in stored if output else field.init and (only_passed or field in stored):
            default = field.default if field.default_factory is MISSING else HIDDEN
            yield Declared(name, name, hint.type if only_passed else hint, NODEFAULT if default is MISSING else default)


def _struct_fields(cls: type[Struct], hints: dict[str, Any]) -> Iterator[Declared]:
    config = cls.__struct_config__
    if config.array_like:
        raise TypeError(f"{cls.__name__} is array_like, so its fields have no names")
    if config.tag_field is not None:
        yield Declared("__tag__", config.tag_field, Literal[config.tag], NODEFAULT)
    parameters = signature_of(cls).parameters
    for name, key in zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True):
        default = parameters[name].default
        yield Declared(name, key, hints[name], NODEFAULT if default is inspect.Parameter.empty else default)


def extra_items_of(cls: Any) -> Any:
    """The type of a TypedDict's undeclared keys, if it or a base allows any."""
    if (own := getattr(cls, "__extra_items__", NoExtraItems)) is not NoExtraItems or getattr(cls, "__closed__", False):
        return None if own in (NoExtraItems, Never) else own
    return next(filter(None, map(extra_items_of, getattr(cls, "__orig_bases__", ()))), None)


def constructor_of(cls: type) -> Callable[..., Any] | None:
    if issubclass(cls, Struct):
        return lambda __tag__=None, **fields: cls(**fields)
    return None if issubclass(cls, dict) else cls


def docstring_of(cls: type) -> str:
    """Its own, and not the signature that a dataclass or NamedTuple is given in place of one."""
    text = cls.__dict__.get("__doc__")
    return text if isinstance(text, str) and not text.startswith(f"{cls.__name__}(") else ""
