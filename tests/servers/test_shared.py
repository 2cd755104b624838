import re

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.protocol.errors import DefinitionError, ToolError
from ferrule.servers.arguments import server_command
from ferrule.servers.paging import MAX_CHARACTERS, page, page_of_lines

NOTE = re.compile(r"\n\[Showing .* offset=(\d+)\.\]\Z")


def test_wrong_arguments_raise_with_the_usage():
    create = server_command("files")(click.argument("folder")(lambda folder: folder))
    assert create(["here"]) == "here"
    with pytest.raises(
        DefinitionError, match=r"Missing argument 'FOLDER'.\nUsage: ferrule run files \[OPTIONS\] FOLDER"
    ):
        create([])


@given(st.text("ab\n天"), st.integers(1, 9))
def test_following_the_notes_gives_the_whole_text(text, limit):
    read, offset = "", 0
    while note := NOTE.search(part := page(text, offset, limit)):
        assert 0 < note.start() <= limit
        read += part[: note.start()]
        offset = int(note[1])
    assert read + part == text


def test_no_limit_lifts_the_cap():
    assert len(page("x" * 10**6, 0, 10**9)) < MAX_CHARACTERS + 100
    assert len(page_of_lines(["x" * 99] * 10**4, 0, 10**9, "rows")) < MAX_CHARACTERS + 100


def test_lines_are_paged_by_count():
    assert page_of_lines("abc", 1, 1, "rows") == "b\n[Showing rows 2 to 2 of 3. For more, call again with offset=2.]"
    assert page_of_lines("abc", 2, 5, "rows") == "c"


@pytest.mark.parametrize(("offset", "limit"), [(-1, 5), (0, 0), (3, 5)])
def test_a_wrong_range_is_refused(offset, limit):
    with pytest.raises(ToolError, match="offset"):
        page("abc", offset, limit)
