"""A user's function, as a caller sees it."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec import NODEFAULT, Struct

from ferrule.functions.classes import Declared
from ferrule.functions.docstrings import parse_docstring
from ferrule.functions.hints import Translator, is_alias
from ferrule.functions.problems import Invalid, show
from ferrule.functions.records import Field, Record
from ferrule.functions.scope import Scope, signature_of
from ferrule.functions.shapes import ANYTHING, FROM_TEXT, REPAIRING, Definitions, Reading, Shape
from ferrule.protocol.content import Block, Message, PromptResult, ResourceContents, ResourceResult, ToolResult
from ferrule.protocol.errors import DefinitionError, ToolError
from ferrule.protocol.jsonrpc import Json
lazy from ferrule.functions.json_schema import OwnSchema
lazy from ferrule.functions.results import ToolResults

_EMPTY = inspect.Parameter.empty
_CONTENT = (Block, ResourceContents, Message)
_UNSTRUCTURED = (NoneType, ToolResult, ResourceResult, PromptResult, *_CONTENT)


class Parameter(Struct):
    name: str
    description: str
    required: bool
    choices: list[str]


class Signature:
    """Types are looked at when it is made, so that a mistake is reported on the line of its decorator.

    If one of them isn't defined yet, that waits for the first use of a schema, `parameters`, `bind` or `tool_result`.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        injected: type,
        input_schema: Json | None = None,
        output_schema: Json | None = None,
        lazy_schema: bool = False,
    ) -> None:
        if not callable(fn):
            raise DefinitionError(f"Expected a function, got {fn!r:.80}.")
        layers = list(_layers(fn))
        self.name, docstring = _name_and_docstring(layers)
        self.description, self._documented = parse_docstring(docstring)
        self.is_async = any(map(inspect.iscoroutinefunction, layers))
        outermost = next(filter(inspect.isroutine, layers), fn)
        if inspect.isgeneratorfunction(outermost) or inspect.isasyncgenfunction(outermost):
            raise DefinitionError(f"{self.name}() is a generator. Return a list, and report progress through Context.")

        try:
            signature = signature_of(fn)
        except ValueError as error:
            raise DefinitionError(f"{self.name}() has no signature to read. Wrap it in a function.") from error
        self._returns = Any if signature.return_annotation is _EMPTY else signature.return_annotation
        self._scope = Scope(layers[-1], fallback={injected.__name__: injected})
        self._scope.capture()
        self._own_input = None if input_schema is None else self._own_input_schema(input_schema, lazy_schema)
        self._own_output = None if output_schema is None else OwnSchema(output_schema, f"{self.name}()'s output_schema")
        self.context_parameter: str | None = None
        self._declared: list[Declared] = []
        self._takes_any_name = self._gives_content = False
        # Names that a caller must never set, even through **kwargs.
        self._reserved = {name for layer in layers if isinstance(layer, partial) for name in layer.keywords}
        for parameter in signature.parameters.values():
            if parameter.name not in self._reserved:
                self._declare(parameter, injected)
        positional = [each for each in signature.parameters.values() if each.kind is each.POSITIONAL_ONLY]
        self.call_target = partial(_call_in_order, fn, positional) if positional else fn
        with suppress(NameError):
            self._arguments = self._translate_arguments()
            self._output = self._translate_output()
            self._scope.release()

    def _own_input_schema(self, schema: Json, lazy: bool) -> OwnSchema:
        own = OwnSchema(schema, f"{self.name}()'s input_schema", lazy=lazy)
        if schema.get("type") != "object":
            raise DefinitionError(f'{self.name}()\'s input_schema must have "type": "object".')
        return own

    def _declare(self, parameter: inspect.Parameter, injected: type) -> None:
        name, hint = parameter.name, Any if parameter.annotation is _EMPTY else parameter.annotation
        try:
            hint = self._scope.resolve(hint)
            is_context = any(_is_subclass(member, injected) for member in self._members(hint))
        except NameError, DefinitionError:
            # Translating the hint will wait for the name, or say what is wrong.
            is_context = False
        if parameter.kind is parameter.VAR_KEYWORD and self._own_input is not None:
            self._takes_any_name = True
        elif parameter.kind is parameter.VAR_KEYWORD:
            raise DefinitionError(f"{self.name}() takes **{name}. Name each parameter, or give an input_schema.")
        elif parameter.kind is parameter.VAR_POSITIONAL:
            raise DefinitionError(f"{self.name}() takes *{name}, but arguments come by name. Take a list instead.")
        elif not is_context:
            default = NODEFAULT if parameter.default is _EMPTY else parameter.default
            self._declared.append(Declared(name, name, hint, default))
        elif self.context_parameter is None:
            self.context_parameter = name
            self._reserved.add(name)
        else:
            raise DefinitionError(f"{self.name}() takes two contexts: `{self.context_parameter}` and `{name}`.")

    def _members(self, hint: Any) -> list[Any]:
        """The alternatives that a hint allows, without their annotations."""
        if type(hint) is type:
            return [hint]
        hint = self._scope.resolve(hint)
        origin = get_origin(hint)
        if origin is Annotated or is_alias(hint):
            return self._members(hint.__origin__ if origin is Annotated else hint.__value__)
        if origin is UnionType:
            return [member for each in get_args(hint) for member in self._members(each)]
        return [NoneType if hint is None else hint]

    def _translate_arguments(self) -> Record:
        if self._own_input is not None:
            fields = [Field(each.name, each.name, ANYTHING, each.default is NODEFAULT) for each in self._declared]
            return Record(fields, extra=ANYTHING if self._takes_any_name else None)
        translator, owner = Translator(self._scope), f"{self.name}()"
        fields = [translator.field(each, self._documented.get(each.name, ""), owner) for each in self._declared]
        translator.remember()
        return Record(fields)

    def _translate_output(self) -> Shape | None:
        if self._own_output is not None or self._returns is str:
            return self._own_output
        returns = self._scope.resolve(self._returns)
        if get_origin(returns) in (Awaitable, Coroutine):
            returns = get_args(returns)[-1]
        everything = self._members(returns)
        # An empty list of content blocks can only be told from an empty list of data by its type.
        items = [item for each in everything if get_origin(each) is not Literal for item in get_args(each)]
        self._gives_content = any(_is_subclass(each, _CONTENT) for item in items for each in self._members(item))
        members = [member for member in everything if getattr(member, "__name__", "") != "InputRequired"]
        if not members or any(map(_is_unstructured, members)) or self._gives_content:
            return None
        hint = returns if len(members) == len(everything) else typing.Union[tuple(members)]  # noqa: UP007
        translator = Translator(self._scope, output=True)
        shape = translator.field(Declared("return", "return", hint, NODEFAULT), "", f"{self.name}()").shape
        translator.remember()
        return shape

    def _late(self, translate: Callable[[], Any]) -> Any:
        try:
            return translate()
        except NameError as error:
            advice = "Define or import it where the function can see it, and not only under TYPE_CHECKING."
            raise DefinitionError(f"In the annotations of {self.name}(), {error}. {advice}") from error

    @cached_property
    def _arguments(self) -> Record:
        return typing.cast(Record, self._late(self._translate_arguments))

    @cached_property
    def _output(self) -> Shape | None:
        return typing.cast(Shape | None, self._late(self._translate_output))

    @cached_property
    def _results(self) -> ToolResults:
        return ToolResults(self._output, gives_content=self._gives_content)

    @property
    def input_schema(self) -> Json:
        return (self._own_input or self._arguments).root_schema()

    @property
    def output_schema(self) -> Json | None:
        return None if self._output is None else self._output.root_schema()

    @cached_property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(
                key,
                field.schema(Definitions()).get("description", ""),
                field.required,
                [each if isinstance(each, str) else show(each) for each in field.shape.choices if each is not None],
            )
            for key, field in self._arguments.fields.items()
        ]

    def bind(self, arguments: Json, reading: Reading = REPAIRING) -> dict[str, Any]:
        """The keywords for `call_target`, all but the context."""
        try:
            if self._own_input is not None:
                arguments = self._own_input.read(arguments, reading)
                if taken := self._reserved.intersection(arguments):
                    raise Invalid(*(((name,), "unknown name") for name in sorted(taken)))
            keywords: dict[str, Any] = self._arguments.read(arguments, reading)
        except Invalid as invalid:
            raise invalid.report(f"Invalid arguments for {self.name}") from None
        except RecursionError:
            raise ToolError(f"The arguments for {self.name} are nested too deeply.") from None
        return keywords

    def bind_text(self, arguments: Mapping[str, str | list[str]]) -> dict[str, Any]:
        return self.bind(dict(arguments), FROM_TEXT)

    def tool_result(self, value: Any) -> Json:
        try:
            return self._results.make(value)
        except Invalid as invalid:
            raise invalid.report(f"{self.name} ran, but returned an invalid result") from None
        except RecursionError:
            raise ToolError(f"{self.name} ran, but its result is nested too deeply.") from None


def _layers(fn: Any) -> Iterator[Any]:
    """From what is called to the function that the user wrote, through partials, decorators and callable objects."""
    yield fn
    if isinstance(fn, partial):
        yield from _layers(fn.func)
    elif hasattr(fn, "__wrapped__"):
        yield from _layers(fn.__wrapped__)
    elif not inspect.isroutine(fn) and not isinstance(fn, type):
        yield from _layers(fn.__call__)


def _name_and_docstring(layers: list[Any]) -> tuple[str, str]:
    holder = next(layer for layer in layers if hasattr(layer, "__name__") or not isinstance(layer, partial))
    if not hasattr(holder, "__name__"):
        return type(holder).__name__, layers[-1].__doc__ or holder.__doc__ or ""
    return holder.__name__, next((each.__doc__ for each in layers if each.__doc__ not in (None, partial.__doc__)), "")


def _call_in_order(fn: Callable[..., Any], positional: list[inspect.Parameter], /, **keywords: Any) -> Any:
    arguments = [keywords.pop(parameter.name, parameter.default) for parameter in positional]
    return fn(*arguments, **keywords)


def _is_subclass(hint: Any, classes: type | tuple[type, ...]) -> bool:
    cls = hint if type(hint) is type else get_origin(hint) or hint
    return isinstance(cls, type) and issubclass(cls, classes)


def _is_unstructured(hint: Any) -> bool:
    if get_origin(hint) is Literal:
        return any(value is None or type(value) is str for value in get_args(hint))
    if isinstance(hint, typing.NewType):
        return _is_unstructured(hint.__supertype__)
    return hint in (str, Any, object, typing.LiteralString, typing.NoReturn, typing.Never) or _is_subclass(
        hint, _UNSTRUCTURED
    )
