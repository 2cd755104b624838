"""Confinement to folders. Every path that a caller names goes through `Roots.resolve`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from operator import attrgetter
lazy from pathlib import Path

from ferrule import ToolError

# Control characters, and the stand-ins for a name's bytes that aren't UTF-8.
_UNPRINTABLE = "[\0-\x1f\x7f-\x9f\ud800-\udfff]"
# It leads elsewhere, without counting as a symbolic link.
_WINDOWS_JUNCTION = 0xA0000003

Skip = Callable[[str], object]


def folder(argument: str) -> str:
    """An argument's type: a folder that exists. Hosts start servers without a shell, so `~` is expanded here."""
    path = os.path.realpath(os.path.expanduser(argument))
    if not argument or not os.path.isdir(path):
        raise ValueError(f"{argument!r} is not a folder")
    return path


def printable(name: str) -> str:
    """A file's name, safe to put on one line of a reply."""
    return name if name.isprintable() else re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], name)


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    """Tell the caller what the system refused. Also a decorator."""
    try:
        yield
    except OSError as error:
        name = error.filename2 or error.filename
        raise ToolError(printable(f"{error.strerror}: {name!s:.500}" if name else str(error))) from error


class Roots:
    """Real paths of folders. A relative path starts from the first."""

    def __init__(self, folders: Sequence[str]) -> None:
        self._names = list(dict.fromkeys(folders))

    @cached_property
    def folders(self) -> list[Path]:
        """Made at the first call, since pathlib would add 3 ms to every launch."""
        return [Path(name) for name in self._names]

    @cached_property
    def first(self) -> Path:
        return self.folders[0]

    def __str__(self) -> str:
        return printable(", ".join(self._names))

    def resolve(self, path: str | Path) -> Path:
        """The real path, with every link followed. It need not exist."""
        if "\0" in str(path):
            raise ToolError("A path can't hold a NUL character.")
        given = self.first / os.path.expanduser(path)
        real = Path(os.path.realpath(given))
        # At a loop of links realpath gives up, and leaves the links after it unfollowed.
        if not self.holds(real) or (real != given and Path(os.path.realpath(real)) != real):
            raise ToolError(f"{printable(str(path)):.500} leads outside the allowed folders: {self}.")
        return real

    def holds(self, real: Path) -> bool:
        return any(real.is_relative_to(root) for root in self.folders)

    def show(self, path: str | Path) -> str:
        """The shortest form that `resolve` accepts."""
        path, prefix = str(path), os.path.join(self.first, "")
        return "." if path == str(self.first) else printable(path.removeprefix(prefix).replace(os.sep, "/"))

    def files(
        self, start: Path, skip: Skip, unreadable: Callable[[str], None] | None = None
    ) -> Iterator[os.DirEntry[str]]:
        """The regular files under `start`, with the links to such files that stay inside the roots."""
        for entry in walk(start, skip, unreadable):
            with suppress(OSError):  # a loop of links
                if entry.is_file() and (not entry.is_symlink() or self.holds(Path(os.path.realpath(entry)))):
                    yield entry


def walk(start: Path, skip: Skip, unreadable: Callable[[str], None] | None = None) -> Iterator[os.DirEntry[str]]:
    """Everything under `start` in a stable order, but for names to `skip`. Links to folders are not entered."""
    pending = [str(start)]
    while pending:
        current = pending.pop()
        try:
            with os.scandir(current) as scan:
                entries = sorted([entry for entry in scan if not skip(entry.name)], key=attrgetter("name"))
        except OSError:
            if unreadable:
                unreadable(current)
            continue
        yield from entries
        folders = [entry for entry in reversed(entries) if entry.is_dir(follow_symlinks=False)]
        pending += [entry.path for entry in folders if not _is_junction(entry)]


def is_hidden(name: str) -> bool:
    """Dot files, and the lock files that Word leaves beside an open document."""
    return name.startswith((".", "~$"))


def _is_junction(entry: os.DirEntry[str]) -> bool:
    try:
        return getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) == _WINDOWS_JUNCTION
    except OSError:  # removed meanwhile
        return False
