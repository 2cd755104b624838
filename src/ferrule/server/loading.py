"""Finding the Handler in a user's Python file, or making a bundled one."""

import importlib
import inspect
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any
lazy import ipaddress
lazy import traceback
lazy from importlib.machinery import SourceFileLoader
lazy from importlib.util import module_from_spec, spec_from_file_location

import ferrule
from ferrule.collector import collector_paused
from ferrule.config.known import BUNDLED
from ferrule.functions.scope import signature_of
from ferrule.handler import Handler
from ferrule.protocol.errors import DefinitionError, FerruleError
from ferrule.transport.serve import intercepted, serve
lazy from ferrule import Server

File = str | os.PathLike[str]  # Handled with os.path: pathlib would add 3 ms to every launch.
Served = tuple[Handler, dict[str, Any]]
"""A Handler, with the authentication, limits and store that its file gave to `serve`."""


class LoadError(FerruleError):
    """The user's file failed while it ran. The message holds its part of the traceback."""


def serve_file(path: File, name: str | None = None, arguments: Sequence[str] = (), /, **options: Any) -> None:
    """Serve the file's object called `name`, or else its only server. `options` are those of `Server.run`.

    This changes `sys.path` and `sys.argv` for good. To serve on stdio, call `claim_stdio` first: the file may print.
    """
    handler, own_options = _load(path, name, arguments)
    if isinstance(handler, ferrule.Server):
        handler.auth = options.pop("auth", handler.auth)
        handler.run(**options)
    else:
        serve(handler, **(own_options | options))


def serve_bundled(name: str, arguments: Sequence[str] = (), /, **options: Any) -> None:
    server = load_bundled(name, arguments)
    server.auth = options.pop("auth", server.auth)
    host = options.get("host", "localhost")
    if server.auth is None and not is_loopback(host):
        raise DefinitionError(
            f"The {name} server asks nobody who they are, so it won't listen on {host!r}. Leave the address at "
            "127.0.0.1, or use --api-keys or --issuer."
        )
    server.run(**options)


def is_loopback(host: str) -> bool:
    if host.lower() == "localhost":
        return True

    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def load_bundled(name: str, arguments: Sequence[str] = ()) -> Server:
    with collector_paused():
        module = importlib.import_module(BUNDLED[name])
    server: Server = module.create(arguments)
    return server


def import_script(file: File, arguments: Sequence[str] = ()) -> ModuleType:
    """Import a user's file with the `sys.path` and `sys.argv` that it would have as a script."""
    path = os.path.expanduser(file)
    if not os.path.isfile(path):
        raise DefinitionError(f"There is no file {os.path.abspath(path)}.")
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    sys.argv = [path, *arguments]
    try:
        return _import(path)
    except Exception as error:
        raise _failed(path, error) from error


def _failed(path: str, error: Exception) -> LoadError:
    foreign = isinstance(error, ImportError) and str(error.name).partition(".")[0] in ("mcp", "fastmcp")
    advice = f"\nIt is written for another library. Try `ferrule run --compat {path}`." if foreign else ""
    return LoadError(f"{path} failed while it was loaded.\n{_describe(error)}{advice}")


def _load(file: File, name: str | None, arguments: Sequence[str]) -> Served:
    path = os.path.expanduser(file)
    served: list[Served] = []
    token = intercepted.set(served)
    try:
        module = import_script(path, arguments)
        try:
            handler = _only_server(path, module, served) if name is None else _named(path, module, name, served)
        except _NotFound as error:
            raise DefinitionError(str(error)) from None
        except Exception as error:
            raise _failed(path, error) from error
    finally:
        intercepted.reset(token)
    return next((each for each in served if each[0] is handler), (handler, {}))


class _NotFound(Exception):
    """Tells our own complaints from the file's errors."""


def _import(path: str) -> ModuleType:
    # Dataclasses, pickle and type hints look their module up by name, and so does a neighbour that imports this file.
    name = os.path.splitext(os.path.basename(path))[0]
    if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
        name = "__ferrule_main__"
    loader = SourceFileLoader(name, os.path.abspath(path))
    spec = spec_from_file_location(name, loader.path, loader=loader)  # type: ignore[arg-type]
    assert spec
    module = sys.modules[name] = module_from_spec(spec)
    # No bytecode is kept, as for a script: it would go stale on an edit within one second that keeps the size.
    exec(loader.source_to_code(loader.get_data(loader.path), loader.path), vars(module))
    return module


def _only_server(path: str, module: ModuleType, served: list[Served]) -> Handler:
    if served:
        return served[0][0]
    servers = _servers(module)
    if len({id(server) for server in servers.values()}) > 1:
        raise _NotFound(f"{path} has several servers. Name one: {_choices(path, servers)}.")
    if not servers:
        raise _NotFound(
            f'{path} has no server at its top level. Add `app = Server("name")` there, or name a Handler or a function '
            f'that makes one, as {path}:NAME. Code under `if __name__ == "__main__"` is not run; a server built on '
            f'another library is given as a command line, such as "python {path}".'
        )
    return next(iter(servers.values()))


def _named(path: str, module: ModuleType, name: str, served: list[Served]) -> Handler:
    if not hasattr(module, name):
        choices = _choices(path, _servers(module))
        raise _NotFound(f"{path} has nothing called {name!r}." + (f" Use {choices}." if choices else ""))
    found: Any = getattr(module, name)
    if inspect.isfunction(found) and not inspect.iscoroutinefunction(found) and _accepts(found):
        before = len(served)
        made = found()
        found = served[before][0] if len(served) > before else made
    if isinstance(found, type) or not callable(found) or not _accepts(found, "request"):
        raise _NotFound(f"{path}:{name} is not a Server, a Handler, or a function without arguments that makes one.")
    handler: Handler = found
    return handler


def _accepts(function: Any, *arguments: object) -> bool:
    try:
        signature_of(function).bind(*arguments)
    except TypeError, ValueError:
        return False
    return True


def _servers(module: ModuleType) -> dict[str, Handler]:
    def instances(kind: type) -> dict[str, Handler]:
        return {name: value for name, value in vars(module).items() if issubclass(type(value), kind)}

    # A file that has a Router has imported its module; the others are spared that.
    routers = instances(ferrule.Router) if "ferrule.router" in sys.modules else {}
    return instances(ferrule.Server) | routers


def _choices(path: str, servers: dict[str, Handler]) -> str:
    return " or ".join(f"{path}:{name}" for name in servers)


def _describe(error: Exception) -> str:
    """The traceback without Ferrule's frames."""
    report = traceback.TracebackException.from_exception(error)
    ours = (os.path.dirname(ferrule.__file__) + os.sep, "<frozen importlib")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()
