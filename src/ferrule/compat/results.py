"""What a function returns, to the result that its library would send."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from types import GenericAlias, UnionType
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec import Struct

from ferrule.compat.helpers import Media, Message
from ferrule.compat.model import Model, to_wire
from ferrule.compat.types import CallToolResult, ContentBlock, GetPromptResult, PromptMessage
from ferrule.functions.classes import Declared
from ferrule.functions.encoding import Unsendable, to_json
from ferrule.functions.hints import Translator
from ferrule.functions.problems import Invalid
from ferrule.functions.records import Record
from ferrule.functions.results import ToolResults
from ferrule.functions.scope import Scope, signature_of
from ferrule.functions.shapes import ANYTHING, Shape
from ferrule.protocol.content import text_block
from ferrule.protocol.errors import DefinitionError
from ferrule.protocol.jsonrpc import Json, decode


class Habits(Struct, frozen=True, kw_only=True):
    """Where the libraries differ. tests/compat/test_habits.py compares each with the real one."""

    threads: bool = True
    shows_exceptions: bool = True
    indents: bool = False
    shows_empty_list: bool = False
    wraps_typing_dict: bool = False
    standalone: bool = False
    """The `fastmcp` package: a list is one block, a dict is always structured, and unknown arguments are refused."""


class Output:
    """Makes one tool's output schema and results."""

    def __init__(self, function: Callable[..., Any], habits: Habits, structured: bool) -> None:
        self._habits = habits
        self._scope = Scope(inspect.unwrap(function))
        self._scope.capture()
        self._hint = signature_of(function).return_annotation if structured else Any

    @cached_property
    def _form(self) -> tuple[Shape | None, bool]:
        """The structured result's shape, and whether the value goes in `{"result": …}`."""
        with suppress(DefinitionError, NameError):  # the libraries too give no schema for a type that they can't read
            hint = self._scope.resolve(self._hint)
            bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
            shapeless = (None, list, tuple) if self._habits.standalone else (dict, list, tuple)
            if bare in (inspect.Signature.empty, Any, object, *shapeless) or _mentions_content(bare):
                return None, False
            field = Translator(self._scope, output=True).field(
                Declared("result", "result", hint, msgspec.NODEFAULT), "", ""
            )
            old_dict = self._habits.wraps_typing_dict and get_origin(bare) is dict and type(bare) is not GenericAlias
            if tuple(field.shape.kinds) != ("object",) or get_origin(bare) is UnionType or old_dict:
                return Record([field], extra=ANYTHING, output=True), True
            return field.shape, False
        return None, False

    @property
    def schema(self) -> Json | None:
        shape, wrapped = self._form
        mark = {"x-fastmcp-wrap-result": True} if wrapped and self._habits.standalone else {}
        return None if shape is None else shape.root_schema() | mark

    @cached_property
    def _checker(self) -> ToolResults:
        return ToolResults(self._form[0])

    def result(self, value: Any) -> Json:
        if isinstance(value, CallToolResult):
            return {"resultType": "complete", **to_wire(value)}
        result: Json = {"resultType": "complete", "content": blocks(value, self._habits)}
        shape, wrapped = self._form
        if shape is not None:
            try:
                checked = self._checker.make({"result": value} if wrapped else value)
            except Invalid as invalid:
                raise invalid.report("The tool ran, but returned an invalid result") from None
            result["structuredContent"] = checked["structuredContent"]
        elif self._habits.standalone and not _is_content(value) and (data := _json(value)).startswith(b"{"):
            result["structuredContent"] = decode(data)
        return result


def _mentions_content(hint: Any) -> bool:
    is_content = isinstance(hint, type) and issubclass(hint, (Model, Media))
    return is_content or any(map(_mentions_content, get_args(hint)))


def _is_content(value: Any) -> bool:
    return isinstance(value, (Media, ContentBlock))


def _json(value: Any) -> bytes:
    try:
        return to_json(value)
    except Unsendable:
        return msgspec.json.encode(value, enc_hook=str)


def blocks(value: Any, habits: Habits) -> list[Json]:
    if value is None:
        return []
    if isinstance(value, str):
        return [text_block(value)]
    if _is_content(value):
        return [to_wire(value.to_content() if isinstance(value, Media) else value)]
    if isinstance(value, (list, tuple)):
        if not value:
            return [text_block("[]")] if habits.shows_empty_list else []
        if not habits.standalone or any(map(_is_content, value)):
            return [block for item in value for block in blocks(item, habits)]
    return [text_block(msgspec.json.format(_json(value), indent=2 if habits.indents else -1).decode())]


def messages(value: Any, habits: Habits) -> list[Json]:
    """A prompt's value, in the form that `Server` takes."""
    if isinstance(value, GetPromptResult):
        value = value.messages
    if isinstance(value, (list, tuple)):
        return [message for item in value for message in messages(item, habits)]
    if isinstance(value, (Message, PromptMessage)):
        return [{"role": value.role, "content": blocks(value.content, habits)}]
    return [value if isinstance(value, dict) else {"role": "user", "content": blocks(value, habits)}]
