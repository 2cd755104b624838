"""Everything that differs between Linux, macOS and Windows."""

import asyncio
import os
import re
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from socket import socket
from typing import Any, BinaryIO
lazy import shutil
lazy import subprocess
lazy from pathlib import Path

lazy import platformdirs


@cache
def keep_freed_memory() -> None:
    """glibc hands each large block back to the system, so every large message would fault its pages in again.

    Freeing one larger block raises its threshold for good (see mallopt(3)). The block is never touched.
    """
    if sys.platform == "linux":
        bytes(16 * 1024 * 1024)


def state_folder() -> Path:
    """Where Ferrule keeps what must outlast a run."""
    return Path(os.environ.get("FERRULE_STATE_DIR") or platformdirs.user_state_dir("ferrule", appauthor=False))


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def settings_folder() -> str:
    """Where applications keep their settings. Every look-up of a server's name asks, so this imports nothing."""
    if sys.platform == "darwin":
        return os.path.expanduser("~/Library/Application Support")
    variable, usual = ("APPDATA", "~/AppData/Roaming") if sys.platform == "win32" else ("XDG_CONFIG_HOME", "~/.config")
    return os.environ.get(variable) or os.path.expanduser(usual)


@contextmanager
def new_file(path: str, mode: int) -> Iterator[BinaryIO]:
    """On Linux it gets its name only when the block ends, so that a process that is killed leaves nothing."""
    unnamed = None
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # not every file system can
            unnamed = os.open(os.path.dirname(path), os.O_TMPFILE | os.O_WRONLY, mode)
    with open(
        path, "xb", opener=lambda name, flags: os.open(name, flags, mode) if unnamed is None else unnamed
    ) as file:
        yield file
        if unnamed is not None:
            # The path is absolute, so `src_dir_fd` only makes Python call linkat, which follows the link.
            os.link(f"/proc/self/fd/{unnamed}", path, src_dir_fd=unnamed)


def sync_folder(path: str) -> None:
    """Make a rename outlast a power cut. Windows can't open a folder, and some file systems can't sync one."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def set_access(descriptor: int, old: os.stat_result, mode: int) -> None:
    """Give a file the owner of `old`, and `mode`. On Windows a file takes its permissions from its folder."""
    if sys.platform != "win32":
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.fchown(descriptor, owner, group)
        os.fchmod(descriptor, mode)


def cause_of(error: Exception, path: Path) -> str:
    """SQLite reports a full disk as a mere I/O error, when it has no room for the files beside `path`."""
    with suppress(OSError):
        if shutil.disk_usage(path.parent).free < 64 * 1024:
            return str(error) if "full" in str(error) else f"{error} (the disk is full)"
    return str(error)


def batch_command_line(shell: str, argv: list[str]) -> str:
    """Windows runs a batch file, such as npx.cmd, in cmd.exe, which would act on the & and % in its arguments."""

    def quoted(word: str) -> str:
        if "\n" in word or "\r" in word:
            raise ValueError("a batch file can't be given an argument with a line break")
        if re.fullmatch(r"[\w@:./+-]+", word, re.ASCII):
            return word
        # Backslashes before a quote are doubled for the C runtime. `%cd:~,%` is empty, and parts one % from the next.
        word = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""').replace("%", "%%cd:~,%")
        return f'"{word}"'

    return f'"{shell}" /d /e:on /v:off /s /c "{" ".join(map(quoted, argv))}"'


if sys.platform == "win32":
    import msvcrt
    lazy from socket import fromshare

    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
    INHERITED_VARIABLES = (
        *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATH", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
        *("PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
    )
    DESKTOP_PATH: str | None = None  # an app has the same PATH as a shell
    DISPLAY_VARIABLES: tuple[str, ...] = ()
    OWN_PROCESS_GROUP: dict[str, Any] = {"creationflags": 0x200}  # CREATE_NEW_PROCESS_GROUP

    def fastest_event_loop() -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def can_poll(descriptor: int) -> bool:
        return False

    def prepare_pipe(descriptor: int) -> None:
        msvcrt.setmode(descriptor, os.O_BINARY)

    def unread_bytes(descriptor: int) -> int:
        return 0

    def find_program(name: str, path: str | None = None) -> str | None:
        """`shutil.which` would look in the working folder first, where anyone's repository may have put an npx.cmd."""
        endings = tuple(filter(None, os.environ.get("PATHEXT", ".com;.exe;.bat;.cmd").lower().split(";")))
        files = [name] if name.lower().endswith(endings) else [name + ending for ending in endings]
        if not os.path.dirname(name):
            folders = filter(None, os.get_exec_path(None if path is None else {"PATH": path}))
            files = [os.path.join(folder.strip('"'), file) for folder in folders for file in files]
        return next(filter(os.path.isfile, files), None)

    def command_line(argv: list[str]) -> list[str] | str:
        if not argv[0].lower().endswith((".bat", ".cmd")):
            return argv
        return batch_command_line(os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe"), argv)

    def signal_group(pid: int, *, kill: bool) -> bool:
        # A console program can't be asked to stop, so both steps force it.
        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        subprocess.run([taskkill, "/T", "/F", "/PID", str(pid)], capture_output=True)
        return False

    def group_is_alive(pid: int) -> bool:
        return False

    def hand_over(listener: socket, pid: int) -> bytes:
        """What lets a child process, started with `inheriting(listener)`, accept on the same socket."""
        return listener.share(pid)

    def inheriting(listener: socket) -> dict[str, Any]:
        return {}

    def take_over(handle: bytes) -> socket:
        return fromshare(handle)

else:
    import fcntl
    lazy import termios

    lazy import uvloop

    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
    INHERITED_VARIABLES = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
    DESKTOP_PATH: str | None = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    DISPLAY_VARIABLES: tuple[str, ...] = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR")
    OWN_PROCESS_GROUP: dict[str, Any] = {"start_new_session": True}

    def fastest_event_loop() -> asyncio.AbstractEventLoop:
        return uvloop.new_event_loop()

    def can_poll(descriptor: int) -> bool:
        mode = os.fstat(descriptor).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)

    def prepare_pipe(descriptor: int) -> None:
        """On Linux a larger pipe moves a large message in fewer wake-ups."""
        if sys.platform == "linux":
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1024 * 1024)

    def unread_bytes(descriptor: int) -> int:
        """How much of what was written to a pipe still waits in it; 0 where the system won't say."""
        try:
            return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
        except OSError:
            return 0

    def find_program(name: str, path: str | None = None) -> str | None:
        return shutil.which(name, path=path)

    def command_line(argv: list[str]) -> list[str] | str:
        """What makes `Popen` give the program exactly these arguments. Raises `ValueError` if nothing can."""
        return argv

    def signal_group(pid: int, *, kill: bool) -> bool:
        """Stop a process with all that it started. Says whether any was left."""
        return _send(pid, signal.SIGKILL if kill else signal.SIGTERM)

    def group_is_alive(pid: int) -> bool:
        return _send(pid, 0)

    def _send(group: int, number: int) -> bool:
        try:
            os.killpg(group, number)
        except ProcessLookupError, PermissionError:  # macOS gives the second for a group of zombies
            return False
        return True

    def hand_over(listener: socket, pid: int) -> bytes:
        """What lets a child process, started with `inheriting(listener)`, accept on the same socket."""
        return b"%d" % listener.fileno()

    def inheriting(listener: socket) -> dict[str, Any]:
        return {"pass_fds": [listener.fileno()]}

    def take_over(handle: bytes) -> socket:
        listener = socket(fileno=int(handle))
        listener.set_inheritable(False)
        return listener
