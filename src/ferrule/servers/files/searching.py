"""The tools that search a tree, by name and by content."""

import io
import os
import re
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated
lazy from pathlib import Path

from msgspec import Meta

from ferrule import MissingExtra, Server, ToolError
from ferrule.servers.disk import open_regular
from ferrule.servers.roots import Roots, explaining_os_errors, walk
lazy from ferrule.servers.editing import check_encoding, spellings
lazy from ferrule.servers.files.globs import entry_matcher, name_matcher
lazy from ferrule.servers.files.lines import blocks
lazy from ferrule.servers.paging import page_of_lines

EXCLUDED = (".git", ".venv", "__pycache__", "node_modules")
LINE_CHARACTERS = 240
NAMED_FILES = 3

Finder = Callable[[str], re.Match[str] | None]


def add_tools(app: Server, roots: Roots, seconds: float) -> None:
    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def search_files(
        pattern: str, path: str | None = None, exclude: tuple[str, ...] = EXCLUDED, offset: int = 0, limit: int = 200
    ) -> str:
        """Find files and folders by name, at any depth and in any letter case. To look inside files, use search_text.

        Args:
            pattern: Part of a name (report), a glob for names (*.{md,txt}), or one for paths (src/**/test_*.py).
            path: The folder to search. By default, every allowed folder.
            exclude: Globs for the names of files and folders to leave out.
            offset: How many matches to skip.
            limit: The most matches to show.
        """
        search = _Search(roots, seconds, path, exclude)
        found = list(search.names(pattern if re.search(r"[*?\[{/]", pattern) else f"*{pattern}*"))
        return search.reply(page_of_lines(found, offset, limit, "matches"))

    @app.tool(read_only=True, open_world=False)
    @explaining_os_errors()
    def search_text(
        query: str,
        path: str | None = None,
        regex: bool = False,
        case_sensitive: bool = False,
        include: str = "*",
        exclude: tuple[str, ...] = EXCLUDED,
        encoding: str = "utf-8",
        offset: Annotated[int, Meta(ge=0, le=10**9)] = 0,
        limit: Annotated[int, Meta(ge=1, le=500)] = 100,
    ) -> str:
        """Find the lines that contain some text, as grep does. Each is shown as file:line: text.

        Args:
            query: The text to find within one line.
            path: The file or folder to search. By default, every allowed folder.
            regex: Take the query as an RE2 regular expression, which has no lookaround or backreferences.
            case_sensitive: Tell upper case from lower case.
            include: A glob for the files to search, such as *.py or docs/**/*.md.
            exclude: Globs for the names of files and folders to leave out.
            encoding: Such as gb18030, utf-16 or cp1252.
            offset: How many matches to skip.
            limit: The most matches to show.
        """
        check_encoding(encoding)
        find = _finder(query, regex, case_sensitive)
        search = _Search(roots, seconds, path, exclude)
        found = list(islice(search.lines(find, include, encoding), offset, offset + limit + 1))
        if len(found) > limit:
            found[limit] = f"[There are more matches. For those, call again with offset={offset + limit}.]"
        return search.reply("\n".join(found))


class _Search:
    """One walk through the folders, which stops when its time is up and remembers what it missed."""

    def __init__(self, roots: Roots, seconds: float, path: str | None, exclude: tuple[str, ...]) -> None:
        self._roots = roots
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._skip = name_matcher(exclude)
        self._missed: dict[str, dict[str, None]] = {}
        if path is None:
            self._starts = [root for root in roots.folders if set(roots.folders).isdisjoint(root.parents)]
        else:
            self._starts = [roots.resolve(path)]
            self._starts[0].stat()

    def names(self, glob: str) -> Iterator[str]:
        for start in self._starts:
            for entry in self._matching(walk(start, self._skip, self._miss_folder), start, glob):
                yield self._roots.show(entry.path) + ("/" if entry.is_dir(follow_symlinks=False) else "")

    def lines(self, find: Finder, glob: str, encoding: str) -> Iterator[str]:
        for start in self._starts:
            entries = self._matching(self._roots.files(start, self._skip, self._miss_folder), start, glob)
            for path in (entry.path for entry in entries) if start.is_dir() else [str(start)]:
                name = self._roots.show(path)
                try:
                    # The walk gives real paths, but for links. Opening a file checks that its path still is real.
                    real = self._roots.resolve(path) if os.path.islink(path) else Path(path)
                    yield from self._lines_of(real, name, find, encoding)
                except OSError, ToolError, UnicodeError:
                    self._miss(f"These couldn't be read as {encoding} text", name)

    def reply(self, found: str) -> str:
        lines = [found or "[Nothing matches.]"]
        for reason, names in self._missed.items():
            others = f" and {len(names) - NAMED_FILES:,} more" if len(names) > NAMED_FILES else ""
            lines.append(f"[{reason}: {', '.join(islice(names, NAMED_FILES))}{others}]")
        return "\n".join(lines)

    def _matching(self, entries: Iterator[os.DirEntry[str]], start: Path, glob: str) -> Iterator[os.DirEntry[str]]:
        matches = entry_matcher(glob, start)
        for entry in entries:
            if time.monotonic() > self._deadline:
                self._give_up(self._roots.show(entry.path))
                return
            if matches(entry):
                yield entry

    def _lines_of(self, path: Path, name: str, find: Finder, encoding: str) -> Iterator[str]:
        with io.TextIOWrapper(open_regular(path), encoding, "replace") as file:
            first = 1
            for block in blocks(file):
                if time.monotonic() > self._deadline:
                    self._give_up(f"{name}:{first}")
                    return
                if "\0" in block:
                    self._miss("Skipped as binary or UTF-16", name)
                    return
                if "\ufffd" in block:
                    self._miss(f"Not all {encoding}, so another encoding may find more", name)
                if find(block):
                    for number, line in enumerate(block.removesuffix("\n").split("\n"), first):
                        if match := find(line):
                            yield f"{name}:{number}: {_around(line, match.start())}"
                first += block.count("\n")

    def _give_up(self, place: str) -> None:
        reason = f"Out of time (--search-seconds is {self._seconds:g}), so narrow the path. The search stopped at"
        self._missed.setdefault(reason, {place: None})

    def _miss_folder(self, path: str) -> None:
        self._miss("These couldn't be opened as folders", self._roots.show(path))

    def _miss(self, reason: str, name: str) -> None:
        self._missed.setdefault(reason, {})[name] = None


def _finder(query: str, regex: bool, case_sensitive: bool) -> Finder:
    if not query or "\n" in query:
        raise ToolError("The query must be some text within one line.")
    if not regex:
        return re.compile("|".join(map(re.escape, spellings(query))), 0 if case_sensitive else re.IGNORECASE).search
    # RE2 takes linear time whatever the pattern. Python's engine can take years, and a thread can't be stopped.
    try:
        import re2
    except ImportError:
        raise ToolError(str(MissingExtra("Searching with a regular expression", "servers"))) from None
    options = re2.Options()
    options.case_sensitive = case_sensitive
    options.log_errors = False
    try:
        find: Finder = re2.compile(f"(?m){query}", options).search
    except re2.error as error:
        raise ToolError(f"That isn't an RE2 regular expression: {error.args[0].decode(errors='replace')}") from None
    return find


def _around(line: str, position: int) -> str:
    if len(line) <= LINE_CHARACTERS:
        return line
    start = max(0, position - LINE_CHARACTERS // 3)
    end = start + LINE_CHARACTERS
    return f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''} [column {position + 1}]"
