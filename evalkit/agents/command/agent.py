"""An agent that is any program: `cmd:PROGRAM ARG {input}`. No shell is involved."""

import errno
import hashlib
import os
import re
import shlex
import shutil
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.command.process import MOST_OUTPUT, Finished, fixture_variables, run_program
from evalkit.agents.endings import Ended, tells_of_an_outage
from evalkit.agents.keys import anthropic_endpoint, placeholder_keys, refuse_if_about_a_key
from evalkit.agents.session import Session
from evalkit.agents.trial import Trial
from evalkit.core.errors import Undecided, UsageError
from evalkit.core.jsontext import as_text, to_json
from evalkit.core.secrets import secret_named_in, unnumber
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending
from evalkit.llm.endpoint import NO_KEY, Endpoint
from evalkit.traces.messages import is_conversation
from evalkit.traces.shapes import decoded, dig

_PLACEHOLDER = re.compile(r"\{(input|model)\}")
_SCRIPT = re.compile(r"[^-{][^{]*\.(py|[cm]?[jt]s|sh|rb|php)")
# By interpreter: the option whose value is run as code.
_CODE_OPTIONS = {
    r"(ba|da|z|k|fi)?sh|python[\d.]*": r"-[a-zA-Z]*c",
    r"node|bun|ruby|perl": r"-[a-z]*e|-p|--eval|--print",
}
# EX_TEMPFAIL of sysexits.h.
_NOT_MY_FAULT = 75


class CommandAgent(Agent):
    def __init__(self, command: str, settings: Settings) -> None:
        self._settings = settings
        try:
            self._words = split_command(command, settings.root)
        except ValueError as error:
            raise UsageError(f"agent {settings.agent!r}: {error}") from None
        if name := secret_named_in(self._words):
            raise UsageError(f"the agent's command is stored with each run: give it {name} in a variable")
        self._takes_argument = any("{input}" in word for word in self._words)
        if self._would_run_the_input():
            raise UsageError(
                f"agent {settings.agent!r}: this would run each input as code; "
                """pass it as an argument, as in sh -c '… "$1"' sh {input}"""
            )

    def identity(self, session: Session) -> Any:
        root, program = self._settings.root.absolute(), Path(self._words[0])
        # An interpreter from elsewhere is large, and is not what people edit.
        named = self._words if program.is_relative_to(root) else self._words[1:]
        files = [root / word for word in named if os.path.isfile(root / word)]  # noqa: PTH113 - never raises
        return [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]

    def problems(self, session: Session) -> list[str]:
        if self._settings.model is None and any("{model}" in word for word in self._words):
            return ["the agent's command has {model}: give --model"]
        return []

    async def reply(self, input: Any, trial: Trial) -> Any:
        from evalkit.agents.command.proxy import Proxy

        text, session = as_text(input), trial.session
        by_variable = self._settings.command.input_env
        if "\0" in text and (self._takes_argument or by_variable):
            raise Undecided("the input holds a NUL, which only standard input can carry")
        proxy = await session.opened(Proxy, Proxy)
        async with proxy.serving(trial, self._upstreams(session)) as base_urls:
            environment = self._environment(trial) | base_urls | ({by_variable: text} if by_variable else {})
            stdin = b"" if self._takes_argument or by_variable else text.encode()
            finished = await self._run(self._arguments(text, trial), stdin, environment)
            if finished.code != 0:
                refuse_if_about_a_key(finished.stderr.strip()[-1000:], environment, session)
                raise self._failure(finished, text, trial)
        return _printed(finished.stdout)

    async def _run(self, arguments: list[str], stdin: bytes, environment: dict[str, str]) -> Finished:
        try:
            return await run_program(arguments, stdin, self._settings.root, environment)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise Undecided(f"{self._words[0]} could not be started: {error.strerror}") from None
        raise Undecided(
            "the input or the conversation so far is too long for an argument or a variable; "
            "without {input} and `input_env`, the input goes in on standard input"
        )

    def _arguments(self, text: str, trial: Trial) -> list[str]:
        def value(placeholder: re.Match[str]) -> str:
            trial.model_was_read |= placeholder[1] == "model"
            return text if placeholder[1] == "input" else self._settings.model or ""

        return [self._words[0], *(_PLACEHOLDER.sub(value, word) for word in self._words[1:])]

    def _upstreams(self, session: Session) -> dict[str, Endpoint]:
        """A variable that the user names leads where it did before, or else to the run's own endpoint."""
        named = {
            name: Endpoint(url.rstrip("/"), name, NO_KEY, is_set=True)
            if (url := os.environ.get(name, "").strip())
            else session.endpoint
            for name in self._settings.command.base_url_env
        }
        return named | {"OPENAI_BASE_URL": session.endpoint, "ANTHROPIC_BASE_URL": anthropic_endpoint()}

    def _environment(self, trial: Trial) -> dict[str, str]:
        environment = {"PYTHONIOENCODING": "utf-8", **os.environ, **placeholder_keys(self._settings)}
        # Or the program would ask its HTTP proxy for evalkit's.
        direct = environment.get("no_proxy") or environment.get("NO_PROXY")
        if direct != "*":
            environment |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{direct or 'localhost'},127.0.0.1")
        return environment | {
            **fixture_variables(trial.world),
            "EVALKIT_CASE_ID": trial.case_id,
            "EVALKIT_TRIAL": str(trial.number),
            "EVALKIT_HISTORY": to_json(trial.history),
        }

    def _failure(self, finished: Finished, text: str, trial: Trial) -> Exception:
        if finished.code is None:
            return Ended(Ending.CRASH, f"the program printed more than {MOST_OUTPUT >> 20} MB, and was ended")
        how = f"exited with code {finished.code}" if finished.code > 0 else f"died of signal {-finished.code}"
        printed = finished.stderr.strip() or finished.stdout[-8192:].strip()
        # Masked before it is cut, since half a key is no longer recognised.
        stderr = unnumber(trial.session.gateway.redactor.text(printed))
        said = f"the program {how}: {'…' * (len(stderr) > 600)}{stderr[-600:]}".removesuffix(": ")
        calls = trial.model_calls.made
        if calls and (error := calls[-1].error) and error.overflow:
            return Ended(Ending.CONTEXT_OVERFLOW, error.message)
        if finished.code == _NOT_MY_FAULT or tells_of_an_outage(stderr.rpartition("\n")[2]):
            return Undecided(said)
        if text.startswith("-") and "{input}" in self._words and "--" not in self._words and not calls:
            return Undecided(
                f"the input may have been taken for an option, so put -- before {{input}}; {said}"
            )
        return Ended(Ending.CRASH, said)

    def _would_run_the_input(self) -> bool:
        # What follows a script or a module is its own options.
        words = list(takewhile(lambda word: word != "-m" and not _SCRIPT.fullmatch(word), self._words))
        for interpreter, option in _CODE_OPTIONS.items():
            code = next((word for flag, word in pairwise(words) if re.fullmatch(option, flag)), "")
            if "{input}" in code and any(re.fullmatch(interpreter, Path(word).name) for word in words):
                return True
        return False


def split_command(command: str, root: Path) -> list[str]:
    """The words, quoted as in a shell. Raises ValueError unless the program is there to be run in `root`."""
    # On Windows a backslash is part of a path.
    words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    if not words:
        raise ValueError("no program is named")
    program = words[0] if Path(words[0]).name == words[0] else str(root.absolute() / words[0])
    if (found := shutil.which(program)) is None:
        raise ValueError(f"{words[0]} is not a program that can be run: look at its path and permissions")
    if words[1:] and _SCRIPT.fullmatch(words[1]) and not (root / words[1]).exists():
        raise ValueError(f"{root / words[1]} does not exist")
    return [found, *words[1:]]


def _printed(stdout: str) -> Any:
    """A recorded trace, if the output ends in one, on one line or indented. Otherwise it is the answer."""
    text = stdout.strip()
    indented = text[max(text.rfind("\n{"), text.rfind("\n["), 0) :].lstrip()
    for value in map(decoded, (text, text.rpartition("\n")[2], indented)):
        if is_conversation(value) or is_conversation(dig(value, "messages")):
            return value
    return text
