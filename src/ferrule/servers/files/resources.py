"""Files and folders as `file://` resources."""

from collections.abc import AsyncIterator
from itertools import chain, islice
lazy import mimetypes
lazy from pathlib import Path
lazy from urllib.parse import quote

from ferrule import ResourceContents, ResourceNotFound, Server, ToolError
from ferrule.servers.disk import changes, read_bytes
from ferrule.servers.files.reading import entries_of
from ferrule.servers.files.searching import EXCLUDED
from ferrule.servers.roots import Roots, explaining_os_errors, is_hidden
lazy from ferrule import Resource

LISTED_FILES = 1000


def add_resources(app: Server, roots: Roots, max_bytes: int) -> None:
    def locate(path: str) -> Path:
        # On Windows the path begins with its drive.
        return roots.resolve(path if Path(path).drive else f"/{path}")

    def some_files() -> list[Resource]:
        trees = (roots.files(root, lambda name: is_hidden(name) or name in EXCLUDED) for root in roots.folders)
        paths = dict.fromkeys(Path(entry) for entry in islice(chain.from_iterable(trees), LISTED_FILES))
        return [Resource(uri=path.as_uri(), name=roots.show(path), mime_type=_mime_type(path)) for path in paths]

    async def watch(path: str) -> AsyncIterator[None]:
        try:
            real = locate(path)
        except ToolError:
            return
        async for _ in changes(real):
            yield

    @app.resource("file:///{+path}", list=some_files, watch=watch)
    def file(path: str) -> ResourceContents:
        """A file in the allowed folders, or the listing of a folder. Only the first 1,000 files are listed."""
        uri = f"file:///{quote(path, safe='/:')}"
        try:
            with explaining_os_errors():
                real = locate(path)
                if real.is_dir():
                    return ResourceContents(uri, text="\n".join(entries_of(real)), mime_type="text/plain")
                data = read_bytes(real, max_bytes)
        except ToolError as error:
            raise ResourceNotFound(uri, str(error)) from error
        text = data.decode(errors="replace")
        if "\0" in text or text.encode() != data:
            return ResourceContents(uri, blob=data, mime_type=_mime_type(real) or "application/octet-stream")
        return ResourceContents(uri, text=text, mime_type=_mime_type(real) or "text/plain")


def _mime_type(path: Path) -> str | None:
    return mimetypes.guess_type(path)[0]
