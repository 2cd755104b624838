"""`ferrule completion`, and what the Tab key offers."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
lazy import asyncio

import click
lazy from click.shell_completion import CompletionItem, get_completion_class

from ferrule.config.known import BUNDLED
lazy from ferrule.cli.listing import Item, address, offered, parameters
lazy from ferrule.cli.output import show
lazy from ferrule.cli.targets import Target
lazy from ferrule.transport.child import Command

Completer = Callable[[click.Context, click.Parameter, str], list[str]]

PATIENCE = 10
_VARIABLE = "_FERRULE_COMPLETE"
# Shells put an offered word on the command line as it is, so a server's name with any other character isn't offered.
_PLAIN_WORD = r"[\w./:=@+-]+"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print the script that makes a shell's Tab key complete this command.

    \b
    bash        eval "$(ferrule completion bash)"
    zsh         eval "$(ferrule completion zsh)"
    fish        ferrule completion fish | source
    PowerShell  ferrule completion powershell | Out-String | Invoke-Expression
    """
    dialect = get_completion_class(shell)
    assert dialect
    show(dialect(click.get_current_context().find_root().command, {}, "ferrule", _VARIABLE).source())


def complete_target(ctx: click.Context, param: click.Parameter, start: str) -> list[CompletionItem]:
    # The shells' scripts take either words or file names.
    bundled = [CompletionItem(name) for name in BUNDLED if start and name.startswith(start)]
    return bundled or [CompletionItem(start, type="file")]


def complete_name(kind: str) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
        return _offer([address(item) for item in _items(ctx, kind)], start)

    return complete


def complete_arguments(kind: str, named_by: str) -> Completer:
    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
        given = {word.partition("=")[0] for word in ctx.params.get(str(param.name)) or ()}
        schemas = [parameters(item) for item in _items(ctx, kind) if item.name == ctx.params.get(named_by)]
        return _offer([f"{name}=" for schema in schemas for name in schema.properties if name not in given], start)

    return complete


def _offer(words: list[str], start: str) -> list[str]:
    return [word for word in words if word.startswith(start) and re.fullmatch(_PLAIN_WORD, word)]


def _items(ctx: click.Context, kind: str) -> list[Item]:
    """Ask the server. Whatever goes wrong, Tab then simply offers nothing."""

    async def ask(options: dict[str, Any]) -> list[Item]:
        target = Target.take_from(options)
        if isinstance(target.found, Command):  # Half-typed, it could do anything.
            return []
        async with asyncio.timeout(PATIENCE), target.client(on_log=None) as client:
            return (await offered(client))[kind]

    os.environ.pop(_VARIABLE, None)  # A server started through `ferrule run` would take it as meant for itself.
    with suppress(Exception):
        return asyncio.run(ask({**ctx.params, "tap": None}))
    return []
