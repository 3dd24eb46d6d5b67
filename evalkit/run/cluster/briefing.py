"""All that a worker must know of a run. It holds keys, so it travels as an argument and not in a file."""

import os
import sys
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from ray import cloudpickle

from evalkit.core.errors import UsageError
from evalkit.core.files import read_dotenv
from evalkit.core.objects import describe_exception
from evalkit.core.settings import Settings

_PROVIDERS = ("OPENAI_", "ANTHROPIC_")


@dataclass(frozen=True)
class Briefing:
    settings: Settings
    # The workers have a copy of the project as their current folder, and not the folder itself.
    shipped: bool
    variables: dict[str, str] = field(repr=False)
    # Unpickled only once the project can be imported.
    pickled_agent: bytes
    prompt_swap: tuple[str, str] | None
    current_folder: Path = field(default_factory=Path.cwd)
    import_path: tuple[str, ...] = field(default_factory=lambda: tuple(sys.path))
    evalkit_version: str = field(default_factory=lambda: version("evalkit-agents"))

    @classmethod
    def of(cls, settings: Settings, shipped: bool, agent: Any, prompt_swap: tuple[str, str] | None) -> Self:
        """`agent` is the one given to `evaluate`, if the settings do not name it."""
        try:
            pickled = cloudpickle.dumps(agent)  # type: ignore[no-untyped-call]
        except Exception as error:  # noqa: BLE001 - pickling runs the user's code
            raise UsageError(
                f"the agent cannot be sent to Ray ({describe_exception(error)}); name it as module:object"
            ) from None
        return cls(settings, shipped, _variables(settings), pickled, prompt_swap)

    def move_in(self) -> tuple[Settings, Any]:
        """Make a worker's process like the run's own. Gives the settings and the given agent for here."""
        if (here := version("evalkit-agents")) != self.evalkit_version:
            raise UsageError(f"it has evalkit {here}, and this run {self.evalkit_version}; install the same")
        os.environ.update(self.variables)
        root = Path.cwd() if self.shipped else self.settings.root

        def moved(path: Path) -> Path:
            inside = path.is_relative_to(self.settings.root)
            return root / path.relative_to(self.settings.root) if inside else path

        wanted = [Path(self.current_folder, entry) for entry in self.import_path]
        # Another machine's libraries are its own.
        sys.path[:0] = [str(moved(path)) for path in wanted if not self.shipped or moved(path) != path]
        folder = moved(self.current_folder)
        os.chdir(folder if folder.is_dir() else root)
        settings = self.settings.model_copy(update={"root": root, "judges": moved(self.settings.judges)})
        return settings, cloudpickle.loads(self.pickled_agent)


def _variables(settings: Settings) -> dict[str, str]:
    """The providers', those that the settings name, and those of `.env`. The rest stay on this machine."""
    names = {*settings.key_variables, *read_dotenv(settings.root)}
    return {name: value for name, value in os.environ.items() if name in names or name.startswith(_PROVIDERS)}
