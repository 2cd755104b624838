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
        # An import under `try` is never lazy. asyncio has one of ssl, and msgspec one of names that typing has too.
        with _standing_in("ssl", _forwarding("ssl")), _standing_in("typing_extensions", __import__("typing")):
            for name in names:
                __import__(name)
    finally:
        sys.set_lazy_imports("normal")


def import_later(*names: str) -> None:
    """Leave these modules to `finish_imports`."""
    _later.extend(names)


def finish_imports() -> None:
    """An import opens files, and a server that has run out of descriptors must still answer and log."""
    with suppress(ImportError, OSError):  # whatever needs a module that failed will try again
        for name in (*_later, *_VITAL):
            __import__(name)
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in _VITAL:
                for value in list(vars(module).values()):
                    if type(value) is LazyImportType:
                        value.resolve()


@contextmanager
def _standing_in(name: str, stand_in: ModuleType) -> Iterator[None]:
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        _withdraw(name, stand_in)


def _withdraw(name: str, stand_in: ModuleType) -> None:
    if sys.modules.get(name) is stand_in:
        del sys.modules[name]


def _forwarding(name: str) -> ModuleType:
    """A module that imports the real one when it is first used."""

    def forward(attribute: str) -> object:
        _withdraw(name, stand_in)
        return getattr(__import__(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = forward
    return stand_in
