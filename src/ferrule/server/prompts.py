"""Prompts."""

from collections.abc import Awaitable, Callable
from typing import Any

from ferrule.functions.signature import Signature
from ferrule.handler import Request, Result
from ferrule.protocol.errors import INVALID_PARAMS, ProtocolError, ToolError
from ferrule.protocol.jsonrpc import Json, encode
from ferrule.server.completion import Completers, Completion
from ferrule.server.context import Context
from ferrule.server.function import Function, FunctionOptions, check_options
lazy from ferrule.functions.results import prompt_result
lazy from ferrule.server.runtime import Runtime


class PromptOptions(FunctionOptions, total=False):
    complete: Completers


class Prompt(Function):
    kind = "prompt"

    def __init__(self, function: Callable[..., Any], options: PromptOptions) -> None:
        check_options(options, PromptOptions, self.kind)
        super().__init__(Signature(function, injected=Context), options)
        self.completion = Completion(self.signature, options.get("complete", {}))

    def describe(self) -> Json:
        arguments = [
            {
                "name": each.name,
                **({"description": each.description} if each.description else {}),
                "required": each.required,
            }
            for each in self.signature.parameters
        ]
        return {**super().describe(), "arguments": arguments}

    def serve(self, runtime: Runtime, request: Request) -> Awaitable[Result]:
        given = {name: value for name, value in request.object("arguments").items() if value is not None}
        texts = {name: value if isinstance(value, str) else encode(value).decode() for name, value in given.items()}
        try:
            arguments = self.signature.bind_text(dict(texts))
        except ToolError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from None
        return self.start(runtime, request, arguments)

    def _result(self, value: Any, request: Request) -> Result:
        description = self._common.get("description") or self.signature.description or None
        return {"resultType": "complete", **prompt_result(value, description)}
