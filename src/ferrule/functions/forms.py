"""A Python type as a form that a client shows its user, and the answer as that type."""

from enum import Enum
from functools import lru_cache
from typing import Any

from msgspec import NODEFAULT

from ferrule.functions.classes import Declared
from ferrule.functions.hints import Translator
from ferrule.functions.json_schema import OwnSchema
from ferrule.functions.problems import Invalid, show
from ferrule.functions.records import Field, Record
from ferrule.functions.scope import Scope
from ferrule.functions.shapes import FROM_TEXT, PLAIN, Array, Choice, Definitions, Scalar, Shape
from ferrule.functions.unions import Alternatives
from ferrule.protocol.errors import DefinitionError
from ferrule.protocol.jsonrpc import Json, as_object

# All that the specification lets a field say, besides its type, title, description, default and options.
_KEYWORDS = {
    "string": ("minLength", "maxLength", "format"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
}
_FORMATS = ("date", "date-time", "email", "uri")
_FLAT = "A form's fields are text, numbers, booleans, choices, or lists of choices."


class Form:
    """`kind` is a class with flat fields, one such field's type, None for a bare confirmation, or a JSON Schema."""

    def __init__(self, kind: Any) -> None:
        self._shape: Shape
        self._single = False
        if isinstance(kind, dict):
            self._shape, self.schema = OwnSchema(kind, "The form's schema"), _checked(kind)
            return
        name = f"The form {getattr(kind, '__name__', kind)}"
        try:
            value = Translator(Scope(Form)).field(Declared("value", "value", kind, NODEFAULT), "", name)
        except NameError as error:
            raise DefinitionError(f"{name}: {error}.") from error
        if kind is None:
            self._shape = record = Record([], lambda: None)
        elif isinstance(value.shape.core, Record):
            self._shape, record = value.shape, value.shape.core
        else:
            value.required = "null" not in value.shape.kinds
            self._shape = record = Record([value])
            self._single = True
        self.schema = {"type": "object", "properties": {key: _property(f, name) for key, f in record.fields.items()}}
        if required := [key for key, field in record.fields.items() if field.required]:
            self.schema["required"] = required

    def read(self, content: Json | None) -> Any:
        """What wasn't asked for is dropped: the schema doesn't forbid it, and nothing has checked it."""
        if isinstance(content, (dict, type(None))):
            content = {key: value for key, value in (content or {}).items() if key in self.schema["properties"]}
        try:
            answer = self._shape.read(content, FROM_TEXT)
        except Invalid as invalid:
            raise invalid.report("The answer doesn't fit the form") from None
        return answer.get("value") if self._single else answer


_cached_form = lru_cache(maxsize=256)(Form)


def form_for(kind: Any) -> Form:
    # `Literal["a", "b"]` equals `Literal["b", "a"]`, but its options come in another order. So only classes are kept.
    return _cached_form(kind) if kind is None or isinstance(kind, type) else Form(kind)


def _checked(schema: Json) -> Json:
    if schema.get("type") != "object" or "properties" not in schema:
        raise DefinitionError('A form\'s schema must have "type": "object" and "properties".')
    for key, field in schema["properties"].items():
        kind, items = as_object(field).get("type"), as_object(as_object(field).get("items"))
        if str(kind) not in _KEYWORDS or (kind == "array" and not items.keys() & {"enum", "anyOf"}):
            raise DefinitionError(f"The form's schema, `{key}`: {_FLAT}")
    return schema


def _property(field: Field, form: str) -> Json:
    shape, full = field.shape.core, field.schema(Definitions())
    # A form can't offer null; a field that may be None can be left out if it has a default.
    while isinstance(shape, Alternatives):
        members = [member for member in shape.members if member.core is not PLAIN["null"]]
        # A Decimal is a number or its digits.
        if len(members) > 1 and [member.kinds for member in members] != [("number",), ("string",)]:
            break
        shape, full = members[0].core, members[0].schema(Definitions()) | full
    default = full.get("default")
    if isinstance(shape, Choice):
        schema = {"type": "string", **_options(shape, "oneOf")}
        default = None if default is None else _as_text(default)
    elif isinstance(shape, Array) and isinstance(shape.item.core, Choice):
        options = _options(shape.item.core, "anyOf")
        schema = {"type": "array", "items": {"type": "string", **options} if "enum" in options else options}
        default = None if default is None else [_as_text(item) for item in default]
    elif isinstance(shape, Scalar) and shape.kinds[0] in _KEYWORDS:
        schema = {"type": shape.kinds[0]}
        if schema["type"] == "number" and isinstance(default, str):
            default = float(default)
    else:
        raise DefinitionError(f"{form}, `{field.name}`: {_FLAT}")
    schema["title"] = full.get("title") or _title(field.key)
    if full.get("format") not in _FORMATS:
        full.pop("format", None)
    if schema["type"] == "integer":
        for exclusive, inclusive, step in (("exclusiveMinimum", "minimum", 1), ("exclusiveMaximum", "maximum", -1)):
            if isinstance(full.get(exclusive), int):
                full[inclusive] = full[exclusive] + step
    schema |= {keyword: full[keyword] for keyword in ("description", *_KEYWORDS[schema["type"]]) if keyword in full}
    return schema if default is None else {**schema, "default": default}


def _options(choice: Choice, titled_keyword: str) -> Json:
    """An enum's names become titles when they say something that its values don't."""
    options = [(_as_text(sent), meant) for sent, meant in choice.options if sent is not None]
    titles = {text: _title(meant.name.lower() if isinstance(meant, Enum) else text) for text, meant in options}
    if all(_title(text).casefold() == title.casefold() for text, title in titles.items()):
        return {"enum": list(titles)}
    return {titled_keyword: [{"const": text, "title": title} for text, title in titles.items()]}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else show(value)


def _title(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]
