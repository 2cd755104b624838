import functools
import gc
import subprocess
import sys
import weakref
from typing import Annotated, Literal

import pytest

from ferrule.functions.signature import Parameter
from ferrule.protocol.errors import DefinitionError
from tests.functions.helpers import Context, refusal, signature


class Shop:
    """A callable object."""

    def find(self, name: str):
        """Find it."""

    async def __call__(self, count: int): ...


async def fetch(token: str, url: str, retries: int = 1):
    """Fetch it."""
    return token, url, retries


def test_a_bound_method_leaves_out_self():
    tool = signature(Shop().find)
    assert (tool.name, tool.description, tool.is_async) == ("find", "Find it.", False)
    assert list(tool.input_schema["properties"]) == ["name"]


def test_a_callable_object():
    tool = signature(Shop())
    assert (tool.name, tool.description, tool.is_async) == ("Shop", "A callable object.", True)
    assert list(tool.input_schema["properties"]) == ["count"]


async def test_what_a_partial_binds_is_out_of_the_callers_reach():
    for bound in (functools.partial(fetch, "secret"), functools.partial(fetch, token="secret")):
        tool = signature(bound)
        assert (tool.name, tool.description, tool.is_async) == ("fetch", "Fetch it.", True)
        assert list(tool.input_schema["properties"]) == ["url", "retries"]
        assert await tool.call_target(**tool.bind({"url": "u"})) == ("secret", "u", 1)
        assert refusal(tool.bind, {"url": "u", "token": "mine"}) == ["token: unknown name; the names are url, retries"]


def test_a_partial_with_a_name_of_its_own():
    bound = functools.partial(fetch, "secret")
    bound.__name__ = "download"
    assert (signature(bound).name, signature(bound).description) == ("download", "Fetch it.")


def test_a_decorated_function_is_seen_through():
    tool = signature(functools.wraps(fetch)(lambda *arguments, **keywords: fetch(*arguments, **keywords)))
    assert (tool.name, tool.is_async, tool.input_schema) == ("fetch", True, signature(fetch).input_schema)


def test_positional_only_parameters():
    def power(ctx: Context, base: int = 2, exponent: int = 3, /, *, offset: int = 0):
        return ctx, base**exponent + offset

    tool = signature(power)
    assert tool.call_target(ctx="c", **tool.bind({"exponent": 4, "offset": 1})) == ("c", 17)


class Special(Context):
    __class_getitem__ = classmethod(type(list[int]))


@pytest.mark.parametrize("hint", [Context, Context | None, Special, Special[int], Annotated[Context, "x"], "Context"])
def test_the_context_stays_out_of_the_schema(hint):
    def tool(a: int, c: hint = None): ...

    assert signature(tool).context_parameter == "c"
    assert list(signature(tool).input_schema["properties"]) == ["a"]
    assert refusal(signature(tool).bind, {"a": 1, "c": {}}) == ["c: unknown name; the names are a"]


def test_parameters_for_prompts():
    def review(code: Annotated[str, "The source."], tone: Literal["kind", 2] | None = None, brief: bool = False):
        """Review.

        Args:
            code: Loses to the annotation.
            tone: How to say it.
        """

    assert signature(review).parameters == [
        Parameter("code", "The source.", True, []),
        Parameter("tone", "How to say it.", False, ["kind", "2"]),
        Parameter("brief", "", False, ["true", "false"]),
    ]


def test_definitions_that_cannot_work():
    def spread(*values: int): ...
    def loose(**options: int): ...
    def twice(a: Context, b: Context): ...
    def opaque() -> Shop: ...
    async def stream():
        yield 1

    for fn, message in [
        (spread, r"spread\(\) takes \*values"),
        (loose, r"loose\(\) takes \*\*options"),
        (twice, "two contexts: `a` and `b`"),
        (opaque, r"opaque\(\), `return`: JSON can't carry the type Shop"),
        (stream, r"stream\(\) is a generator"),
        ("name", "Expected a function"),
    ]:
        with pytest.raises(DefinitionError, match=message):
            signature(fn)


def test_the_defining_functions_locals_are_not_kept_alive():
    def define():
        def tool(a: int): ...

        bystander = Shop()
        return signature(tool), weakref.ref(bystander)

    tool, bystander = define()
    gc.collect()
    assert bystander() is None
    assert tool.bind({"a": 1}) == {"a": 1}


def test_a_documented_tool_loads_no_other_library():
    program = """
import sys
from ferrule.functions.signature import Signature
def add(a: int, b: list[str] | None = None) -> int:
    '''Add.

    Args:
        a: One.
    '''
tool = Signature(add, injected=type("Context", (), {}))
tool.input_schema, tool.output_schema, tool.bind({"a": 1}), tool.tool_result(1)
print({"pydantic", "docstring_parser", "jsonschema_rs", "attr", "annotated_types", "difflib"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


OWN = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"place": {"type": "object", "properties": {"city": {"type": "string"}}, "additionalProperties": False}},
    "properties": {"place": {"$ref": "#/$defs/place"}, "max-rows": {"type": "integer"}},
    "required": ["place"],
}


def test_a_tools_own_schema_is_passed_on_and_enforced():
    def tool(ctx: Context, **arguments): ...

    own = signature(tool, input_schema=OWN)
    assert own.input_schema is OWN
    assert own.bind({"place": {}, "max-rows": 1, "other": 2}) == {"place": {}, "max-rows": 1, "other": 2}
    assert own.bind({"place": '{"city": "Oslo"}', "max-rows": None}) == {"place": {"city": "Oslo"}}
    assert sorted(refusal(own.bind, {"place": {"citty": 1}, "max-rows": True})) == [
        'max-rows: true is not of type "integer"',
        "place: Additional properties are not allowed ('citty' was unexpected); did you mean \"city\"?",
    ]
    assert refusal(own.bind, {"place": {}, "ctx": 1}) == ["ctx: unknown name"]


def test_what_an_own_schema_allows_must_still_suit_the_function():
    own = signature(lambda place, rows=1: None, input_schema={"type": "object"})
    assert refusal(own.bind, {"row": 2}) == [
        'row: unknown name; did you mean "rows"?',
        "place: missing; expected a value",
    ]


def test_an_own_schemas_dialect_is_honoured():
    rule = {"type": "object", "dependentRequired": {"a": ["b"]}}
    draft7 = {"$schema": "http://json-schema.org/draft-07/schema#", **rule}
    assert signature(lambda **_: None, input_schema=draft7).bind({"a": 1}) == {"a": 1}
    assert refusal(signature(lambda **_: None, input_schema=rule).bind, {"a": 1}) == ['"b" is a required property']


def test_an_own_schema_that_cannot_work(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    outside = {"type": "object", "properties": {"a": {"$ref": (tmp_path / "other.json").as_uri()}}}
    for schema in (outside, {"type": "object", "required": 1}, {"type": "array"}, "{}"):
        with pytest.raises(DefinitionError, match="input_schema"):
            signature(lambda **_: None, input_schema=schema)


def test_an_own_output_schema_is_enforced():
    tool = signature(lambda: None, output_schema={"type": "array", "maxItems": 1})
    assert bytes(tool.tool_result([1])["structuredContent"]) == b"[1]"
    assert refusal(tool.tool_result, [1, 2]) == ["[1,2] has more than 1 item"]
