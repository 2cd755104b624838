"""The arguments of `ferrule run openapi`."""

import os
from typing import Any

import click

from ferrule.config.targets import python_file
from ferrule.openapi.document import is_url
from ferrule.openapi.server import DEFAULT_MAX_BYTES, DEFAULT_TIMEOUT, FastApi, from_openapi
from ferrule.protocol.errors import DefinitionError
from ferrule.server.app import Server
from ferrule.server.loading import import_script
from ferrule.servers.arguments import positive, server_command
from ferrule.servers.remote import base_url

Pairs = tuple[tuple[str, str], ...]


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals or " " in name or ":" in name:
        raise ValueError("give a name, `=` and a value")
    return name, value


def _from_variable(text: str) -> tuple[str, str]:
    """The message doesn't quote the variable, which by mistake may be the secret itself."""
    name, variable = _pair(text)
    if not (value := os.environ.get(variable, "").strip()):
        raise ValueError(f"after `{name}=` comes the name of an environment variable that is set")
    return name, value


# `ferrule run` has a --path, a --header and a --timeout of its own.
@server_command("openapi")
@click.argument("spec")
@click.option(
    "--base-url", type=base_url, metavar="URL", help="Where the API is, in place of the description's servers."
)
@click.option("--write", is_flag=True, help="Serve POST, PUT, PATCH and DELETE too.")
@click.option("--tag", "tags", multiple=True, metavar="PATTERN", help="Only these tags.")
@click.option("--api-path", "paths", multiple=True, metavar="PATTERN", help="Only these paths.")
@click.option("--method", "methods", multiple=True, metavar="PATTERN", help="Only these methods.")
@click.option("--name", "names", multiple=True, metavar="PATTERN", help="Only these names.")
@click.option(
    "--secret",
    multiple=True,
    type=_from_variable,
    metavar="SCHEME=VARIABLE",
    help="Read a scheme's secret here, and not from OPENAPI_SCHEME.",
)
@click.option(
    "--secret-header",
    multiple=True,
    type=_from_variable,
    metavar="NAME=VARIABLE",
    help="Send a header whose value is in the environment.",
)
@click.option("--api-header", multiple=True, type=_pair, metavar="NAME=VALUE", help="Send a header.")
@positive("--api-timeout", "timeout", default=DEFAULT_TIMEOUT, metavar="SECONDS", help="How long a request may take.")
@positive("--max-bytes", default=DEFAULT_MAX_BYTES, help="The largest answer.")
def create(spec: str, secret: Pairs, secret_header: Pairs, api_header: Pairs, **options: Any) -> Server:
    """Serve an HTTP API's operations as tools.

    SPEC is an OpenAPI 3 description as a file or URL, or a FastAPI app as FILE.py[:NAME]. In a PATTERN, * is any text
    and ! excludes.
    """
    return from_openapi(_source(spec), secrets=dict(secret), headers=dict(api_header + secret_header), **options)


def _source(spec: str) -> str | FastApi:
    if is_url(spec) or (file := python_file(spec)) is None:
        return spec
    app = getattr(import_script(file.path), file.name or "app", None)
    if not isinstance(app, FastApi):
        raise DefinitionError(f"{file.path} has no FastAPI app called {file.name or 'app'!r}. Write FILE.py:NAME.")
    return app
