"""`ferrule run --compat`: runs another library's program as Python would, with this layer in its library's place."""

import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence
from typing import Any

from ferrule.compat import modules
from ferrule.compat.serving import Serving
from ferrule.compat.transports import HOME_VARIABLE, with_shims
from ferrule.protocol.errors import DefinitionError
lazy from ferrule.compat.client import ClientSession


def run_program(words: Sequence[str], listening: dict[str, Any]) -> None:
    """`words` are FILE or `-m MODULE`, then its arguments. With `listening`, its server listens as that says."""
    modules.install()
    _reach_children()
    Serving.commanded = listening
    names = _run_module(words[1:]) if words[0] == "-m" else _run_file(words)
    # A program that was a client this time has done its job, though it may define a server too.
    if Serving.has_started or (not listening and ClientSession.has_connected):
        return
    vars(sys.modules["__main__"]).update(names)  # where its classes' annotations are looked up
    # Some programs only define a server, and leave it to their library's own command to run it.
    servers = {id(value): name for name, value in names.items() if issubclass(type(value), Serving)}
    if len(servers) == 1:
        names[servers.popitem()[1]].run()
    elif servers:
        raise DefinitionError(f"The program has several servers ({', '.join(servers.values())}). Call run() on one.")
    elif listening:
        raise DefinitionError("The program started no server, so there is nothing to listen.")


def _reach_children() -> None:
    os.environ[HOME_VARIABLE] = os.pathsep.join([sys.implementation.cache_tag, *map(os.path.abspath, sys.path)])
    os.environ.update(with_shims(dict(os.environ)))
    # As in an activated environment, so that `python` and `uv run` find this interpreter.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])


def _run_file(words: Sequence[str]) -> dict[str, Any]:
    path = os.path.expanduser(words[0])
    if not os.path.isfile(path):
        raise DefinitionError(f"There is no file {os.path.abspath(path)}. --compat takes a Python file or -m MODULE.")
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    sys.argv = [path, *words[1:]]
    return runpy.run_path(path, run_name="__main__")


def _run_module(words: Sequence[str]) -> dict[str, Any]:
    sys.path.insert(0, os.getcwd())
    if not words or importlib.util.find_spec(words[0].partition(".")[0] or "-") is None:
        raise DefinitionError("-m needs the name of a module that is installed beside Ferrule, or in this folder.")
    sys.argv = list(words)
    return runpy.run_module(words[0], run_name="__main__", alter_sys=True)
