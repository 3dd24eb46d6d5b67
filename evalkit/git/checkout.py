"""A temporary copy of the project as it is at a commit. What git ignores is linked in, so `.env` serves."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.errors import UsageError
from evalkit.git.repository import Repository

# These were made from the working tree's code, so the copy must make its own.
_BUILT = re.compile(r"(^|/)(__pycache__|dist|build|out|target|\.next)(/|$)|\.(py[co]|tsbuildinfo)$")
# A new file that git does not track yet is part of the change if it is of these kinds. Others may be logs.
_CODE_OR_PROMPT = re.compile(r"\.(py|md|j2|jinja2?|prompty?|ya?ml)$")


@dataclass(frozen=True)
class Checkout:
    commit: str
    # The top of the user's working tree, and of the copy.
    source: Path
    top: Path
    # From the top: the ignored files and folders that the two share, and the built ones that they do not.
    shared: frozenset[str]
    built: frozenset[str]
    # From the top: the working tree's files that the copy has with other content, or that the change adds.
    edited: frozenset[str]

    def locate(self, path: Path) -> Path:
        """Where a path of the working tree is in the copy. Any other path stays as it is."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.source) or real.is_relative_to(self.top) or self.is_shared(real):
            return path
        return self.top / real.relative_to(self.source)

    def locate_in(self, text: str, *, if_there: bool = False) -> str:
        """The text, with each absolute path of the working tree moved to the copy.

        With `if_there`, a path that the copy lacks stays as it is, such as that of a log.
        """

        def move(found: re.Match[str]) -> str:
            # Links are not followed here: an environment's interpreter is a link that leads out of it.
            inside = found[1] or ""
            moved = f"{self.top}{inside}"
            stays = self.is_shared(Path(f"{self.source}{inside}")) or found[0].startswith(str(self.top))
            return found[0] if stays or (if_there and not os.path.lexists(moved)) else moved

        # The shell may have come to the project through a link.
        here = Path(os.environ.get("PWD", "/"))
        names = {self.source, *(each for each in (here, *here.parents) if each.resolve() == self.source)}
        tops = "|".join(re.escape(str(name)) for name in names)
        return re.sub(rf"(?<![\w./-])(?:{tops})(?![\w.-])(/[^\s:;'\"]*)?", move, text)

    def is_shared(self, real: Path) -> bool:
        return self._lies_in(real, self.shared)

    def is_ignored(self, real: Path) -> bool:
        return self._lies_in(real, self.shared | self.built)

    def _lies_in(self, real: Path, paths: frozenset[str]) -> bool:
        inside = real.relative_to(self.source)
        return any(path.as_posix() in paths for path in (inside, *inside.parents))


@contextmanager
def check_out(
    repository: Repository, commit: str, files: Mapping[str, bytes | None] | None = None
) -> Iterator[Checkout]:
    """`files` are laid over the commit's own, by their paths from the top. None removes a file."""
    with TemporaryDirectory(prefix="evalkit-", ignore_cleanup_errors=True) as folder:
        # Under the same name, since the folder may itself be a package.
        source, top = repository.top, Path(folder).resolve() / (repository.top.name or "project")
        ignored = _write_commit(repository, commit, top)
        for path, content in (files or {}).items():
            _replace_file(top / path, content, source / path)
        built = {path for path in ignored if _BUILT.search(path) and not path.endswith(".env")}
        shared = {path for path in ignored if path not in built and _link(path, source, top)}
        changed = {*repository.list_changed(commit), *(files or ())}
        tracked = repository.list_tracked()
        edited = {path for path in changed if _differs(top / path, source / path, path in tracked)}
        yield Checkout(commit, source, top, frozenset(shared), frozenset(built), frozenset(edited))


def _write_commit(repository: Repository, commit: str, top: Path) -> list[str]:
    """Write the commit's files, those of its submodules too, and return the paths that git ignores."""
    top.mkdir(parents=True, exist_ok=True)
    with repository.index_of(commit) as scratch:
        scratch.git("checkout-index", "--all", "--force", f"--prefix={top}/")
    ignored = repository.list_ignored()
    for entry in repository.list_entries(commit):
        if entry.is_submodule and (repository.top / entry.path / ".git").exists():
            try:
                inner = _write_commit(Repository(repository.top / entry.path), entry.id, top / entry.path)
            except UsageError as error:
                cure = "run `git fetch` in it"
                raise UsageError(
                    f"the submodule {entry.path} lacks {entry.id[:7]}; {cure} ({error})"
                ) from None
            ignored += (f"{entry.path}/{path}" for path in inner)
    return sorted(ignored)


def _replace_file(path: Path, content: bytes | None, original: Path) -> None:
    # Never through a link, which may lead to the user's own files.
    mode = next((each.stat().st_mode for each in (original, path) if each.is_file()), 0o644)
    path.unlink(missing_ok=True)
    if content is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode)


def _link(path: str, source: Path, top: Path) -> bool:
    """Link an ignored path into the copy, unless the commit has something there."""
    original, link = source / path, top / path
    if os.path.lexists(link) or not link.parent.resolve().is_relative_to(top) or top.is_relative_to(original):
        return False
    # A folder that a package has moved out of holds only its cache, and is no part of the project.
    if original.is_dir() and [entry.name for entry in original.iterdir()] == ["__pycache__"]:
        return False
    link.parent.mkdir(parents=True, exist_ok=True)
    if original.name == "node_modules" and original.is_dir():
        _link_node_modules(original, link, source, top)
    else:
        link.symlink_to(original)
    return True


def _link_node_modules(original: Path, link: Path, source: Path, top: Path) -> None:
    """One by one, since those of a workspace are links to the project's own packages."""
    link.mkdir()
    for module in original.iterdir():
        real = module.resolve()
        if module.name.startswith("@") and module.is_dir():
            _link_node_modules(module, link / module.name, source, top)
        elif real.is_relative_to(source) and "node_modules" not in real.relative_to(source).parts:
            (link / module.name).symlink_to(top / real.relative_to(source))
        else:
            (link / module.name).symlink_to(module)


def _differs(copy: Path, original: Path, is_tracked: bool) -> bool:
    if not copy.is_file():
        return original.is_file() and (is_tracked or _CODE_OR_PROMPT.search(original.name) is not None)
    return original.is_file() and copy.read_bytes() != original.read_bytes()
