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


@dataclass(frozen=True)
class Checkout:
    commit: str
    # The top of the user's working tree, and of the copy.
    source: Path
    top: Path
    # From the top: the ignored files and folders that the two share, and the built ones that they do not.
    shared: frozenset[str]
    built: frozenset[str]
    # From the top: the copy's files that the working tree has with other content.
    edited: frozenset[str]

    def locate(self, path: Path) -> Path:
        """Where a path of the working tree is in the copy. Any other path stays as it is."""
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self.source) or real.is_relative_to(self.top) or self.is_shared(real):
            return path
        return self.top / real.relative_to(self.source)

    def locate_in(self, text: str) -> str:
        """The text, with each absolute path of the working tree moved to the copy."""
        paths = rf"(?<![\w./-]){re.escape(str(self.source))}(?![\w.-])(?:/[^\s:;'\"]*)?"
        return re.sub(paths, lambda found: self._locate_text(found[0]), text)

    def is_shared(self, real: Path) -> bool:
        return self._lies_in(real, self.shared)

    def is_ignored(self, real: Path) -> bool:
        return self._lies_in(real, self.shared | self.built)

    def _lies_in(self, real: Path, paths: frozenset[str]) -> bool:
        inside = real.relative_to(self.source)
        return any(path.as_posix() in paths for path in (inside, *inside.parents))

    def _locate_text(self, path: str) -> str:
        # Links are not followed here: an environment's interpreter is a link that leads out of it.
        if self.is_shared(Path(path)) or Path(path).is_relative_to(self.top):
            return path
        return str(self.top) + path.removeprefix(str(self.source))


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
        edited = {path for path in changed if _differs(top / path, source / path)}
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


def _differs(copy: Path, original: Path) -> bool:
    return copy.is_file() and original.is_file() and copy.read_bytes() != original.read_bytes()
