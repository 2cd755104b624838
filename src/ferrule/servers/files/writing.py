"""The tools that change files. Each resolves its paths while it holds the lock, so no move can come in between."""

import errno
import os
lazy import shutil
lazy import tempfile
lazy from pathlib import Path

from ferrule import Server, ToolError
from ferrule.servers.disk import changing, read_bytes, write_bytes
from ferrule.servers.roots import Roots, explaining_os_errors
lazy from ferrule.servers.editing import check_encoding, decode, replace
lazy from ferrule.servers.paging import DEFAULT_CHARACTERS


def add_tools(app: Server, roots: Roots, max_bytes: int) -> None:
    @app.tool(destructive=True, idempotent=True, open_world=False)
    @explaining_os_errors()
    def write_file(path: str, content: str, encoding: str = "utf-8") -> str:
        """Create a file and its folders, or replace all of a file's content. To change a part, use edit_file.

        Args:
            path: Absolute, or relative to the first allowed folder.
            content: The whole text.
            encoding: Such as gb18030, utf-16 or cp1252.
        """
        check_encoding(encoding)
        data = _encode(content, encoding)
        with changing():
            real = roots.resolve(path)
            verb = "Replaced" if real.exists() else "Created"
            write_bytes(real, data)
        return f"{verb} {roots.show(real)} ({len(data):,} bytes)."

    @app.tool(destructive=True, open_world=False)
    @explaining_os_errors()
    def edit_file(
        path: str,
        old_text: str,
        new_text: str,
        replace_all: bool = False,
        dry_run: bool = False,
        encoding: str = "utf-8",
    ) -> str:
        """Replace a piece of a text file, and get the diff. The rest of the file, and its line endings, are kept.

        Args:
            path: Absolute, or relative to the first allowed folder.
            old_text: The exact text to replace, with enough around it to occur only once. Not a pattern.
            new_text: What to put in its place.
            replace_all: Replace every occurrence.
            dry_run: Show the diff without changing the file.
            encoding: Such as gb18030, utf-16 or cp1252.
        """
        check_encoding(encoding)
        with changing():
            real = roots.resolve(path)
            name, data = roots.show(real), read_bytes(real, max_bytes)
            text = decode(data, encoding, name, "For text, pass its encoding, such as gb18030, utf-16 or cp1252.")
            if _encode(text, encoding) != data:
                raise ToolError(
                    f"Saving {name} as {encoding} would change other bytes too. "
                    "Name its exact encoding, such as utf-8 or utf-16-be."
                )
            edit = replace(text, old_text, new_text, name, replace_all)
            edited = _encode(edit.text, encoding)
            if not dry_run and edited != data:
                write_bytes(real, edited)
        diff = edit.diff or "[Nothing changes: new_text is the same as old_text.]"
        if len(diff) > DEFAULT_CHARACTERS:
            diff = f"{diff[:DEFAULT_CHARACTERS]}\n[The diff is cut here. For the rest, use read_file.]"
        return f"[A dry run: the file is unchanged.]\n{diff}" if dry_run else diff

    @app.tool(destructive=False, open_world=False)
    @explaining_os_errors()
    def move_file(source: str, destination: str) -> str:
        """Move or rename a file or folder. Nothing is ever overwritten.

        Args:
            source: What to move.
            destination: Its new path, name included. Missing folders are created.
        """
        with changing():
            old, new = _entry(roots, source), _entry(roots, destination)
            old.lstat()
            if any(root.is_relative_to(old) for root in roots.folders):
                raise ToolError(f"{roots.show(old)} is an allowed folder or holds one, so it can't be moved.")
            if os.path.lexists(new) and not _differ_only_in_case(old, new):
                raise ToolError(f"{roots.show(new)} already exists. Give the full new path, with a name that is free.")
            if old in new.parents:
                raise ToolError(f"{roots.show(old)} can't be moved into itself.")
            new.parent.mkdir(parents=True, exist_ok=True)
            _move(old, new)
        return f"Moved {roots.show(old)} to {roots.show(new)}."

    @app.tool(destructive=False, idempotent=True, open_world=False)
    @explaining_os_errors()
    def create_directory(path: str) -> str:
        """Create a folder at a path, and any missing folders above it."""
        with changing():
            real = roots.resolve(path)
            if real.is_dir():
                return f"{roots.show(real)} already exists."
            real.mkdir(parents=True)
        return f"Created {roots.show(real)}."


def _move(old: Path, new: Path) -> None:
    """To another disk it is a copy, of which no part may pass for the whole."""
    try:
        old.rename(new)
        return
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
    with tempfile.TemporaryDirectory(dir=new.parent, prefix=".ferrule-") as drafts:
        copy = Path(drafts, new.name)
        if old.is_dir() and not old.is_symlink():
            shutil.copytree(old, copy, symlinks=True)
            copy.rename(new)
            shutil.rmtree(old)
        else:
            shutil.copy2(old, copy, follow_symlinks=False)
            copy.rename(new)
            old.unlink()


def _encode(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeError as error:
        raise ToolError(f"Nothing was written, since {encoding} can't hold this text: {error}.") from None


def _entry(roots: Roots, path: str) -> Path:
    """Like `resolve`, except that a link stands for itself, so that moving it leaves its target alone."""
    real, given = roots.resolve(path), Path(path)
    return real if given.name in ("", "..", "~") or real in roots.folders else roots.resolve(given.parent) / given.name


def _differ_only_in_case(old: Path, new: Path) -> bool:
    """On macOS and Windows, README.md seems to exist when readme.md is being renamed to it."""
    return old != new and os.path.samestat(old.lstat(), new.lstat()) and new.name not in os.listdir(new.parent)
