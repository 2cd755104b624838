"""Importing what every launch needs first, and the rest once the host has had its answers."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import LazyImportType, ModuleType

CORE_LIBRARIES = ("asyncio", "msgspec.json")

# What the event loop and the log run on.
_VITAL = ("asyncio", "inspect", "linecache", "logging", "selectors", "threading", "traceback")

_later: list[str] = []


def import_lightly(*names: str) -> None:
    """Import these libraries, with each import inside them put off until its first use (PEP 810).

    That takes settings of the whole process, so it is done only while no other thread could see them, and only if the
    program has none of its own.
    """
    if sys.get_lazy_imports() != "normal" or sys.get_lazy_imports_filter() or len(sys._current_frames()) > 1:
        return
    sys.set_lazy_imports("all")
    try:
        with _put_off("ssl"):
            for name in names:
                __import__(name)
    finally:
        sys.set_lazy_imports("normal")


def import_later(*names: str) -> None:
    """Leave these modules to `finish_imports`."""
    _later.extend(names)


def finish_imports() -> None:
    """An import opens files, and a server that has run out of descriptors must still answer and log."""
    with suppress(OSError):  # it has run out already, and whatever needs a module will try again
        for name in (*_later, *_VITAL):
            __import__(name)
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in _VITAL:
                for value in list(vars(module).values()):
                    if type(value) is LazyImportType:
                        value.resolve()


@contextmanager
def _put_off(name: str) -> Iterator[None]:
    """An import under `try`, like asyncio's of ssl, is never lazy. Give it a module that forwards to the real one."""
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def forward(attribute: str) -> object:
        withdraw()
        return getattr(__import__(name), attribute)

    vars(stand_in)["__getattr__"] = forward
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()
