"""Resources and resource templates."""

import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from ferrule.functions.signature import Signature
from ferrule.handler import Request, Result
from ferrule.protocol.content import Annotations
from ferrule.protocol.errors import DefinitionError, ResourceNotFound, ToolError
from ferrule.protocol.jsonrpc import Json, plain
from ferrule.server.catalog import Catalog, cache_hints
from ferrule.server.completion import Completers, Completion
from ferrule.server.context import Context
from ferrule.server.function import Function, FunctionOptions, check_options
lazy from ferrule.functions.results import resource_result
lazy from ferrule.functions.uri_template import UriTemplate
lazy from ferrule.server.runtime import Runtime


class ResourceOptions(FunctionOptions, total=False):
    mime_type: str
    annotations: Annotations
    size: int
    cache_ttl: float
    """For how many seconds a client may keep what it read."""
    complete: Completers
    list: Callable[[], Any]
    """Gives the `Resource`s of a template that `resources/list` shows."""
    watch: Callable[..., AsyncIterator[Any]]
    """An async generator that runs while anyone is subscribed to a URI. Each `yield` says that it changed."""


class Resource(Function):
    kind = "resource"

    def __init__(self, uri: str, function: Callable[..., Any], options: ResourceOptions) -> None:
        check_options(options, ResourceOptions, self.kind)
        super().__init__(Signature(function, injected=Context), options)
        if not re.match(r"[A-Za-z{][\w+.{}-]*:", uri):
            raise DefinitionError(f'The URI {uri!r} has no scheme. Write it like "notes://today".')
        self.uri = uri
        self.options = options
        self.template = UriTemplate(uri) if "{" in uri else None
        self.completion = Completion(self.signature, options.get("complete", {}))
        variables = set(self.template.variables if self.template else ())
        parameters = self.signature.parameters
        if unmatched := (variables - {p.name for p in parameters}) | (
            {p.name for p in parameters if p.required} - variables
        ):
            raise DefinitionError(
                f"{min(unmatched)!r} must be both a variable of {uri} and a parameter of {self.name}."
            )

    def describe(self) -> Json:
        options = self.options
        details = {
            "mimeType": options.get("mime_type"),
            "annotations": options.get("annotations"),
            "size": options.get("size"),
        }
        return {
            "uriTemplate" if self.template else "uri": self.uri,
            **super().describe(),
            **{field: plain(value) for field, value in details.items() if value is not None},
        }

    def _result(self, value: Any, request: Request) -> Result:
        uri = request.text("uri")
        if value is None:
            raise ResourceNotFound(uri)
        hints = cache_hints(self.options.get("cache_ttl", 0))
        return {**resource_result(value, uri, self.options.get("mime_type")), **hints}


class Resources:
    def __init__(self, cache_ttl: float, on_change: Callable[[], None]) -> None:
        self.fixed: Catalog[Resource] = Catalog("resource", "resources/list", cache_ttl, on_change)
        self.templates: Catalog[Resource] = Catalog(
            "resource template", "resources/templates/list", cache_ttl, on_change
        )

    def catalog_of(self, uri: str) -> Catalog[Resource]:
        return self.templates if "{" in uri else self.fixed

    def _find(self, uri: str) -> tuple[Resource, Json]:
        """A fixed URI wins, and then the first template that fits."""
        if (resource := self.fixed.functions.get(uri)) is not None:
            return resource, resource.signature.bind_text({})
        reason = None
        for resource in tuple(self.templates.functions.values()):
            if resource.template is not None and (variables := resource.template.match(uri)) is not None:
                try:
                    return resource, resource.signature.bind_text(variables)
                except ToolError as error:
                    reason = reason or f"{uri!r:.300} doesn't fit {resource.uri}. {error}"
        raise ResourceNotFound(uri, reason)

    def read(self, runtime: Runtime, request: Request) -> Awaitable[Result]:
        resource, arguments = self._find(request.text("uri"))
        return resource.start(runtime, request, arguments)

    async def list(self, runtime: Runtime, request: Request) -> Result:
        result = await self.fixed.list(request)
        for template in tuple(self.templates.functions.values()):
            if (instances := template.options.get("list")) is not None:
                eager = instances if inspect.iscoroutinefunction(instances) else partial(_drained, instances)
                kind = {"mimeType": template.options["mime_type"]} if "mime_type" in template.options else {}
                entries = [{**kind, **entry} for entry in plain([*await runtime.call(eager)])]
                result = {**result, "resources": [*result["resources"], *entries]}
        return result

    def watcher(self, uri: str) -> Callable[[], AsyncIterator[Any]] | None:
        try:
            resource, arguments = self._find(uri)
        except ResourceNotFound:
            return None
        return partial(watch, **arguments) if (watch := resource.options.get("watch")) else None


def _drained(instances: Callable[[], Any]) -> list[Any]:
    """A generator may block, so it runs to its end in the thread."""
    return list(instances())
