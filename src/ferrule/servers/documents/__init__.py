"""`ferrule run documents DIR`: search and read Markdown, text, HTML, PDF and DOCX files."""

from typing import Annotated

import click
from msgspec import Meta

from ferrule import Server, ToolError, __version__
from ferrule.servers import paging
from ferrule.servers.arguments import encoding, positive, server_command
from ferrule.servers.documents.formats import SUFFIXES, Reader
from ferrule.servers.folder_index import FolderIndex, Passage
from ferrule.servers.roots import Roots, explaining_os_errors, folder

DEFAULT_MAX_BYTES = 100 * 1024 * 1024


@server_command("documents")
@click.argument("place", type=folder, metavar="DIR")
@click.option("--encoding", type=encoding, default="utf-8", metavar="NAME", help="The encoding of text and Markdown.")
@positive("--max-bytes", default=DEFAULT_MAX_BYTES, help="The largest document.")
def create(place: str, encoding: str, max_bytes: int) -> Server:
    """Search and read the Markdown, text, HTML, PDF and DOCX files in DIR, which is never changed."""
    roots = Roots([place])
    reader = Reader(roots, encoding, max_bytes)
    index = FolderIndex(roots, SUFFIXES, reader.read, f"documents {encoding}")
    instructions = f"The documents in {roots}. Answer from search_docs, and cite the file and its page or section."
    app = Server("documents", version=__version__, instructions=instructions, lifespan=index.file.lifespan)

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def search_docs(
        query: str, offset: Annotated[int, Meta(ge=0)] = 0, limit: Annotated[int, Meta(ge=1, le=30)] = 5
    ) -> str:
        """Find the passages that best match some words, each with its file and its page or section.

        Args:
            query: Words that the documents would use, in their language. There is no query syntax.
            offset: How many passages to skip.
            limit: The most passages to show.
        """
        found = index.search(query, limit, offset, any_word=True)
        passages = [f"[{roots.show(path)}, {_place(part)}]\n{part.text.strip()}" for path, part in found.passages]
        return "\n\n".join(passages + found.remarks)

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def read_doc(path: str, page: Annotated[int, Meta(ge=1)] | None = None, offset: int = 0) -> str:
        """Read a document as text, for example around a passage that search_docs found. A long one comes in parts.

        Args:
            path: As search_docs or list_docs shows it.
            page: Read only this page of a PDF.
            offset: How many characters to skip.
        """
        passages = index.passages(roots.resolve(path))
        if page:
            pages = passages[-1].page if passages else None
            if not pages or page > pages:
                raise ToolError(f"The document has {pages} pages." if pages else "Only a PDF has pages. Use offset.")
            passages = [passage for passage in passages if passage.page == page]
        return paging.page(_with_page_marks(passages), offset)

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def list_docs(offset: int = 0, limit: int = 200) -> str:
        """List the documents' paths, to see what there is.

        Args:
            offset: How many documents to skip.
            limit: The most documents to show.
        """
        names = [roots.show(path) for path in index.paths()]
        return paging.page_of_lines(names, offset, limit, "documents") or "[There are no documents.]"

    return app


def _place(passage: Passage) -> str:
    if passage.page:
        return f"page {passage.page}"
    return f'section "{passage.heading}", offset {passage.start}' if passage.heading else f"offset {passage.start}"


def _with_page_marks(passages: list[Passage]) -> str:
    parts, page = [], None
    for passage in passages:
        if passage.page != page:
            page = passage.page
            parts.append(f"[Page {page}]\n")
        parts.append(passage.text)
    return "".join(parts)
