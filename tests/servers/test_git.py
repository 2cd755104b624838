import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from ferrule import Client, DefinitionError, ProtocolError
from ferrule.servers.git import create, repository
from tests.servers.driving import Tools
from tests.support import need_program

READING = {"git_status", "git_diff", "git_log", "git_show", "git_blame", "git_branches"}
needs_shell = pytest.mark.skipif(sys.platform == "win32", reason="uses a shell script or a symbolic link")


def git(folder, *arguments, check=True, **options):
    command = [need_program("git"), "-C", folder, *arguments]
    return subprocess.run(command, check=check, capture_output=True, encoding="utf-8", **options).stdout


def commit(folder, message, files, day=1):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    git(folder, "add", ".")
    git(folder, "commit", "-m", message, env=os.environ | {"GIT_COMMITTER_DATE": f"2026-01-{day:02} 12:00"})


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    config = tmp_path / "gitconfig"
    config.write_text("[user]\nname = Tester\nemail = tester@example.com\n[init]\ndefaultBranch = main\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    git(tmp_path, "init", "repo")
    folder = tmp_path / "repo"
    commit(folder, "Start", {"app.py": "one\ntwo\n", ".gitignore": ".env\n"})
    commit(folder, "修复天气接口", {"app.py": "one\n2\n", "说明.md": "你好\n"}, day=9)
    return folder


@asynccontextmanager
async def serving(*args):
    async with Client(create(list(map(str, args)))) as client:
        yield Tools(client)


@pytest.fixture
async def tools(repo):
    async with serving(repo, "--write") as tools:
        yield tools


async def test_only_reading_by_default(repo, tools):
    async with serving(repo) as plain:
        assert {tool.name for tool in await plain.client.list_tools()} == READING == await tools.read_only_names()


async def test_status_and_diff(repo, tools):
    assert await tools.git_status() == "## main\nNothing has changed."
    (repo / "说明.md").write_text("再见\n", encoding="utf-8")
    os.utime(repo / "app.py", (1, 1))
    index = (repo / ".git/index").read_bytes()
    assert await tools.git_status() == "## main\n M 说明.md"
    assert "-你好\n+再见" in await tools.git_diff()
    assert "app.py" not in await tools.git_diff(summary=True) + await tools.git_diff()
    assert await tools.git_diff(staged=True) == await tools.git_diff(path="app.py") == "There are no differences."
    assert "-two\n+2" in await tools.git_diff(revision="HEAD~1..HEAD", path=str(repo / "app.py"))
    assert (repo / ".git/index").read_bytes() == index


async def test_log(tools):
    async def subjects(**arguments):
        return [line.partition("Tester: ")[2] or line for line in (await tools.git_log(**arguments)).splitlines()]

    assert await subjects() == ["修复天气接口", "Start"]
    assert await subjects(search="天气") == await subjects(path="说明.md") == ["修复天气接口"]
    assert await subjects(since="2026-01-09") == ["修复天气接口"]
    assert await subjects(until="2026-01-01") == await subjects(offset=1) == await subjects(search="sTART") == ["Start"]
    assert "offset=1" in (await subjects(limit=1))[1]
    assert await subjects(author="nobody(") == ["There are no such commits."]
    assert "nonesuch" in await tools.refusal("git_log", revision="nonesuch")


async def test_show_blame_and_branches(repo, tools):
    shown = await tools.git_show()
    assert "修复天气接口" in shown and "+你好" in shown
    assert "你好" not in await tools.git_show(path="app.py")
    assert await tools.git_show(revision="HEAD~1:app.py") == "one\ntwo\n"
    [line] = (await tools.git_blame(path="app.py", start_line=2)).splitlines()
    assert line.startswith(git(repo, "rev-parse", "HEAD")[:7]) and line.endswith("2) 2")
    assert "1) one" in await tools.git_blame(path="app.py", end_line=1, revision="HEAD~1")
    git(repo, "branch", "old", "HEAD~1")
    git(repo, "update-ref", "refs/remotes/origin/main", "HEAD")
    assert [line[:6] for line in (await tools.git_branches()).splitlines()] == ["* main", "  old "]
    assert "origin/main" in await tools.git_branches(remote=True)


async def test_a_new_repository(repo):
    git(repo.parent, "init", "new")
    async with serving(repo.parent / "new") as tools:
        assert await tools.git_log() == "There are no such commits."
        assert await tools.git_branches() == "There are no branches yet."
        assert "No commits yet" in await tools.git_status()


async def test_long_and_binary_output(repo, tools, monkeypatch):
    commit(repo, "Big", {"big.txt": "line\n" * 100_000, "data.bin": "\0\1"})
    assert "offset=" in await tools.git_show()
    assert "binary" in await tools.refusal("git_show", revision="HEAD:data.bin")
    monkeypatch.setattr(repository, "MAX_OUTPUT_BYTES", 1000)
    assert "[Cut at 1,000 bytes" in await tools.git_show()


async def test_add_commit_and_branch(repo, tools):
    assert "Created" in await tools.git_branch(name="功能")
    for name in ("[a].txt", "a.txt", "-n", ".env"):
        (repo / name).write_text("new")
    assert "A  [a].txt\n?? -n\n?? a.txt" in await tools.git_add(paths=["[a].txt"])
    await asyncio.gather(tools.git_add(paths=["-n"]), tools.git_add(paths=["."]), tools.git_add(paths=["a.txt"]))
    message = "--amend $(x) 新增\n\n# kept"
    assert "3 files changed" in await tools.git_commit(message=message)
    assert git(repo, "log", "-1", "--format=%B").strip() == message
    assert git(repo, "diff", "--name-only", "main").split() == ["-n", "[a].txt", "a.txt"]
    assert "nothing to commit" in await tools.refusal("git_commit", message="Again")
    assert "Switched" in await tools.git_branch(name="main")
    await tools.git_branch(name="later", start="HEAD~1", switch=False)
    assert git(repo, "branch", "--show-current") == "main\n"
    (repo / "app.py").write_text("unsaved")
    assert "overwritten" in await tools.refusal("git_branch", name="later")
    assert (repo / "app.py").read_text() == "unsaved"


async def test_the_git_folder_is_never_staged(repo, tools):
    for path in (".", ".git", ".git/config"):
        await tools.client.call_tool("git_add", {"paths": [path]})
    assert ".git/" not in git(repo, "ls-files")


async def test_an_option_is_not_a_revision(repo, tools):
    option = f"--output={repo / 'written'}"
    for name in ("git_diff", "git_log", "git_show", "git_blame"):
        assert "isn't a revision" in await tools.refusal(name, revision=option, path="app.py")
    assert "isn't a revision" in await tools.refusal("git_branch", name="-D", start="main", switch=False)
    assert not (repo / "written").exists()


@needs_shell
async def test_nothing_outside_or_ignored_is_read(repo, tools):
    (repo.parent / "app.py").write_text("secret")
    (repo / ".env").write_text("secret")
    (repo / "link").symlink_to(repo.parent / "app.py")
    (repo / "up").symlink_to(repo.parent)
    for path in ("../app.py", str(repo.parent / "app.py"), "up/app.py", "a\0"):
        assert "outside" in await tools.refusal("git_diff", path=path)
    assert "secret" not in await tools.refusal("git_diff", revision="../app.py", path="app.py")
    for path in (".env", "link", ".git/config"):
        with pytest.raises(ProtocolError, match="no text file"):
            await tools.client.get_prompt("explain_module", {"path": path})
    git(repo, "config", "core.worktree", str(repo.parent))
    assert "secret" not in await tools.git_diff()


async def read_everything(tools):
    for name in READING - {"git_blame"}:
        await getattr(tools, name)()
    await tools.git_diff(revision="HEAD~1")
    await tools.git_show(revision="HEAD:app.py")
    await tools.git_blame(path="app.py")
    await tools.client.get_prompt("code_review", {})


@needs_shell
@pytest.mark.parametrize(
    "key",
    ["core.fsmonitor", "diff.external", "diff.a=b.command", "diff.a=b.textconv", "filter.a=b.clean", "gpg.program", ""],
)
async def test_the_repositorys_config_runs_no_program(repo, tools, key):
    marker = repo.parent / "ran"
    program = script(repo.parent / "program", f"touch '{marker}'")
    signed = git(repo, "cat-file", "commit", "HEAD").replace(
        "\n\n", "\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n", 1
    )
    git(repo, "update-ref", "HEAD", git(repo, "hash-object", "-t", "commit", "-w", "--stdin", input=signed).strip())
    (repo / ".git/info/attributes").write_text("* diff=a=b filter=a=b\n")
    (repo / "app.py").write_text("one\n3\n")
    os.utime(repo / "说明.md", (1, 1))
    git(repo, "config", "log.showSignature", "true")
    if key:
        git(repo, "config", "include.path", "included")
        git(repo, "config", "--file", ".git/included", key, program)
    else:
        os.replace(program, repo / ".git/hooks/post-index-change")
    await read_everything(tools)
    assert not marker.exists()
    for command in ("status", "diff", "log"):
        git(repo, command, check=False)
    assert marker.exists(), "plain git doesn't run it either, so this proves nothing"


@needs_shell
async def test_a_submodules_config_runs_no_program(repo, tools):
    marker, inner = repo.parent / "ran", repo / "inner"
    git(repo, "init", "inner")
    commit(inner, "Inner", {"a": "1", ".gitattributes": "* filter=own\n"})
    commit(repo, "Add a submodule", {"app.py": "new\n"})
    git(inner, "config", "filter.own.clean", script(repo.parent / "program", f"touch '{marker}'"))
    git(repo, "config", "diff.submodule", "diff")
    (inner / "a").write_text("2")
    (repo / "app.py").write_text("newer\n")
    await read_everything(tools)
    assert not marker.exists()
    git(repo, "status")
    assert marker.exists()


@needs_shell
async def test_a_missing_object_is_not_fetched(repo, tools):
    marker = repo.parent / "ran"
    blob = git(repo, "rev-parse", "HEAD~1:app.py").strip()
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    git(repo, "config", "remote.origin.url", str(repo))
    git(repo, "config", "remote.origin.promisor", "true")
    git(repo, "config", "remote.origin.uploadpack", script(repo.parent / "program", f"touch '{marker}'"))
    await tools.refusal("git_show")
    assert not marker.exists()
    git(repo, "show", check=False)
    assert marker.exists()


@needs_shell
async def test_hooks_run_on_commit_and_a_stuck_one_is_stopped(repo):
    (repo / "app.py").write_text("new")
    git(repo, "add", ".")
    async with serving(repo, "--write", "--timeout", "2") as tools:
        script(repo / ".git/hooks/pre-commit", "echo Lint failed; exit 1")
        assert "Lint failed" in await tools.refusal("git_commit", message="Try")
        script(repo / ".git/hooks/pre-commit", "sleep 5")
        assert "--timeout" in await tools.refusal("git_commit", message="Try")
    assert not (repo / ".git/index.lock").exists()


async def test_prompts(repo, tools):
    async def prompt(name, **arguments):
        return (await tools.client.get_prompt(name, arguments)).messages[0].content.text

    with pytest.raises(ProtocolError, match="HEAD~1"):
        await prompt("code_review")
    (repo / "app.py").write_bytes(b"```\n")
    assert "+```\n````" in await prompt("code_review")
    assert "with pytest" in await prompt("write_tests", path="app.py", framework="pytest")
    (repo / "long.txt").write_text("x" * 70_000)
    explanation = await prompt("explain_module", path=".")
    assert "说明.md:\n```\n你好\n```" in explanation and explanation.endswith("include: long.txt")
    assert "[Cut at" in await prompt("explain_module", path="long.txt")
    assert (await tools.client.complete("path", "ap", prompt="write_tests")).values == ["app.py"]
    assert (await tools.client.complete("revision", "m", prompt="code_review")).values == ["main"]


def test_a_folder_that_is_no_repository(repo):
    for folder in (repo.parent, repo / "missing"):
        with pytest.raises(DefinitionError, match=r"(?s)git working tree.*Usage: ferrule run"):
            create([str(folder)])
