"""Importing the libraries that every launch needs, without the parts of them that only some runs use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

CORE_LIBRARIES = ("asyncio", "msgspec.json")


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
