"""`ferrule run files DIR…`: read, search and edit the files in some folders."""

from collections.abc import Sequence

import click

from ferrule import Server, __version__
from ferrule.servers.arguments import positive, server_command
from ferrule.servers.disk import DEFAULT_MAX_BYTES
from ferrule.servers.files import reading, resources, searching, writing
from ferrule.servers.roots import Roots, folder


@server_command("files")
@click.argument("folders", nargs=-1, required=True, type=folder, metavar="DIR...")
@click.option("--read-only", is_flag=True, help="Offer no tool that changes anything.")
@positive("--max-bytes", default=DEFAULT_MAX_BYTES, help="The largest image, resource or file to edit.")
@click.option("--search-seconds", type=float, default=10, metavar="SECONDS", help="How long a search may run.")
def create(folders: Sequence[str], read_only: bool, max_bytes: int, search_seconds: float) -> Server:
    """Read, search and edit the files in some folders, and nowhere else. A relative path starts from the first."""
    roots = Roots(folders)
    instructions = f"The files in these folders: {roots}. A relative path starts from the first."
    app = Server("files", version=__version__, instructions=instructions)
    reading.add_tools(app, roots, max_bytes)
    searching.add_tools(app, roots, search_seconds)
    if not read_only:
        writing.add_tools(app, roots, max_bytes)
    resources.add_resources(app, roots, max_bytes)
    return app
