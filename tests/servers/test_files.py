import asyncio
import os
import re
import stat
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule import Client, DefinitionError, ProtocolError
from ferrule.servers import files
from ferrule.servers.editing import plain, replace
from ferrule.servers.files import lines
from tests.servers.driving import Tools, in_own_process

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes or modes")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
async def tools(root):
    async with Client(files.create([str(root)])) as client:
        yield Tools(client)


def save(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_a_missing_folder_is_refused_with_the_usage(tmp_path):
    with pytest.raises(DefinitionError, match=r"nope' is not a folder\nUsage: ferrule run files"):
        files.create([str(tmp_path / "nope")])


async def test_read_only_offers_just_the_read_only_tools(tools, root):
    async with Client(files.create([str(root), "--read-only"])) as client:
        offered = {tool.name for tool in await client.list_tools()}
    assert offered == {"read_file", "list_directory", "file_info", "search_files", "search_text"}
    assert offered == await tools.read_only_names()


@posix
@pytest.mark.parametrize(
    "path",
    ["{tmp}/data-old/x", "../data-old/x", "{tmp}/data/../data-old/x", "out/x", "link", "dangling", "loop/../out/x"],
)
async def test_no_tool_leaves_the_root(tools, root, tmp_path, path):
    save(tmp_path, {"data-old/x": "secret", "data/mine": "mine"})
    (root / "out").symlink_to(tmp_path / "data-old")
    (root / "link").symlink_to(tmp_path / "data-old/x")
    (root / "dangling").symlink_to(tmp_path / "data-old/new")
    (root / "loop").symlink_to("loop")
    path = path.format(tmp=tmp_path)
    calls = [
        *((name, {"path": path}) for name in ("read_file", "list_directory", "file_info", "create_directory")),
        ("write_file", {"path": path, "content": "x"}),
        ("edit_file", {"path": path, "old_text": "secret", "new_text": "x"}),
        ("search_files", {"path": path, "pattern": "x"}),
        ("search_text", {"path": path, "query": "secret"}),
        ("move_file", {"source": path, "destination": "taken"}),
        ("move_file", {"source": "mine", "destination": path}),
    ]
    for name, arguments in calls:
        assert "outside the allowed folders" in await tools.refusal(name, **arguments)
    with pytest.raises(ProtocolError):
        await tools.client.read_resource(f"file://{root / path}")
    assert await tools.search_text(query="secret") == "[Nothing matches.]"
    assert await tools.search_files(pattern="x") == "[Nothing matches.]"
    assert [resource.name for resource in await tools.client.list_resources()] == ["mine"]
    assert {path.name: path.read_text() for path in (tmp_path / "data-old").iterdir()} == {"x": "secret"}


async def test_several_roots(tmp_path):
    save(tmp_path, {"a/one.txt": "1", "a/inner/two.txt": "2", "b/three.txt": "3"})
    async with Client(files.create([str(tmp_path / name) for name in ("a", "a/inner", "b")])) as client:
        tools = Tools(client)
        found = (await tools.search_files(pattern="*.txt")).split("\n")
        assert [await tools.read_file(path=path) for path in found] == ["1", "2", "3"]
        assert str(tmp_path / "b") in await tools.list_directory()
        assert "allowed folder" in await tools.refusal("move_file", source="inner", destination="moved")


async def test_written_text_is_read_back(tools, root):
    assert await tools.write_file(path="新/天气.txt", content="晴\n") == "Created 新/天气.txt (4 bytes)."
    assert await tools.read_file(path=str(root / "新/天气.txt")) == "晴\n"
    assert os.listdir(root / "新") == ["天气.txt"]


@pytest.mark.parametrize("data", [b"a\nb\nc\n", b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"a\rb\r\nc\n"])
async def test_line_ranges(tools, root, data):
    save(root, {"f": data})
    assert await tools.read_file(path="f") == "a\nb\nc\n"
    assert await tools.read_file(path="f", start_line=2, end_line=2) == "b\n"
    assert await tools.read_file(path="f", tail=2) == "b\nc\n"
    assert await tools.read_file(path="f", tail=9) == "a\nb\nc\n"
    assert "has 3 lines" in await tools.refusal("read_file", path="f", start_line=4)
    assert await tools.search_text(query="^[ac]$", regex=True) == "f:1: a\nf:3: c"


async def test_following_the_notes_reads_everything(tools, root, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 7001)
    text = "".join(f"行 {number}\n" for number in range(20_000)) + "长" * 120_000 + "\nend"
    save(root, {"f": text})
    read, position = "", {}
    while note := re.search(r"\n\[Th.*with (.*)\.\]\Z", part := await tools.read_file(path="f", **position)):
        assert note.start() <= lines.MAX_CHARACTERS
        read += part[: note.start()]
        position = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", note[1])}
    assert read + part == text


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
async def test_a_named_encoding(tools, root, encoding):
    save(root, {"f": ("天气晴\r\n" * 20_000 + "下雨\r\n").encode(encoding)})
    assert "pass its encoding, such as gb18030, utf-16" in await tools.refusal("read_file", path="f")
    assert (await tools.search_text(query="下雨")).endswith(": f]")
    assert await tools.search_text(query="下雨", encoding=encoding) == "f:20001: 下雨"
    await tools.edit_file(path="f", old_text="下雨", new_text="下雪", encoding=encoding)
    assert await tools.read_file(path="f", tail=2, encoding=encoding) == "天气晴\n下雪\n"
    assert (root / "f").read_bytes() == ("天气晴\r\n" * 20_000 + "下雪\r\n").encode(encoding)


async def test_wrong_encodings_change_nothing(tools, root):
    save(root, {"f": "old", "be": "\ufeffold".encode("utf-16-be")})
    assert "not a text encoding" in await tools.refusal("read_file", path="f", encoding="zlib")
    assert "can't hold" in await tools.refusal("write_file", path="f", content="天", encoding="cp1252")
    assert "utf-16-be" in await tools.refusal("edit_file", path="be", old_text="o", new_text="x", encoding="utf-16")
    assert (root / "f").read_text() == "old"


async def test_images_binaries_and_folders(tools, root):
    save(root, {"a.PNG": PNG, "fake.png": "text", "a.bin": bytes(2000), "log": b"ok \xff\n", "empty": ""})
    [image] = (await tools.client.call_tool("read_file", {"path": "a.PNG"})).content
    assert (image.data, image.mime_type) == (PNG, "image/png")
    assert "doesn't hold one" in await tools.refusal("read_file", path="fake.png")
    assert "a.bin (2,000 bytes) is not utf-8 text: it is binary" in await tools.refusal("read_file", path="a.bin")
    assert await tools.read_file(path="log", lossy=True) == "ok \ufffd\n"
    assert await tools.read_file(path="empty") == ""
    assert "is a folder" in await tools.refusal("read_file", path=".")
    assert "nope" in await tools.refusal("read_file", path="nope")
    assert "NUL" in await tools.refusal("read_file", path="a\0")


@posix
async def test_a_pipe_blocks_nothing(tools, root):
    os.mkfifo(root / "pipe")
    assert "a pipe" in await tools.refusal("read_file", path="pipe")
    assert "a pipe" in await tools.refusal("write_file", path="pipe", content="x")
    assert "a pipe" in await tools.refusal("edit_file", path="pipe", old_text="a", new_text="b")
    assert await tools.search_text(query="a") == "[Nothing matches.]"
    assert await tools.list_directory() == "pipe (special file)"


@posix
async def test_a_five_gigabyte_log(tools, root):
    with open(root / "log", "wb") as log:
        log.write(b"first\n" * 500_000)
        log.seek(5 * 2**30)
        log.write(b"last\n" * 20_000)
    assert (await tools.read_file(path="log")).endswith("start_line=8334.]")
    assert await tools.read_file(path="log", tail=1) == "last\n"
    assert (await tools.search_text(query="first", limit=1)).startswith("log:1: first\n[There are more")
    assert "--max-bytes" in await tools.refusal("edit_file", path="log", old_text="a", new_text="b")
    (root / "log").unlink()


async def test_an_edit_is_literal_and_shows_its_diff(tools, root):
    save(root, {"f": "one\nprice = (a+b)*\nthree\n"})
    edit = {"path": "f", "old_text": "(a+b)*", "new_text": r"$$ $& \1 \g<0>"}
    diff = "--- f\n+++ f\n@@ -1,3 +1,3 @@\n one\n-price = (a+b)*\n+price = $$ $& \\1 \\g<0>\n three\n"
    assert (await tools.edit_file(**edit, dry_run=True)).endswith(diff)
    assert await tools.edit_file(**edit) == diff
    assert (root / "f").read_text() == "one\nprice = $$ $& \\1 \\g<0>\nthree\n"


async def test_an_edit_keeps_the_other_lines_bytes(tools, root):
    save(root, {"f": b"\xef\xbb\xbfa\r\nb\nc\r\nd\ne\r"})
    await tools.edit_file(path="f", old_text="b\nc\nd\n", new_text="b\nX\nY\nd\n")
    assert (root / "f").read_bytes() == b"\xef\xbb\xbfa\r\nb\nX\r\nY\r\nd\ne\r"


@given(st.text("ab\r\n"), st.text("ab\n", min_size=1), st.text("xb\n"), st.sampled_from(["\n", "\r\n", "\r"]))
def test_an_edit_is_the_same_whatever_the_line_endings(around, old, new, newline):
    text = plain(around) + old + plain(around) + "\n"
    edited = replace(text.replace("\n", newline), old, new, "f", everywhere=True).text
    assert edited == text.replace(old, new).replace("\n", newline)


async def test_an_unclear_edit_is_refused(tools, root):
    save(root, {"f": "x\n" * 30})
    assert "lines 1 and 2" in await tools.refusal("edit_file", path="f", old_text="x", new_text="y")
    assert "is not in f" in await tools.refusal("edit_file", path="f", old_text="z", new_text="y")
    assert "empty" in await tools.refusal("edit_file", path="f", old_text="", new_text="y")
    assert "20 of 30" in await tools.edit_file(path="f", old_text="x", new_text="y", replace_all=True)
    assert (root / "f").read_text() == "y\n" * 30


@posix
async def test_writing_keeps_modes_and_links(tools, root):
    save(root, {"run.sh": "old", "locked": "old"})
    (root / "run.sh").chmod(0o750)
    (root / "locked").chmod(0o444)
    (root / "link").symlink_to("run.sh")
    await tools.write_file(path="link", content="new")
    await tools.move_file(source="link", destination="renamed")
    assert os.readlink(root / "renamed") == "run.sh"
    assert ((root / "run.sh").read_text(), stat.S_IMODE((root / "run.sh").stat().st_mode)) == ("new", 0o750)
    assert "read-only" in await tools.refusal("write_file", path="locked", content="new")


async def test_edits_from_two_processes_lose_nothing(root):
    save(root, {"f": "".join(f"<{number}>\n" for number in range(40))})
    async with in_own_process("files", root) as first, in_own_process("files", root) as second:
        both = [Tools(first), Tools(second)]
        await asyncio.gather(*(both[n % 2].edit_file(path="f", old_text=f"<{n}>", new_text="done") for n in range(40)))
    assert (root / "f").read_text() == "done\n" * 40


async def test_moving(tools, root):
    save(root, {"a": "A", "b": "B", "dir/c": "C"})
    assert "already exists" in await tools.refusal("move_file", source="a", destination="b")
    assert "already exists" in await tools.refusal("move_file", source="a", destination="dir")
    assert "into itself" in await tools.refusal("move_file", source="dir", destination="dir/x/y")
    assert "can't be moved" in await tools.refusal("move_file", source=".", destination="x")
    assert "nope" in await tools.refusal("move_file", source="nope", destination="made/x")
    assert await tools.move_file(source="dir", destination="new/dir") == "Moved dir to new/dir."
    assert [(root / name).read_text() for name in ("a", "b", "new/dir/c")] == ["A", "B", "C"]
    assert sorted(os.listdir(root)) == ["a", "b", "new"]


async def test_folders_and_file_info(tools, root):
    assert await tools.list_directory() == "[The folder is empty.]"
    assert await tools.create_directory(path="z/deep") == "Created z/deep."
    assert await tools.create_directory(path="z") == "z already exists."
    save(root, {"a.txt": "12345", "B.txt": ""})
    assert await tools.list_directory() == "z/\na.txt (5 bytes)\nB.txt (0 bytes)"
    assert (await tools.list_directory(limit=1)).endswith("of 3. For more, call again with offset=1.]")
    info = await tools.file_info(path="a.txt")
    assert (info["type"], info["size"], info["mime_type"]) == ("file", 5, "text/plain")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_odd_names_stay_on_one_line(tools, root):
    save(root, {"two\nlines": "", os.fsdecode(b"gbk\xcc\xec"): ""})
    assert await tools.search_files(pattern="*") == "gbk\\udccc\\udcec\ntwo\\nlines"
    assert len(await tools.client.list_resources()) == 2


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("天气", ["docs/北京天气.md"]),
        ("readme", ["README.md"]),
        ("*.{MD,txt}", ["README.md", "docs/北京天气.md"]),
        ("*.py", ["src/a.py", "src/deep/b.py"]),
        ("src/*.py", ["src/a.py"]),
        ("./src/**/*.py", ["src/a.py", "src/deep/b.py"]),
        ("**/deep", ["src/deep/"]),
        ("*a" * 30 + "b", ["[Nothing matches.]"]),
    ],
)
async def test_searching_by_name(tools, root, pattern, found):
    names = ["README.md", "docs/北京天气.md", "src/a.py", "src/deep/b.py", "node_modules/c.py", "a" * 100]
    save(root, dict.fromkeys(names, ""))
    assert (await tools.search_files(pattern=pattern)).split("\n") == found


async def test_searching_text(tools, root):
    save(root, {"a.md": "今天天气好\nA.B\naxb\n", "b.py": "x" * 1000 + "天气" + "y" * 1000, ".git/c": "天气"})
    first, second = (await tools.search_text(query="天气")).split("\n")
    assert first == "a.md:1: 今天天气好"
    assert re.fullmatch(r"b\.py:1: …x{80}天气y{158}… \[column 1001\]", second)
    assert await tools.search_text(query="天气", offset=1) == second
    assert await tools.search_text(query="天气", include="*.md") == first
    assert await tools.search_text(query="天气", path=".git/c") == ".git/c:1: 天气"
    assert ".git/c" in await tools.search_text(query="天气", exclude=[])
    assert await tools.search_text(query="a.b") == "a.md:2: A.B"
    assert await tools.search_text(query="a.b", regex=True, case_sensitive=True) == "a.md:3: axb"
    assert "missing )" in await tools.refusal("search_text", query="(", regex=True)


async def test_accents_match_however_they_are_stored(tools, root):
    name = "cafe\u0301"
    save(root, {name: f"a {name}"})
    assert await tools.search_files(pattern="café") == name
    assert await tools.search_text(query="CAFÉ") == f"{name}:1: a {name}"
    await tools.edit_file(path=name, old_text="café", new_text="bar")
    assert (root / name).read_text() == "a bar"


async def test_a_runaway_pattern_is_answered(tools, root):
    save(root, {"f": "a" * 100_000 + "!"})
    assert await tools.search_text(query="(a+)+$", regex=True) == "[Nothing matches.]"


async def test_a_folder_that_was_not_searched_is_named(tools, root):
    save(root, {"f": ""})
    assert (await tools.search_files(pattern="f", path="f")).endswith("[These couldn't be opened as folders: f]")


async def test_a_search_that_runs_out_of_time_says_so(root):
    save(root, {"f": "a"})
    async with Client(files.create([str(root), "--search-seconds=-1"])) as client:
        assert "--search-seconds" in await Tools(client).search_text(query="a")
        assert "--search-seconds" in await Tools(client).search_files(pattern="f")


async def test_files_are_resources(tools, root):
    save(root, {"天 气#1%20.txt": "晴\r\n", "a.png": PNG})
    picture, text = await tools.client.list_resources()
    [contents] = (await tools.client.read_resource(text.uri)).contents
    assert (contents.uri, contents.text, contents.mime_type) == (text.uri, "晴\r\n", "text/plain")
    assert (await tools.client.read_resource(picture.uri)).contents[0].blob == PNG
    assert "a.png" in (await tools.client.read_resource(root.as_uri())).text


async def test_a_subscriber_hears_of_outside_changes(tools, root):
    save(root, {"f": "old"})
    uri = (root / "f").as_uri()
    async with tools.client.listen(uris=[uri]) as changes, asyncio.timeout(20):
        await tools.read_file(path="f")
        save(root, {"f": "newer"})
        assert (await anext(aiter(changes))).uri == uri
