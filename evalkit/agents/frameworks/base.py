"""What the adapters of all frameworks share."""

import copy
import gc
import sys
from abc import abstractmethod
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

from evalkit.agents.base import Agent
from evalkit.capture.hooks import call_watched
from evalkit.capture.session import Session
from evalkit.capture.tool_decorator import decorated_tools
from evalkit.capture.trial import Trial
from evalkit.core.objects import LIBRARY_FOLDERS


class FrameworkAgent(Agent):
    def __init__(self, agent: Any) -> None:
        self._agent = agent

    @abstractmethod
    async def take_turn(self, input: Any, trial: Trial) -> Any:
        """Run the agent on one input, on the event loop of the user's code."""

    def patch_framework(self) -> AbstractContextManager[Any]:
        """Patch the framework for the length of a run, so that it reports sub-agents' replies too."""
        return nullcontext()

    @cached_property
    def watched_tools(self) -> Collection[str]:
        return decorated_tools(*self._own_files)

    def identity(self, session: Session) -> Any:
        return [file.read_text(errors="replace") for file in sorted(self._own_files.values())]

    async def reply(self, input: Any, trial: Trial) -> Any:
        await trial.session.open_once(self, self._patched)
        return await call_watched(trial, self.take_turn, copy.deepcopy(input), trial)

    @asynccontextmanager
    async def _patched(self) -> AsyncIterator[None]:
        with self.patch_framework():
            yield

    @cached_property
    def _own_files(self) -> dict[str, Path]:
        """The project's modules that hold the agent, or a function that it holds."""
        used = _modules_of_functions_in(self._agent)
        return {
            name: Path(file)
            for name, module in list(sys.modules.items())
            if isinstance(file := vars(module).get("__file__") if module else None, str)
            and not file.startswith(LIBRARY_FOLDERS)
            and (name in used or any(value is self._agent for value in vars(module).values()))
            and Path(file).is_file()
        }


def _modules_of_functions_in(agent: Any) -> set[str]:
    """The modules of all functions that the agent refers to, through whatever wrappers its framework has."""
    modules, visited, waiting = set(), set(), [agent]
    while waiting:
        if id(each := waiting.pop()) in visited or issubclass(type(each), type | ModuleType | FrameType):
            continue
        visited.add(id(each))
        if type(each) is FunctionType:
            modules.add(each.__module__)
            waiting += each.__closure__ or ()
        else:
            waiting += gc.get_referents(each)
    return modules
