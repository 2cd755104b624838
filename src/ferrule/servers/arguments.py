"""The command-line arguments of a bundled server."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from ferrule import DefinitionError, Server, ToolError
lazy from ferrule.servers.editing import check_encoding

Create = Callable[[Sequence[str]], Server]


def server_command(name: str) -> Callable[[Callable[..., Server]], Create]:
    """Like `click.command`, for a function that returns a server. Wrong usage raises DefinitionError."""

    def decorate(function: Callable[..., Server]) -> Create:
        command = click.command(name)(function)

        def create(args: Sequence[str]) -> Server:
            context = click.Context(
                command,
                info_name=f"ferrule run {name}",
                help_option_names=["-h", "--help"],
                show_default=True,
                max_content_width=100,
            )
            try:
                with context:
                    command.parse_args(context, list(args))  # click empties the list
                    server: Server = command.invoke(context)
            except click.UsageError as error:
                raise DefinitionError(f"{error.format_message()}\n{context.get_usage()}") from None
            return server

        return create

    return decorate


def positive[F: Callable[..., Any]](*names: str, default: float, metavar: str = "N", help: str) -> Callable[[F], F]:
    """An option for a count, a size or a number of seconds."""
    return click.option(*names, type=click.IntRange(1), default=default, metavar=metavar, help=help)


def encoding(name: str) -> str:
    """An option's type."""
    try:
        check_encoding(name)
    except ToolError as error:
        raise ValueError(str(error)) from None
    return name
