"""The options that say how to reach a server. `run` has them too, so this imports next to nothing."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import click

lazy from ferrule.cli.output import note
lazy from ferrule.config.known import CONFIG_VARIABLE

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    """Several of click's decorators as one. The help shows them in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _variable(name: str) -> str:
    if name not in os.environ:
        raise click.BadParameter(f"the variable {name} is not set.")
    return os.environ[name]


def _headers(ctx: click.Context, param: click.Parameter, lines: Sequence[str]) -> dict[str, str]:
    filled = [re.sub(r"\$\{(\w+)\}", lambda match: _variable(match[1]), line) for line in lines]
    return _written_headers(ctx, param, filled)


def _written_headers(ctx: click.Context, param: click.Parameter, lines: Sequence[str]) -> dict[str, str]:
    headers = {}
    for line in lines:
        if not (header := re.fullmatch(r"([\w.-]+) *[:=] *([^\r\n\0]*)", line.strip(), re.ASCII)):
            raise click.BadParameter('write it on one line, as "Name: value".')  # The text may hold a secret.
        headers[header[1]] = header[2]
    return headers


def read_pairs(ctx: click.Context, param: click.Parameter, words: Sequence[str]) -> dict[str, str]:
    pairs = [word.partition("=") for word in words]
    if not all(name for name, _, _ in pairs):
        raise click.BadParameter("write it as NAME=VALUE, or as NAME alone.")
    return {name: value if equals else _variable(name) for name, equals, value in pairs}


def _tap(ctx: click.Context, param: click.Parameter, verbose: bool) -> Callable[[str, bytes], None] | None:
    def show_message(direction: str, data: bytes) -> None:
        note(f"{'->' if direction == 'sent' else '<-'} {data.decode(errors='backslashreplace').strip()}")

    return show_message if verbose else None


def _config(ctx: click.Context, param: click.Parameter, named: str | None) -> None:
    if named is not None:
        ctx.meta["config"] = os.environ[CONFIG_VARIABLE] = os.path.abspath(named) if os.path.exists(named) else named


# The command gets no parameter: `config.load()` finds the file, here and in workers.
config_option = click.option(
    "--config",
    callback=_config,
    expose_value=False,
    is_eager=True,
    metavar="FILE",
    help="Take configured servers from this file, or from a host's (such as `cursor`), and not from your own.",
)

_env_option = click.option(
    "--env",
    multiple=True,
    callback=read_pairs,
    metavar="NAME[=VALUE]",
    help="Give a variable to the server's process. NAME alone passes on yours.",
)

# For the commands that write an entry.
entry_options = together(
    click.option("--name", metavar="NAME", help="What to call the entry."),
    _env_option,
    click.option(
        "--header",
        "headers",
        multiple=True,
        callback=_written_headers,
        metavar='"NAME: VALUE"',
        help="Send a header to a URL. ${VARIABLE} stays a variable where the file can have one.",
    ),
    click.option("--cwd", type=click.Path(exists=True, file_okay=False), metavar="FOLDER", help="Where it runs."),
    click.option("--test/--no-test", default=True, help="Start it before writing, as is usual."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, min_open=True),
        default=180,
        metavar="SECONDS",
        help="How long that start may take, with its downloads.  [default: 180]",
    ),
    click.option("--dry-run", is_flag=True, help="Show the entry, and neither start nor write it."),
)

watch_option = click.option(
    "--watch",
    multiple=True,
    type=click.Path(exists=True),
    metavar="PATH",
    help="Restart when this file or folder changes, in place of the code beside the server's script.",
)

# They arrive under the names that `Client` and `connect` give them.
connection_options = together(
    config_option,
    click.option(
        "--header",
        "headers",
        multiple=True,
        callback=_headers,
        metavar='"NAME: VALUE"',
        help="Send a header to a URL. ${VARIABLE} is filled in, which keeps a secret off the command line.",
    ),
    _env_option,
    click.option("--protocol", metavar="REVISION", help="Use this revision, such as 2025-06-18, and not the newest."),
    click.option("--verbose", "tap", is_flag=True, callback=_tap, help="Show each message on the wire, on stderr."),
)
