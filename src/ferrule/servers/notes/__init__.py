"""`ferrule run notes DIR`: Markdown notes that people can also edit by hand."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated
from urllib.parse import quote

import click
from msgspec import Meta

from ferrule import Resource, ResourceNotFound, Server, ToolError, __version__
from ferrule.search import excerpt
from ferrule.servers.arguments import positive, server_command
from ferrule.servers.disk import DEFAULT_MAX_BYTES, changes
from ferrule.servers.folder_index import FolderIndex, Passage
from ferrule.servers.notes.folder import SUFFIX, Notes
from ferrule.servers.paging import DEFAULT_CHARACTERS, page, page_of_lines
from ferrule.servers.roots import Roots, explaining_os_errors, folder

STATS_URI = "notes://stats"


def _new_folder(argument: str) -> str:
    with suppress(OSError):  # `folder` gives the error
        os.mkdir(os.path.expanduser(argument))
    return folder(argument)


@server_command("notes")
@click.argument("place", type=_new_folder, metavar="DIR")
@positive("--max-bytes", default=DEFAULT_MAX_BYTES, help="The largest note.")
def create(place: str, max_bytes: int) -> Server:
    """Keep notes as Markdown files, which people can also edit by hand. DIR is created if its parent exists."""
    roots = Roots([place])
    notes = Notes(roots, max_bytes)
    index = FolderIndex(roots, (SUFFIX,), lambda path: [Passage(notes.read(path), heading=notes.title(path))], "notes")
    instructions = "The user's notes. Search them before you create one, and append to a note that fits."
    app = Server("notes", version=__version__, instructions=instructions, lifespan=index.file.lifespan)
    _add_reading_tools(app, notes, index)
    _add_writing_tools(app, notes)
    _add_resources(app, notes)
    return app


def _add_reading_tools(app: Server, notes: Notes, index: FolderIndex) -> None:
    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def list_notes(deleted: bool = False, offset: int = 0, limit: int = 200) -> str:
        """List the notes' titles, the latest changed first. To find a note by its content, use search_notes.

        Args:
            deleted: List the trash instead: the notes that restore_note can bring back.
            offset: How many notes to skip.
            limit: The most notes to show.
        """
        files = _statuses(notes.deleted() if deleted else notes.all())
        titles = sorted(files, key=lambda title: -files[title].st_mtime)
        lines = [f"{title} ({_modified(files[title])}, {files[title].st_size:,} bytes)" for title in titles]
        return page_of_lines(lines, offset, limit, "notes") or "[There are no notes.]"

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def read_note(title: str, offset: int = 0) -> str:
        """Read a note. A long one comes in parts.

        Args:
            title: As list_notes or search_notes shows it.
            offset: How many characters to skip.
        """
        return page(notes.read(notes.find(title)), offset)

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def search_notes(
        keyword: str, offset: Annotated[int, Meta(ge=0)] = 0, limit: Annotated[int, Meta(ge=1, le=100)] = 10
    ) -> str:
        """Find notes by the words in their titles and content, best first, each with an excerpt.

        Args:
            keyword: One or more words, in any language. There is no query syntax.
            offset: How many matches to skip.
            limit: The most matches to show.
        """
        found = index.search(keyword, limit, offset)
        matches = [f"{notes.title(path)}\n  {excerpt(note.text, keyword)}" for path, note in found.passages]
        return "\n".join(matches + found.remarks)


def _add_writing_tools(app: Server, notes: Notes) -> None:
    def announce(message: str, *, titles_changed: bool) -> str:
        app.notify_resource_updated(STATS_URI)
        if titles_changed:
            app.notify_list_changed("resources")
        return message

    @app.tool(destructive=False, open_world=False)
    @explaining_os_errors()
    def create_note(title: str, content: str) -> str:
        """Save a new note. It never overwrites one.

        Args:
            title: Any short text on one line.
            content: The note, in Markdown.
        """
        return announce(f"Created the note {notes.title(notes.create(title, content))!r}.", titles_changed=True)

    @app.tool(destructive=True, open_world=False)
    @explaining_os_errors()
    def update_note(title: str, content: str, old_text: str | None = None) -> str:
        """Replace a note's content, or one piece of it. restore_note brings back the version before.

        Args:
            title: The note to change.
            content: The new content: all of it, or what replaces old_text.
            old_text: The exact piece to replace, which must occur once.
        """
        diff = notes.update(title, content, old_text).diff
        message = f"Updated the note {title!r}."
        return announce(f"{message}\n{diff}" if 0 < len(diff) < DEFAULT_CHARACTERS else message, titles_changed=False)

    @app.tool(destructive=False, open_world=False)
    @explaining_os_errors()
    def append_note(title: str, content: str) -> str:
        """Add content at the end of the existing note with this title, starting on a new line."""
        notes.append(title, content)
        return announce(f"Appended to the note {title!r}.", titles_changed=False)

    @app.tool(destructive=True, open_world=False)
    @explaining_os_errors()
    def delete_note(title: str) -> str:
        """Move the note with this title to the trash, from where restore_note brings it back."""
        notes.delete(title)
        return announce(f"Moved the note {title!r} to the trash. restore_note brings it back.", titles_changed=True)

    @app.tool(destructive=True, open_world=False)
    @explaining_os_errors()
    def restore_note(title: str) -> str:
        """Undo a note's latest delete_note or update_note. A note that now has this title moves to the trash."""
        notes.restore(title)
        return announce(f"Restored the note {title!r}.", titles_changed=True)


def _add_resources(app: Server, notes: Notes) -> None:
    def every_note() -> list[Resource]:
        return [
            Resource(uri=f"notes://note/{quote(title, safe='')}", name=title, mime_type="text/markdown")
            for title in notes.all()
        ]

    def titles(prefix: str) -> list[str]:
        return [title for title in notes.all() if title.casefold().startswith(prefix.casefold())]

    async def watch(title: str) -> AsyncIterator[None]:
        with suppress(ToolError):
            async for _ in changes(notes.find(title)):
                yield

    @app.resource(STATS_URI, mime_type="application/json")
    def stats() -> dict[str, int | str | None]:
        """How many notes there are, their total size, and the time of the latest change."""
        files = _statuses(notes.all()).values()
        latest = max(files, key=lambda status: status.st_mtime, default=None)
        size = sum(status.st_size for status in files)
        return {"notes": len(files), "bytes": size, "modified": _modified(latest) if latest else None}

    @app.resource(
        "notes://note/{title}", mime_type="text/markdown", list=every_note, complete={"title": titles}, watch=watch
    )
    def note(title: str) -> str:
        """One note."""
        try:
            with explaining_os_errors():
                return notes.read(notes.find(title))
        except ToolError as error:
            raise ResourceNotFound(f"notes://note/{quote(title, safe='')}", str(error)) from error


def _statuses(paths: dict[str, str]) -> dict[str, os.stat_result]:
    statuses = {}
    for title, path in paths.items():
        with suppress(FileNotFoundError):  # deleted meanwhile
            statuses[title] = os.stat(path)
    return statuses


def _modified(status: os.stat_result) -> str:
    return datetime.fromtimestamp(status.st_mtime).astimezone().isoformat(timespec="minutes")
