"""Asks git which commit a ref means, and how the working tree differs from it."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from evalkit.errors import UsageError
from evalkit.files.disk import display_path
from evalkit.text.words import some_of

# A git hook sets these, and they would send every command to the user's own index.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
# With these on, git would write beside the user's index, leave files out, or run the user's hooks.
_OFF = ("splitIndex=false", "sparseCheckout=false", "fsmonitor=false", f"hooksPath={os.devnull}")
_SUBMODULE = "160000"


class ChangedFile(NamedTuple):
    # From the top of the repository, with forward slashes.
    path: str
    # None: the file is not there on that side.
    old: bytes | None
    new: bytes | None


class Entry(NamedTuple):
    """A file, link or submodule of a commit."""

    path: str
    mode: str
    id: str

    @property
    def is_submodule(self) -> bool:
        return self.mode == _SUBMODULE


@dataclass(frozen=True)
class Repository:
    top: Path
    _variables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def find(cls, folder: Path) -> "Repository":
        try:
            return cls(Path(cls(folder).git("rev-parse", "--show-toplevel")).resolve())
        except UsageError as error:
            raise UsageError(f"{display_path(folder)}: another version must come from git: {error}") from None

    def git(self, *arguments: str) -> str:
        """Run git and return its output. Raises UsageError with git's own message."""
        variables = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        variables |= {"GIT_OPTIONAL_LOCKS": "0", **self._variables}
        command = ["git", *(word for setting in _OFF for word in ("-c", f"core.{setting}")), *arguments]
        try:
            done = subprocess.run(
                command,
                cwd=self.top,
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        except OSError as error:
            raise UsageError(f"git cannot be run: {error.strerror}") from None
        if done.returncode:
            raise UsageError(os.fsdecode(done.stderr).strip() or f"`git {arguments[0]}` failed")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def resolve(self, ref: str) -> str:
        """The commit to compare with: the merge base for a branch, and otherwise the one that is named."""
        if ref.startswith("-") or not (
            commit := self._ask("rev-parse", "--verify", "-q", f"{ref}^{{commit}}")
        ):
            raise UsageError(self._explain_unknown(ref))
        # A tag of the same name would win above, and then this gives nothing.
        if not self._ask("rev-parse", "--symbolic-full-name", ref).startswith(
            ("refs/heads/", "refs/remotes/")
        ):
            return commit
        # During a merge, the working tree already holds the other branch's commits.
        heads = ["HEAD", *filter(None, [self._ask("rev-parse", "--verify", "-q", "MERGE_HEAD")])]
        if base := self._ask("merge-base", commit, *heads):
            return base
        cure = f" {self._how_to_deepen()}" if self._is_shallow() else ""
        raise UsageError(f"{ref} has no commit in common with this branch.{cure}")

    def list_entries(self, commit: str) -> list[Entry]:
        lines = (line.split("\t", 1) for line in self._list("ls-tree", "-r", "-z", commit))
        return [Entry(path, about.split()[0], about.split()[2]) for about, path in lines]

    def list_ignored(self) -> list[str]:
        """A folder with nothing but ignored files is listed once, as itself."""
        paths = self._list("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        return [path.removesuffix("/") for path in paths]

    def list_tracked(self) -> set[str]:
        return set(self._list("ls-files", "-z"))

    def list_changed(self, commit: str) -> list[str]:
        """The paths at which the working tree differs from the commit, new files included."""
        with self.index_of(commit) as scratch:
            scratch._ask("update-index", "-q", "--refresh")
            edited = scratch._list("diff-files", "-z", "--name-only", "--ignore-submodules=none")
        known = {entry.path for entry in self.list_entries(commit)}
        present = self._list("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        added = (path for path in present if path not in known and os.path.lexists(self.top / path))
        return sorted({*edited, *added})

    def read_changes(self, checkout: Path, paths: list[str]) -> list[ChangedFile]:
        """The regular files among `paths`, as they are in another checkout and in the working tree."""
        sides = ((path, _read(checkout / path), _read(self.top / path)) for path in paths)
        return [ChangedFile(path, old, new) for path, old, new in sides if old != new]

    @contextmanager
    def index_of(self, commit: str) -> Iterator["Repository"]:
        """This repository, with a temporary index that holds the commit."""
        with TemporaryDirectory(prefix="evalkit-") as folder:
            scratch = replace(self, _variables={"GIT_INDEX_FILE": str(Path(folder, "index"))})
            scratch.git("read-tree", commit)
            yield scratch

    def _list(self, *arguments: str) -> list[str]:
        return self.git(*arguments).split("\0")[:-1]

    def _ask(self, *arguments: str) -> str:
        """Empty where git says no."""
        try:
            return self.git(*arguments)
        except UsageError:
            return ""

    def _is_shallow(self) -> bool:
        return self.git("rev-parse", "--is-shallow-repository") == "true"

    def _remote(self) -> str:
        remotes = self.git("remote").split()
        return "origin" if "origin" in remotes or not remotes else remotes[0]

    def _how_to_deepen(self) -> str:
        remote = self._remote()
        branches = shlex.quote(f"+refs/heads/*:refs/remotes/{remote}/*")
        return (
            f"The clone is shallow: run `git fetch --unshallow {shlex.quote(remote)} {branches}`, "
            "or give actions/checkout `fetch-depth: 0`."
        )

    def _explain_unknown(self, ref: str) -> str:
        remote, text = self._remote(), f"git knows no branch, tag or commit {ref!r} here."
        if self._is_shallow():
            name = (
                "" if ref.startswith((f"{remote}/", "HEAD")) else f" A branch is then named {remote}/{ref}."
            )
            return f"{text} {self._how_to_deepen()}{name}"
        if self._ask("rev-parse", "--verify", "-q", f"refs/remotes/{remote}/{ref}"):
            return f"{text} Did you mean {remote}/{ref}?"
        branches = self.git("branch", "--all", "--format=%(refname:short)").split()
        return (
            f"{text} Its branches are {some_of(branches)}." if branches else f"{text} Commit the agent first."
        )


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None
