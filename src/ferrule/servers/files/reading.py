"""The tools that look at one file or folder."""

import io
import os
import stat
from datetime import datetime
from typing import Annotated
lazy import mimetypes
lazy from pathlib import Path

from msgspec import Meta, Struct

from ferrule import DefinitionError, Image, Server, ToolError
from ferrule.servers.disk import open_regular, read_bytes
from ferrule.servers.roots import Roots, explaining_os_errors, printable
lazy from ferrule.servers.editing import check_encoding, not_text
lazy from ferrule.servers.files.lines import read_range, read_tail
lazy from ferrule.servers.paging import page_of_lines

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
REMEDY = "For text, pass its encoding, such as gb18030, utf-16 or cp1252, or lossy=true if only a few bytes are bad."

Positive = Annotated[int, Meta(ge=1)]


class FileInfo(Struct):
    path: str
    type: str
    size: int
    modified: str
    permissions: str
    mime_type: str | None


def add_tools(app: Server, roots: Roots, max_bytes: int) -> None:
    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def read_file(
        path: str,
        start_line: Positive = 1,
        end_line: Positive | None = None,
        tail: Positive | None = None,
        column: Positive = 1,
        encoding: str = "utf-8",
        lossy: bool = False,
    ) -> str | Image:
        """Read a text file, or see a PNG, JPEG, GIF or WebP image. A long file comes in parts.

        Args:
            path: Absolute, or relative to the first allowed folder.
            start_line: The first line to read, counting from 1.
            end_line: The last line to read.
            tail: Read this many lines from the end instead, as for a large log.
            column: Where to begin in the first line, to go on with a very long one.
            encoding: Such as gb18030, utf-16 or cp1252.
            lossy: Show invalid bytes as replacement characters instead of failing.
        """
        real = roots.resolve(path)
        if real.suffix.lower() in IMAGE_SUFFIXES:
            return _image(real, max_bytes)
        if tail and (start_line, end_line, column) != (1, None, 1):
            raise ToolError("Give either tail or a range of lines.")
        if end_line and end_line < start_line:
            raise ToolError("end_line is before start_line.")
        check_encoding(encoding)
        errors = "replace" if lossy else "strict"
        with open_regular(real) as file:
            name = f"{roots.show(real)} ({real.stat().st_size:,} bytes)"
            try:
                if tail:
                    text = read_tail(file, tail, encoding, errors)
                else:
                    with io.TextIOWrapper(file, encoding, errors) as decoded:
                        text = read_range(decoded, start_line, end_line, column)
            except UnicodeError:
                raise not_text(name, encoding, REMEDY) from None
        if "\0" in text and not lossy:
            raise not_text(name, encoding, REMEDY)
        return text.replace("\0", "\ufffd")

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def list_directory(path: str = ".", offset: int = 0, limit: int = 500) -> str:
        """List one folder: its subfolders, which end with /, then its files with their sizes. Start here.

        Args:
            path: Absolute, or relative to the first allowed folder. The default also names the other allowed folders.
            offset: How many entries to skip.
            limit: The most entries to show.
        """
        real = roots.resolve(path)
        listing = page_of_lines(entries_of(real), offset, limit, "entries") or "[The folder is empty.]"
        return f"{listing}\n[The allowed folders: {roots}]" if real == roots.first and roots.folders[1:] else listing

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def file_info(path: str) -> FileInfo:
        """Get the type, size in bytes, time of last change and permissions of what is at a path, without reading it."""
        real = roots.resolve(path)
        status = real.stat()
        return FileInfo(
            path=printable(str(real)),
            type={stat.S_IFREG: "file", stat.S_IFDIR: "directory"}.get(stat.S_IFMT(status.st_mode), "special"),
            size=status.st_size,
            modified=datetime.fromtimestamp(status.st_mtime).astimezone().isoformat(timespec="seconds"),
            permissions=stat.filemode(status.st_mode),
            mime_type=mimetypes.guess_type(real)[0],
        )


def entries_of(folder: Path) -> list[str]:
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name.casefold()))
    return [printable(entry.name) + _kind(entry) for entry in entries]


def _kind(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return " (link)"
    if entry.is_dir():
        return "/"
    try:
        return f" ({entry.stat().st_size:,} bytes)" if entry.is_file() else " (special file)"
    except OSError as error:
        return f" ({error.strerror})"


def _image(path: Path, max_bytes: int) -> Image:
    try:
        return Image(read_bytes(path, max_bytes))
    except DefinitionError:
        raise ToolError(f"{printable(path.name)} is named like an image, but doesn't hold one.") from None
