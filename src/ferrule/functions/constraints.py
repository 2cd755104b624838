"""What `Annotated` adds to a type: descriptions and limits, from msgspec, annotated_types or pydantic."""

import operator
import os
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Annotated, Any
lazy import math

from msgspec import Meta

from ferrule.functions.encoding import to_json
from ferrule.functions.problems import Invalid, show
from ferrule.functions.shapes import Definitions, Reading, Shape, construct
from ferrule.functions.unions import Wrapper
from ferrule.protocol.jsonrpc import Json, decode

# Each limit's test and complaint. The three libraries agree on these names.
_LIMITS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "ge": (operator.ge, "must be at least {}"),
    "gt": (operator.gt, "must be greater than {}"),
    "le": (operator.le, "must be at most {}"),
    "lt": (operator.lt, "must be less than {}"),
    "multiple_of": (lambda value, step: Decimal(str(value)) % Decimal(str(step)) == 0, "must be a multiple of {}"),
    "min_length": (lambda value, length: len(value) >= length, "must have a length of at least {}"),
    "max_length": (lambda value, length: len(value) <= length, "must have a length of at most {}"),
    "pattern": (lambda value, pattern: re.search(pattern, value), "must match the pattern {}"),
    "tz": (lambda value, wanted: (value.tzinfo is not None) == wanted, "must have {} time zone offset"),
}
_NUMBER_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
KEYWORDS = {
    "integer": _NUMBER_KEYWORDS,
    "number": _NUMBER_KEYWORDS,
    "string": {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    "array": {"min_length": "minItems", "max_length": "maxItems"},
    "object": {"min_length": "minProperties", "max_length": "maxProperties"},
}


class Refined(Wrapper):
    """A shape with more `keywords` in its schema, `limits` on its value, and `steps` that check or change it."""

    def __init__(
        self,
        inner: Shape,
        keywords: Json | None = None,
        limits: Json | None = None,
        steps: Sequence[Callable[[Any], Any]] = (),
    ) -> None:
        self.inner = inner
        self.keywords = keywords or {}
        self.limits = limits or {}
        self.steps = steps

    def schema(self, definitions: Definitions) -> Json:
        schema = self.inner.schema(definitions)
        # Limits on bytes say nothing of their base64 text.
        if self.limits and "contentEncoding" not in schema:
            for kind in self.kinds:
                for name, keyword in KEYWORDS.get(kind, {}).items():
                    if (limit := self.limits.get(name)) not in (None, math.inf, -math.inf):
                        schema[keyword] = float(limit) if isinstance(limit, Decimal) else limit
        return schema | self.keywords

    def native_hint(self) -> Any:
        if self.steps:
            raise TypeError("has steps of its own")
        inner = self.inner.require_native()
        return Annotated[inner, Meta(**self.limits)] if self.limits else inner

    def read_parts(self, value: Any, reading: Reading) -> Any:
        result = self.inner.read(value, reading)
        for name, limit in self.limits.items():
            if not _within(name, result, limit):
                complaint = _LIMITS[name][1].format(("a" if limit else "no") if name == "tz" else limit)
                raise Invalid(((), f"{complaint}, got {show(value)}"))
        for step in self.steps:
            result = construct(step, result)
        return result


def _within(name: str, value: Any, limit: Any) -> bool:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    try:
        return bool(_LIMITS[name][0](value, limit))
    except TypeError, AttributeError, ArithmeticError:
        # As in JSON Schema, a limit doesn't concern a union's other kinds of value. Times that can't be compared fail.
        return value is None or isinstance(value, (str, list, dict)) or name in KEYWORDS["string"]


def flatten(metadata: Iterable[Any]) -> list[Any]:
    """Open up pydantic's `Field` and annotated_types' groups, such as `Len`."""
    notes = []
    for note in metadata:
        if getattr(note, "__is_annotated_types_grouped_metadata__", False):
            notes += flatten(note)
        else:
            notes += [*flatten(note.metadata), note] if is_pydantic_field(note) else [note]
    return notes


def is_pydantic_field(value: Any) -> bool:
    return type(value).__module__ == "pydantic.fields" and hasattr(value, "metadata")


def needs_pydantic(note: Any) -> bool:
    if type(note).__name__ == "_PydanticGeneralMetadata":
        return vars(note).keys() != {"pattern"} or not isinstance(note.pattern, str)
    is_pydantics = type(note).__module__.startswith("pydantic.") and not is_pydantic_field(note)
    return is_pydantics or hasattr(note, "__get_pydantic_core_schema__")


def keywords_in(notes: Iterable[Any]) -> Json:
    keywords: Json = {}
    for note in notes:
        if isinstance(note, str):
            keywords["description"] = note
        elif type(note).__name__ == "Doc":
            keywords["description"] = note.documentation
        elif isinstance(note, Meta) or is_pydantic_field(note):
            names = ("title", "description", "examples")
            keywords |= {name: value for name in names if (value := getattr(note, name)) is not None}
            extra = note.extra_json_schema if isinstance(note, Meta) else note.json_schema_extra
            keywords |= extra if isinstance(extra, dict) else {}
    # Examples may be instances of the user's classes.
    return {name: decode(to_json(value)) for name, value in keywords.items()}


def refine(shape: Shape, notes: Sequence[Any], *, output: bool) -> Shape:
    limits: Json = {}
    steps = []
    for note in notes:
        if type(note).__module__.partition(".")[0] not in ("msgspec", "annotated_types", "pydantic"):
            continue
        limits |= {name: limit for name in _LIMITS if (limit := getattr(note, name, None)) is not None}
        if type(note).__name__ == "Timezone":
            limits["tz"] = note.tz is not None
        elif type(note).__name__ == "Predicate" and not output:
            steps.append(_requirement(note.func))
    if "pattern" in limits:
        re.compile(limits["pattern"])
    return Refined(shape, keywords_in(notes), limits, steps)


def _requirement(holds: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(f"must satisfy {getattr(holds, '__name__', 'its predicate')}, got {show(value)}")
        return value

    return check
