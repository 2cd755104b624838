"""A git repository's history and changes, and with --write its index and branches."""

from datetime import date
from pathlib import Path
from typing import Annotated

import click
from msgspec import Meta

from ferrule import DefinitionError, Server, ToolError
from ferrule.servers.arguments import positive, server_command
from ferrule.servers.git.prompts import add_prompts
from ferrule.servers.git.repository import PLAIN_DIFF, Repository, checked_revision
from ferrule.servers.paging import page

Line = Annotated[int, Meta(ge=1)]


@server_command("git")
@click.argument("repo", default=".", type=Path, metavar="[REPO]")
@click.option("--write", is_flag=True, help="Also offer add, commit and branch.")
@positive("--timeout", default=50, metavar="SECONDS", help="How long one git command may run.")
def create(repo: Path, write: bool, timeout: int) -> Server:
    """Read a git repository, by default this folder's: status, diff, log, show, blame and branches."""
    try:
        repository = Repository(repo, timeout)
    except DefinitionError as error:
        raise click.UsageError(str(error)) from None
    app = Server("git", instructions=f"Serves the repository at {repository.root}. Paths start at its root.")
    _add_changes(app, repository)
    _add_history(app, repository)
    add_prompts(app, repository)
    if write:
        _add_writing(app, repository)
    return app


def _status(repository: Repository) -> str:
    status = repository.read("status", "--porcelain", "--branch", "--ignore-submodules=dirty").rstrip()
    return status if "\n" in status else f"{status}\nNothing has changed."


def _add_changes(app: Server, repository: Repository) -> None:
    @app.tool(read_only=True, open_world=False)
    def git_status(offset: int = 0) -> str:
        """Show the current branch and the changed files. Start here to learn what is in progress.

        The first letter before a file is its staged change and the second its unstaged one: M modified, A added,
        D deleted, R renamed, U in conflict. ?? marks an untracked file.

        Args:
            offset: The character to go on from, when an answer was cut.
        """
        return page(_status(repository), offset)

    @app.tool(read_only=True, open_world=False)
    def git_diff(
        revision: str = "", staged: bool = False, path: str = ".", summary: bool = False, offset: int = 0
    ) -> str:
        """Show changes as a patch: by default, the unstaged ones. Untracked files aren't included.

        Args:
            revision: Compare with this instead: `HEAD` for all uncommitted changes, `main...feature` for a branch's.
            staged: Show what the next commit would hold.
            path: Only this file or folder.
            summary: List the files and their counts of changed lines. Use it first on a large change.
            offset: The character to go on from, when an answer was cut.
        """
        options = ["--stat=200" if summary else "--patch", *(["--cached"] if staged else [])]
        revisions = [checked_revision(revision)] if revision else []
        diff = repository.read("diff", *PLAIN_DIFF, *options, *revisions, "--", repository.path(path))
        return page(diff or "There are no differences.", offset)

    @app.tool(read_only=True, open_world=False)
    def git_branches(remote: bool = False, offset: int = 0) -> str:
        """List the branches with their last commits, newest first. A star marks the current one.

        Args:
            remote: Also list the remotes' branches, as last fetched.
            offset: The character to go on from, when an answer was cut.
        """
        form = "%(HEAD) %(refname:short) %(objectname:short) %(committerdate:short) %(subject) %(upstream:track)"
        kinds = ["refs/heads", "refs/remotes"] if remote else ["refs/heads"]
        branches = repository.read("for-each-ref", "--sort=-committerdate", f"--format={form}", *kinds)
        return page(branches or "There are no branches yet.", offset)


def _add_history(app: Server, repository: Repository) -> None:
    @app.tool(read_only=True, open_world=False)
    def git_log(
        revision: str = "HEAD",
        path: str = "",
        search: str = "",
        author: str = "",
        since: date | None = None,
        until: date | None = None,
        limit: Annotated[int, Meta(ge=1, le=200)] = 20,
        offset: Annotated[int, Meta(ge=0, le=10**9)] = 0,
    ) -> str:
        """List commits, newest first. Use it to find when or why something changed, then `git_show` for one.

        Args:
            revision: A branch, tag or range, such as `v1.0..main`.
            path: Only commits that changed this file or folder.
            search: Only commits whose message holds this text, in any letter case.
            author: Only commits whose author's name or address holds this text.
            since: The first day to include.
            until: The last day to include.
            limit: How many commits to list.
            offset: How many commits to skip.
        """
        filters = {
            "grep": search,
            "author": author,
            "since": since and f"{since} 00:00:00",
            "until": until and f"{until} 23:59:59",
        }
        commits = repository.read(
            *("log", "--no-color", "--encoding=UTF-8", "--date=iso-strict", "--format=%h %ad %an: %s"),
            *("--fixed-strings", "--regexp-ignore-case", f"--max-count={limit + 1}", f"--skip={offset}"),
            *(f"--{name}={value}" for name, value in filters.items() if value),
            *("--ignore-missing",) * (revision == "HEAD"),  # a new repository has no HEAD yet
            *(checked_revision(revision), "--", *([repository.path(path)] if path else [])),
        ).split("\n")[:-1]
        lines = [commit[:300] for commit in commits[:limit]]
        if len(commits) > limit:
            lines.append(f"[There are older commits. For more, call again with offset={offset + limit}.]")
        return "\n".join(lines) or "There are no such commits."

    @app.tool(read_only=True, open_world=False)
    def git_show(revision: str = "HEAD", path: str = "", offset: int = 0) -> str:
        """Show one commit's message and patch, or a file as it was in a commit.

        Args:
            revision: A commit, branch or tag. `HEAD~2:src/app.py` gives that file's content at that commit.
            path: Only the part of the patch for this file or folder.
            offset: The character to go on from, when an answer was cut.
        """
        shown = repository.read(
            *("show", *PLAIN_DIFF, "--format=fuller", "--encoding=UTF-8", "--date=iso-strict", "--stat=200", "--patch"),
            *("--diff-merges=first-parent", checked_revision(revision), "--"),
            *([repository.path(path)] if path else []),
        )
        if "\0" in shown:
            raise ToolError(f"{revision} holds binary data, which can't be shown as text.")
        return page(shown or "There is nothing to show: the file is empty, or the commit didn't change it.", offset)

    @app.tool(read_only=True, open_world=False)
    def git_blame(
        path: str, start_line: Line = 1, end_line: Line | None = None, revision: str = "", offset: int = 0
    ) -> str:
        """Show the commit, author and date that last changed each line of a file.

        Args:
            path: The file.
            start_line: The first line, counting from 1.
            end_line: The last line. By default, the end of the file.
            revision: Look at the file as of this commit. By default, as it is on disk.
            offset: The character to go on from, when an answer was cut.
        """
        options = ["--no-textconv", "--encoding=UTF-8", "--date=short", f"-L{start_line},{end_line or ''}"]
        revisions = [checked_revision(revision)] if revision else []
        return page(repository.read("blame", *options, *revisions, "--", repository.path(path)), offset)


def _add_writing(app: Server, repository: Repository) -> None:
    @app.tool(destructive=False, idempotent=True, open_world=False)
    def git_add(paths: Annotated[list[str], Meta(min_length=1)]) -> str:
        """Stage changes for the next commit, and show the status.

        Args:
            paths: Files or folders, not patterns. `.` stages everything that isn't ignored.
        """
        repository.write("--literal-pathspecs", "add", "--", *map(repository.path, paths))
        return page(_status(repository))

    @app.tool(destructive=False, open_world=False)
    def git_commit(message: str) -> str:
        """Commit what is staged, as the user. Stage with `git_add` first. The repository's hooks run.

        Args:
            message: A short subject, then optionally an empty line and the reasons.
        """
        summary = repository.write("commit", "--cleanup=whitespace", f"--message={message}").splitlines()
        return "\n".join(summary[:2])

    @app.tool(destructive=False, open_world=False)
    def git_branch(name: str, start: str = "", switch: bool = True) -> str:
        """Create a branch and switch to it, or switch to one that exists. Uncommitted changes are never lost.

        Args:
            name: The branch.
            start: The commit at which a new branch starts. By default, the current one.
            switch: False creates the branch and stays on the current one.
        """
        name = checked_revision(name)
        starts = [checked_revision(start)] if start else []
        if not switch:
            repository.write("branch", name, *starts)
            return f"Created the branch {name}."
        branches = repository.read("for-each-ref", "--format=%(refname)", "refs/heads").split("\n")
        if f"refs/heads/{name}" in branches and not start:
            repository.write("switch", "--no-overwrite-ignore", name)
            return f"Switched to the branch {name}."
        repository.write("switch", "--no-overwrite-ignore", "--create", name, *starts)
        return f"Created the branch {name} and switched to it."
