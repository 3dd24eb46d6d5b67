"""`evalkit init`: set a folder up for evalkit, and overwrite nothing."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from evalkit.api.settings import has_settings
from evalkit.core.objects import split_object_name
from evalkit.errors import UsageError
from evalkit.files.disk import explain_write_errors, save
from evalkit.secrets import Redactor, find_secret_option
from evalkit.text.jsontext import to_json

_STARTER = Path(__file__).parents[1] / "starter"
_WORKFLOW = Path(".github/workflows/evalkit.yml")
_IGNORED_RUNS = Path("reports/.gitignore")

# Any of these in a folder, or in one of its folders, makes it an existing project.
_MANIFESTS = ("pyproject.toml", "package.json", "go.mod", "Cargo.toml", "pom.xml", "build.gradle")
_SOURCES = (".py", ".ipynb", ".js", ".mjs", ".ts", ".go", ".rs", ".java", ".cs", ".rb", ".php")

_SETTINGS = """\
# Your agent: module:object, file.py:object, "cmd:PROGRAM {{input}}", or a URL.
{agent}

# What every case expects, unless it says otherwise.
# [defaults]
# max_steps = 8
"""
_FIRST_CASE = {
    "id": "first",
    "input": "Hello! What can you help me with?",
    "expect": {"answer": {"$regex": r"\S"}},
}


@dataclass(frozen=True)
class NewProject:
    written: list[Path]
    # These were there already.
    kept: list[Path]
    # The folder had settings, so it got no starter: that would only add cases for another agent.
    was_set_up: bool
    # The settings that were written name no agent.
    needs_agent: bool
    # `.env` was added to `.gitignore`.
    ignored_env: bool


def start_project(folder: Path, *, agent: str | None = None, github: bool = False) -> NewProject:
    """A new folder gets the starter. An existing project, or an `agent`, gets settings and a first case."""
    was_set_up = has_settings(folder)
    if agent is not None:
        _check_agent(agent, folder, was_set_up)
    is_own = agent is not None or _holds_code(folder)
    files = {} if was_set_up else _files_for_own_agent(folder, agent) if is_own else _starter_files()
    if github:
        files[_WORKFLOW] = _read_starter(_WORKFLOW)
    kept = [file for file in files if (folder / file).exists() or (folder / file).is_symlink()]
    written = [file for file in files if file not in kept]
    for file in written:
        # Whole or not at all, since a second try would keep half a file.
        save(folder / file, files[file])
    needs_agent = is_own and agent is None and not was_set_up
    return NewProject(written, kept, was_set_up, needs_agent, _ignore_env(folder / ".gitignore"))


def _check_agent(agent: str, folder: Path, was_set_up: bool) -> None:
    """Check what can be checked without running the user's code."""
    if was_set_up:
        raise UsageError(
            "this folder already has evalkit settings: edit `agent` in its evalkit.toml or pyproject.toml"
        )
    if not agent.startswith(("cmd:", "http://", "https://")):
        split_object_name(agent, folder, "agent")
    if Redactor().mask_text(agent) != agent or find_secret_option(agent.split()):
        raise UsageError("--agent holds a secret, and evalkit.toml is committed: keep the secret in .env")


def _holds_code(folder: Path) -> bool:
    paths = (*folder.glob("[!.]*"), *folder.glob("[!.]*/*"))
    return any(path.name in _MANIFESTS or path.suffix in _SOURCES for path in paths)


def _files_for_own_agent(folder: Path, agent: str | None) -> dict[Path, str]:
    line = f"agent = {to_json(agent)}" if agent else '# agent = "my_agent.py:answer"'
    files = {Path("evalkit.toml"): _SETTINGS.format(agent=line), _IGNORED_RUNS: _read_starter(_IGNORED_RUNS)}
    if not any(folder.glob("cases/[!.]*")):
        files[Path("cases/first.jsonl")] = to_json(_FIRST_CASE) + "\n"
    return files


def _starter_files() -> dict[Path, str]:
    files = (path.relative_to(_STARTER) for path in sorted(_STARTER.rglob("*")) if path.is_file())
    return {
        file: _read_starter(file) for file in files if file != _WORKFLOW and "__pycache__" not in file.parts
    }


def _read_starter(file: Path) -> str:
    return (_STARTER / file).read_bytes().decode()


def _ignore_env(gitignore: Path) -> bool:
    """Add `.env`, where keys are kept, unless a rule covers it. Return whether it was added."""
    with explain_write_errors(gitignore):
        rules = gitignore.read_bytes() if gitignore.exists() else b""
        is_ignored = False
        # As in git, the last rule that matches decides.
        for rule in rules.decode("utf-8-sig", "replace").splitlines():
            if fnmatchcase(".env", rule.rstrip(" ").removeprefix("!").removeprefix("**/").removeprefix("/")):
                is_ignored = not rule.startswith("!")
        if not is_ignored:
            end = b"\r\n" if b"\r\n" in rules else b"\n"
            with gitignore.open("ab") as file:
                file.write((end if rules and not rules.endswith(b"\n") else b"") + b".env" + end)
    return not is_ignored
