"""Reading, writing and watching one file, whose path is already confined."""

import asyncio
import os
import stat
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import BinaryIO
lazy from pathlib import Path

lazy import filelock
lazy import platformdirs

from ferrule import ToolError
from ferrule.servers.roots import printable
lazy from ferrule import write_atomically

DEFAULT_MAX_BYTES = 10 * 1024 * 1024
LOCK_SECONDS = 30
WATCH_SECONDS = 0.3

_threads_lock = threading.Lock()


def cache_folder() -> Path:
    return platformdirs.user_cache_path("ferrule", appauthor=False, ensure_exists=True)


@contextmanager
def changing() -> Iterator[None]:
    """Hold this from reading a file to writing it back. It excludes this user's other bundled servers too."""
    with _threads_lock, filelock.FileLock(cache_folder() / "changes.lock").acquire(LOCK_SECONDS, poll_interval=0.005):
        yield


def open_regular(path: Path) -> BinaryIO:
    """Open a real path for reading. A pipe or a device could block for ever, so it is refused."""
    status = os.lstat(path)
    _require_regular(path, status)
    file = open(path, "rb")  # noqa: SIM115
    # A folder that holds a link may have been moved into this path since it was resolved.
    if Path(os.path.realpath(path)) != path:
        file.close()
        raise ToolError(f"{printable(path.name)} was moved while it was being opened. Try again.")
    return file


def read_bytes(path: Path, max_bytes: int) -> bytes:
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > max_bytes:
            raise ToolError(f"{printable(path.name)} has {size:,} bytes, and --max-bytes is {max_bytes:,}.")
        return file.read()


def write_bytes(path: Path, data: bytes) -> None:
    """Create a file and its folders, or replace one that isn't marked read-only."""
    if os.path.lexists(path):
        old = os.stat(path)
        _require_regular(path, old)
        if not old.st_mode & 0o222 or not os.access(path, os.W_OK):
            raise ToolError(f"{printable(path.name)} is marked read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, data)


def stamp(path: str | Path) -> str:
    """Text that changes when the file does. Empty if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


async def changes(path: Path) -> AsyncIterator[None]:
    """Yield after each change. Polling outlives an editor's renaming, and works on network drives."""
    seen = stamp(path)
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        if (current := await asyncio.to_thread(stamp, path)) != seen:
            seen = current
            yield


def _require_regular(path: Path, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, a socket, a device or a broken link"
        raise ToolError(f"{printable(path.name)} is {kind}, not a regular file.")
