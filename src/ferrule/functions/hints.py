"""Type hints to shapes."""

import os
import re
import typing
from collections import abc, deque
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, ForwardRef, Literal, TypeVar, get_args, get_origin
from uuid import UUID
lazy from pathlib import Path

from msgspec import NODEFAULT, UnsetType

from ferrule.functions import classes, constraints
from ferrule.functions.classes import HIDDEN, Declared
from ferrule.functions.constraints import Refined
from ferrule.functions.docstrings import parse_docstring
from ferrule.functions.encoding import to_json
from ferrule.functions.problems import Invalid
from ferrule.functions.records import Field, Record
from ferrule.functions.scope import Scope, source_of
from ferrule.functions.shapes import ANYTHING, PLAIN, Array, Choice, Mapping, Scalar, Shape, Tuple
from ferrule.functions.unions import Alternatives, Recursive
from ferrule.protocol.errors import DefinitionError
from ferrule.protocol.jsonrpc import decode
lazy from ferrule.functions.pydantic_types import pydantic_shape


def _finite(number: Decimal) -> Decimal:
    if not number.is_finite():
        raise ValueError(f"expected a finite number, got {number}")
    return number


def _simple_shapes(output: bool) -> dict[Any, Shape]:
    def timely(hint: type, example: str, name: str) -> Scalar:
        # Clients check a result's formats, and these have no room for naive times or for fractions of a second.
        return Scalar(hint, "string", example) if output else Scalar(hint, "string", example, format=name)

    decimal = Alternatives([Scalar(Decimal, "number"), Scalar(Decimal, "string", 'its digits, such as "12.50"')])
    return {
        **{shape.hint: shape for shape in PLAIN.values()},
        None: PLAIN["null"],
        Any: ANYTHING,
        object: ANYTHING,
        bytes: Scalar(bytes, "string", "base64 text", contentEncoding="base64"),
        bytearray: Scalar(bytearray, "string", "base64 text", contentEncoding="base64"),
        UUID: Scalar(UUID, "string", "a UUID", format="uuid"),
        date: Scalar(date, "string", 'a date such as "2026-01-31"', format="date"),
        datetime: timely(datetime, 'a date and time such as "2026-01-31T09:30:00Z"', "date-time"),
        time: timely(time, 'a time such as "09:30:00"', "time"),
        timedelta: timely(timedelta, 'an ISO 8601 duration such as "PT1H30M"', "duration"),
        Decimal: Refined(PLAIN["string"], limits={"pattern": "^-?[0-9]"})
        if output
        else Refined(decimal, steps=[_finite]),
    }


_SIMPLE = {output: _simple_shapes(output) for output in (False, True)}
_ARRAYS: dict[Any, type] = {
    **{container: container for container in (list, tuple, set, frozenset, deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
}
_QUALIFIERS = ("Required", "NotRequired", "ReadOnly", "Final")
_MAX_KNOWN = 4096
_known: dict[tuple[Any, bool], Shape] = {}


class Translator:
    """Makes the shapes of arguments, or with `output`, of results. Those only check, and run none of the user's code.

    Raises NameError while a name isn't defined yet, and TypeError for a type that JSON can't carry.
    """

    def __init__(self, scope: Scope, *, output: bool = False) -> None:
        self.scope = scope
        self.output = output
        self.variables: dict[Any, Shape] = {}
        self.named: dict[Any, Shape] = {}

    def field(self, declared: Declared, description: str, owner: str) -> Field:
        try:
            return self._field(declared, description)
        except (TypeError, SyntaxError, re.error, Invalid, DefinitionError) as error:
            raise DefinitionError(f"{owner}, `{declared.name}`: {error}") from error

    def remember(self) -> None:
        """Share the classes' shapes with later translations. Only once all went well are they sure to be whole."""
        if len(_known) > _MAX_KNOWN:
            _known.clear()
        for key, shape in self.named.items():
            if isinstance(key, type):
                _known[key, self.output] = shape

    def _field(self, declared: Declared, description: str) -> Field:
        name, key, hint, default = declared.name, declared.key, declared.hint, declared.default
        hint, fill = self.scope.resolve(hint), None
        if constraints.is_pydantic_field(default):
            hint, default = Annotated[hint, default], NODEFAULT
        for note in getattr(hint, "__metadata__", ()):
            description = constraints.keywords_in([note]).get("description", description)
            if constraints.is_pydantic_field(note) and not self.output:
                key = note.validation_alias if isinstance(note.validation_alias, str) else key
                if default is NODEFAULT and not note.is_required():
                    default = HIDDEN if note.default_factory else note.default
                    fill = partial(note.get_default, call_default_factory=True)
        shown = HIDDEN if self.output or default is NODEFAULT or _marks_absence(default) else default
        return Field(name, key, self.shape(hint), default is NODEFAULT, shown, description, fill)

    def shape(self, hint: Any) -> Shape:
        if (type(hint) is type or hint is None or hint is Any) and (simple := _SIMPLE[self.output].get(hint)):
            return simple
        if isinstance(hint, (str, ForwardRef)):
            # Only through such a name can a plain alias hold itself.
            name = source_of(hint)
            target = self.scope.resolve(hint)
            if isinstance(target, type):
                return self.shape(target)
            return self.named_shape((name, id(self.scope.module), *self.variables.values()), name, self.shape, target)
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self._annotated(arguments[0], arguments[1:])
        if origin is UnionType:
            members = [self.shape(member) for member in arguments if not _marks_absence(member)]
            return members[0] if len(members) == 1 else Alternatives(members)
        if origin is Literal:
            return _choice(arguments)
        if isinstance(hint, TypeVar):
            bound: Any = typing.Union[hint.__constraints__ or (hint.__bound__ or Any,)]  # noqa: UP007
            return self.variables.get(hint) or self.shape(bound)
        if isinstance(hint, typing.NewType):
            return self.shape(hint.__supertype__)
        if getattr(origin, "_name", None) in _QUALIFIERS:
            return self.shape(arguments[0] if arguments else Any)
        if not isinstance(origin, type) and not is_alias(origin):
            if hint is typing.LiteralString:
                return PLAIN["string"]
            raise TypeError(f"{hint!r} is not a type that JSON can carry")
        return self._container(origin, arguments, hint) or self._defined(origin, arguments, hint)

    def _annotated(self, hint: Any, metadata: Iterable[Any]) -> Shape:
        notes = constraints.flatten(metadata)
        if any(map(constraints.needs_pydantic, notes)):
            checks = [note for note in notes if not constraints.is_pydantic_field(note)]
            shape = pydantic_shape(Annotated[self.scope.resolve(hint), *checks], self)
            return Refined(shape, constraints.keywords_in(notes))
        return constraints.refine(self.shape(hint), notes, output=self.output)

    def _container(self, origin: Any, arguments: tuple[Any, ...], hint: Any) -> Shape | None:
        if origin is list and arguments and not self.output and getattr(arguments[0], "__pydantic_complete__", False):
            # One call of pydantic for the whole list is several times quicker than one for each model.
            return pydantic_shape(GenericAlias(list, arguments), self)
        if origin is tuple and hasattr(hint, "__args__") and ... not in arguments:
            return Tuple([self.shape(item) for item in arguments])
        if origin in _ARRAYS:
            return Array(self.shape(arguments[0] if arguments else Any), list if self.output else _ARRAYS[origin])
        if origin in (dict, frozendict, abc.Mapping, abc.MutableMapping) or (self.output and _is_dict_subclass(origin)):
            key, value = map(self.shape, arguments if len(arguments) == 2 else (Any, Any))
            if key is not ANYTHING and not {"string", "integer", "number"}.issuperset(key.kinds):
                raise TypeError(f"the keys of {hint} must be text or numbers")
            mapping = Mapping(key, value)
            return Refined(mapping, steps=[frozendict]) if origin is frozendict and not self.output else mapping
        return None

    def _defined(self, origin: Any, arguments: tuple[Any, ...], hint: Any) -> Shape:
        """A class or a `type` alias."""
        if hint is origin and (known := _known.get((origin, self.output))):
            return known
        if hasattr(origin, "__get_pydantic_core_schema__") or hasattr(origin, "__pydantic_validator__"):
            return self.named_shape(hint, origin.__name__, pydantic_shape, hint, self)
        shapes = [self.shape(argument) for argument in arguments]
        # `Tree[T]` inside `Tree[int]` is `Tree[int]` again, and is known by the very shape that T stands for.
        return self.named_shape((origin, *shapes) if shapes else origin, origin.__name__, self._enter, origin, shapes)

    def named_shape(self, key: Any, name: str, build: Callable[..., Shape], *arguments: Any) -> Shape:
        if key not in self.named:
            itself = self.named[key] = Recursive(name)
            itself.inner = build(*arguments)
            if not itself.mentioned:
                self.named[key] = itself.inner
        elif isinstance(found := self.named[key], Recursive):
            found.mentioned = True
        return self.named[key]

    def _enter(self, origin: Any, arguments: list[Shape]) -> Shape:
        inside = Translator(Scope(origin, self.scope), output=self.output)
        inside.scope.capture()
        inside.named = self.named
        inside._bind_variables(origin, arguments)
        return inside.shape(origin.__value__) if is_alias(origin) else inside._class(origin)

    def _bind_variables(self, origin: Any, arguments: list[Shape]) -> None:
        self.variables |= zip(getattr(origin, "__parameters__", ()), arguments, strict=False)
        for base in getattr(origin, "__orig_bases__", ()):
            if classes.has_fields(parent := get_origin(base) or base):
                self._bind_variables(parent, [self.shape(argument) for argument in get_args(base)])

    def _class(self, cls: Any) -> Shape:
        if issubclass(cls, os.PathLike):
            return Refined(PLAIN["string"], steps=[] if self.output else [Path if cls is os.PathLike else cls])
        description, documented = parse_docstring(classes.docstring_of(cls))
        shape: Shape
        if issubclass(cls, Enum):
            shape = _choice(dict.fromkeys(cls.__members__.values()))
        elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
            hints = self._hints(cls)
            items = [self.shape(hints.get(name, Any)) for name in cls._fields]
            shape = Tuple(items, tuple if self.output else cls._make)
        elif classes.has_fields(cls):
            declared = classes.fields_of(cls, self._hints(cls), output=self.output)
            fields = [self.field(field, documented.get(field.name, ""), cls.__name__) for field in declared]
            extra = None if (others := classes.extra_items_of(cls)) is None else self.shape(others)
            if self.output:
                shape = Record(fields, extra=extra or ANYTHING, output=True)
            else:
                shape = Record(fields, classes.constructor_of(cls), extra)
        else:
            raise TypeError(
                f"JSON can't carry the type {cls.__name__}. Use plain types, a dataclass or a pydantic model."
            )
        return Refined(shape, {"description": description}) if description else shape

    def _hints(self, cls: type) -> dict[str, Any]:
        nested = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
        return typing.get_type_hints(cls, localns=self.scope.local_names() | nested, include_extras=True)


def is_alias(hint: Any) -> bool:
    """Made by a `type` statement, or by its equivalent in typing_extensions."""
    return type(hint).__name__ == "TypeAliasType"


def _marks_absence(hint: Any) -> bool:
    return hint is UnsetType or isinstance(hint, sentinel)


def _is_dict_subclass(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, dict) and not classes.has_fields(cls)


def _choice(values: Iterable[Any]) -> Choice:
    options = [
        (value if type(value) in (str, int, bool, NoneType) else decode(to_json(value)), value) for value in values
    ]
    if not options:
        raise TypeError("an enum with no members has no value to send")
    return Choice(options)
