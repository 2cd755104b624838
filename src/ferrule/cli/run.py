"""`ferrule run`. Hosts launch it constantly, so a bridge's imports wait until there is one."""

import os
import re
from collections.abc import Sequence
from typing import Any

import click

from ferrule.calls.mesh import Mesh
from ferrule.cli.authentication import authentication_options, take_authenticator
from ferrule.cli.completion import complete_target
from ferrule.cli.options import connection_options, together, watch_option
from ferrule.config.known import BUNDLED, is_configured
from ferrule.store import open_store
from ferrule.transport.serve import serve
from ferrule.transport.stdio import claim_stdio
lazy from ferrule.auth import OAuth
lazy from ferrule.cli.dev import serve_reloading
lazy from ferrule.cli.output import note
lazy from ferrule.cli.targets import check_fit, find
lazy from ferrule.client.targets import connect
lazy from ferrule.compat.running import run_program
lazy from ferrule.config.targets import Bundled, PythonFile
lazy from ferrule.server import loading

# They arrive under the names that `serve` gives them. Pass them through `listening`.
listening_options = together(
    click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve HTTP on this port, and not stdio."),
    click.option("--host", metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]"),
    click.option("--path", metavar="PATH", help="The endpoint's path.  [default: /mcp]"),
    click.option("--workers", type=click.IntRange(1), metavar="N", help="How many processes share the port."),
    click.option(
        "--store",
        envvar="FERRULE_STORE",
        show_envvar=True,
        metavar="STORE",
        help="Where state is kept: memory, sqlite, sqlite:PATH or a redis:// URL.",
    ),
    click.option("--allow-host", "allowed_hosts", multiple=True, metavar="NAME", help="Accept this Host header too."),
    click.option(
        "--allow-origin", "allowed_origins", multiple=True, metavar="ORIGIN", help="Let pages of this origin call."
    ),
    authentication_options,
)


def listening(options: dict[str, Any]) -> dict[str, Any]:
    """The keywords for `serve`: the transport, and those of the options that were given."""
    options["auth"] = take_authenticator(options)
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if "port" not in given and given.keys() - {"store"}:
        raise click.UsageError("--host, --path, --workers, --allow-host and --allow-origin need --port.")
    return {"transport": "streamable-http" if "port" in given else "stdio", **given}


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("target", required=False, metavar="TARGET", shell_complete=complete_target)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARGS]...")
@listening_options
@connection_options
@click.option("--cwd", type=click.Path(exists=True, file_okay=False), metavar="FOLDER", help="Go to this folder first.")
@click.option("--login", is_flag=True, help="Open the browser when a bridged URL needs a login.")
@click.option("--compat", is_flag=True, help="Run FILE or -m MODULE, a program written for mcp or fastmcp.")
@click.option("--reload", is_flag=True, help="Restart the server when its code is saved. The host stays connected.")
@watch_option
@click.option("--help", "wants_help", is_flag=True, help="Show this message, or a bundled server's, and exit.")
def run(target: str | None, arguments: Sequence[str], wants_help: bool, compat: bool, **options: Any) -> None:
    """Serve a TARGET on stdio, or on HTTP with --port.

    ARGS go to the server; put -- before any that this command would take for its own. A URL or a command line is
    bridged: it is served on the transport that you choose, to clients of every revision.
    """
    if wants_help or target == "-h":
        if (name := (target or "").removeprefix("bundled:")) in BUNDLED:
            loading.load_bundled(name, ["--help"])
        click.echo(click.get_current_context().get_help())
        return
    if target is None or (target.startswith("-") and not (compat and target == "-m")):
        raise click.NoSuchOption(target) if target else click.UsageError("Name a TARGET to serve.")
    reach = {name: options.pop(name) for name in ("headers", "env", "protocol", "tap")}
    if folder := options.pop("cwd"):
        os.chdir(folder)
    if options.pop("login"):
        reach["auth"] = OAuth()
    reload, watch = options.pop("reload"), options.pop("watch")
    if reload and compat:
        raise click.UsageError("--reload takes the whole command in quotes: 'ferrule run --compat FILE'.")
    if watch and not reload:
        raise click.UsageError("--watch needs --reload. For the server's own option, put -- first.")
    settings = listening(options)
    if "port" in settings:
        settings.setdefault("host", "127.0.0.1")  # another library's program may name a wider address itself
    if compat:
        _run_other_program([target, *arguments], reach, settings)
        return
    if settings["transport"] == "stdio":
        claim_stdio()

    # A file or a bundled server needs none of the client, unless a configured server may have its name.
    if reload:
        serve_reloading(target, arguments, watch, reach, settings)
    elif (name := target.removeprefix("bundled:")) in BUNDLED and (name != target or not is_configured()):
        _serve_bundled(name, arguments, reach, settings)
    elif (file := re.fullmatch(r"(.+\.py)(?::(\w+))?", target)) and os.path.isfile(file[1]):
        _serve_file(file[1], file[2], arguments, reach, settings)
    else:
        _serve_any(target, arguments, reach, settings)


def _run_other_program(words: Sequence[str], reach: dict[str, Any], settings: dict[str, Any]) -> None:
    _stay_here(reach)
    run_program(words, settings if "port" in settings else {})


def _serve_any(target: str, arguments: Sequence[str], reach: dict[str, Any], settings: dict[str, Any]) -> None:
    match found := find(target, arguments):
        case Bundled():
            _serve_bundled(found.name, found.args, reach, settings)
        case PythonFile():
            _serve_file(found.path, found.name, found.args, reach, settings)
        case _:
            check_fit(found, reach)
            # A question may be answered through any worker, so the connection and the listener share one store.
            spec = settings.pop("store", "sqlite" if settings.get("workers", 1) > 1 else None)
            mesh = Mesh(open_store(spec, f"bridge-{settings.get('port')}"))
            # An older server doesn't say which call a question is for, so it mustn't ask when callers differ.
            bridge = connect(found, interactive="auth" not in settings, mesh=mesh, on_stderr=note, **reach)
            serve(bridge, store=mesh, **settings)


def _serve_bundled(name: str, arguments: Sequence[str], reach: dict[str, Any], settings: dict[str, Any]) -> None:
    _stay_here(reach)
    loading.serve_bundled(name, arguments, **settings)


def _serve_file(
    path: str, name: str | None, arguments: Sequence[str], reach: dict[str, Any], settings: dict[str, Any]
) -> None:
    _stay_here(reach)
    loading.serve_file(path, name, arguments, **settings)


def _stay_here(reach: dict[str, Any]) -> None:
    """The server runs in this process, so there is no connection to shape."""
    if reach["headers"] or reach["protocol"] or reach["tap"] or "auth" in reach:
        raise click.UsageError(
            "--header, --login, --protocol and --verbose are for bridges. For the server's own, put -- first."
        )
    if "config" in click.get_current_context().meta:
        raise click.UsageError("--config is for a configured server. For the server's own option, put -- first.")
    os.environ.update(reach["env"])
