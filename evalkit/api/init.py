"""`evalkit init`: copy the starter project, and overwrite nothing."""

from dataclasses import dataclass
from pathlib import Path

from evalkit.api.settings import has_settings
from evalkit.files.disk import save

_STARTER = Path(__file__).parents[1] / "starter"
_WORKFLOW = Path(".github/workflows/evalkit.yml")
# Its files make sense only together, so none is added to a baseline that is there.
_BASELINE = Path("reports/baseline")


@dataclass(frozen=True)
class NewProject:
    written: list[Path]
    # These were there already.
    kept: list[Path]
    # The folder had settings, so it got no starter: that would only add cases for another agent.
    was_set_up: bool


def start_project(folder: Path, *, github: bool = False) -> NewProject:
    was_set_up = has_settings(folder)
    files = [path.relative_to(_STARTER) for path in sorted(_STARTER.rglob("*")) if path.is_file()]
    starter = [file for file in files if file != _WORKFLOW and "__pycache__" not in file.parts]
    wanted = ([] if was_set_up else starter) + ([_WORKFLOW] if github else [])
    kept = [file for file in wanted if _is_taken(folder / (_BASELINE if _BASELINE in file.parents else file))]
    written = [file for file in wanted if file not in kept]
    for file in written:
        # Whole or not at all, since a second try would keep half a file.
        save(folder / file, (_STARTER / file).read_bytes().decode())
    return NewProject(written, kept, was_set_up)


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()
