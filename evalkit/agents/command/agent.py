"""An agent that is any program: `cmd:PROGRAM ARG {input}`. No shell is involved."""

import asyncio
import errno
import hashlib
import os
import re
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evalkit.agents.base import Agent
from evalkit.agents.command.answer import (
    ANSWER_FILE,
    find_answer,
    read_answer_file,
    read_replies,
    trace_or_text,
)
from evalkit.agents.command.patterns import find_load_error
from evalkit.agents.command.process import (
    MAX_OUTPUT,
    SCRIPT,
    Output,
    ProgramResult,
    fixture_variables,
    run_program,
    split_command,
)
from evalkit.agents.endings import Ended, tells_of_an_outage
from evalkit.capture.keys import AZURE_URL, placeholder_keys, refuse_if_about_a_key, refuse_run
from evalkit.capture.proxy import Proxy, find_upstreams
from evalkit.capture.session import Session
from evalkit.capture.trial import Trial
from evalkit.core.settings import Settings
from evalkit.core.trace import Ending
from evalkit.errors import Undecided, UsageError
from evalkit.llm.endpoint import USUAL_KEY
from evalkit.secrets import find_secret_option, unnumber
from evalkit.text.jsontext import as_text, to_json
from evalkit.text.terminal import Printed

_PLACEHOLDER = re.compile(r"\{(input|model)\}")
# By interpreter: the option whose value is run as code.
_CODE_OPTIONS = {
    r"(ba|da|z|k|fi)?sh|python[\d.]*": r"-[a-zA-Z]*c",
    r"node|bun|ruby|perl": r"-[a-z]*e|-p|--eval|--print",
}
# EX_TEMPFAIL of sysexits.h.
_TEMPORARY_FAILURE = 75
# Node's `AzureOpenAI` reads OPENAI_BASE_URL too, and says this if it is also given an endpoint.
_AZURE_CONFLICT = "baseURL and endpoint are mutually exclusive"
_TWO_CLIENTS = (
    "AzureOpenAI refuses an `endpoint` beside OPENAI_BASE_URL, through which the program's other calls are "
    f"seen. Leave `endpoint` out: the client finds it in {AZURE_URL}"
)


class CommandAgent(Agent):
    def __init__(self, command: str, settings: Settings) -> None:
        self._settings = settings
        try:
            self._words = split_command(command, settings.root)
        except ValueError as error:
            raise UsageError(f"agent {settings.agent!r}: {error}") from None
        if name := find_secret_option(self._words):
            raise UsageError(f"the agent's command is stored with each run: give it {name} in a variable")
        # Some trial has shown that the program can start.
        self._has_started = False
        # It has refused to run beside OPENAI_BASE_URL.
        self._is_azure_only = False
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
        digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
        return [*digests, answer] if (answer := self._settings.command.answer) else digests

    def problems(self, session: Session) -> list[str]:
        if self._settings.model is None and any("{model}" in word for word in self._words):
            return ["the agent's command has {model}: give --model"]
        return []

    async def reply(self, input: Any, trial: Trial) -> Any:
        text, calls_before = as_text(input), len(trial.model_calls.made)
        if "\0" in text and (self._takes_argument or self._settings.command.input_env):
            raise Undecided("the input holds a NUL, which only standard input can carry")
        with TemporaryDirectory(prefix="evalkit-", ignore_cleanup_errors=True) as folder:
            answer_file = Path(folder, "answer")
            environment = self._environment(trial) | {ANSWER_FILE: str(answer_file)}
            finished = await self._run_proxied(text, trial, environment)
            self._has_started |= finished.code == 0 or bool(trial.model_calls.made)
            if finished.code != 0:
                refuse_if_about_a_key(finished.stderr.strip()[-1000:], environment, trial.session)
                await self._refuse_if_it_cannot_start(finished, text, trial, environment)
                raise self._failure(finished, text, trial)
            if answer_file.is_file():
                return read_answer_file(answer_file)
        if self._settings.command.answer == "stdout":
            return trace_or_text(finished.stdout)
        replies = read_replies(trial.model_calls.made[calls_before:])
        if self._settings.command.answer != "model":
            # On a thread, since megabytes of output would hold up the other trials.
            return await asyncio.to_thread(find_answer, finished, replies, partial(_mask, trial))
        if not replies.last:
            raise Undecided('`answer` under [command] is "model", and no model was seen to give one')
        return replies.last

    async def _run_proxied(self, text: str, trial: Trial, environment: dict[str, str]) -> ProgramResult:
        """A program whose Azure client refuses OPENAI_BASE_URL is started again without it."""
        proxy = await trial.session.open_once(Proxy, Proxy)
        output, azure_only = Output(trial.printed), self._is_azure_only
        async with proxy.serving(trial, find_upstreams(trial.session), output.note_request) as base_urls:
            proxied = environment | base_urls
            if azure_only:
                del proxied["OPENAI_BASE_URL"]
                # Or an OpenAI client would make its calls unseen. dotenv would put back a key that is absent.
                proxied[USUAL_KEY] = ""
            finished = await self._run(text, trial, proxied, output)
        said = finished.error_output if finished.code else finished.stderr
        if not azure_only and _AZURE_CONFLICT in said:
            if trial.model_calls.made:
                raise refuse_run(trial.session, _TWO_CLIENTS)
            self._is_azure_only = True
            return await self._run_proxied(text, trial, environment)
        if azure_only and re.search(r"\bOPENAI_(API_KEY|BASE_URL)", finished.stderr):
            raise refuse_run(trial.session, _TWO_CLIENTS)
        return finished

    async def _run(
        self, text: str, trial: Trial, environment: dict[str, str], output: Output
    ) -> ProgramResult:
        variable = self._settings.command.input_env
        environment = environment | ({variable: text} if variable else {})
        stdin = b"" if self._takes_argument or variable else text.encode()
        try:
            arguments = self._arguments(text, trial)
            return await run_program(arguments, stdin, self._settings.root, environment, output)
        except OSError as error:
            why = f"{self._words[0]} could not be started: {error.strerror}"
            if error.errno in (errno.ENOENT, errno.ENOEXEC, errno.EACCES):
                raise refuse_run(trial.session, f"{why}; look at its permissions and its #! line") from None
            if error.errno != errno.E2BIG:
                raise Undecided(why) from None
        raise Undecided(
            "the input or the conversation so far is too long for an argument or a variable; "
            "without {input} and `input_env`, the input goes in on standard input"
        )

    async def _refuse_if_it_cannot_start(
        self, finished: ProgramResult, text: str, trial: Trial, environment: dict[str, str]
    ) -> None:
        """End the run if a load error comes with another input too. If not, it is a crash on this one."""
        if self._has_started or not (error := find_load_error(finished)):
            return
        # With its model out of reach, and an input that is valid as text, as JSON and as code.
        no_model = dict.fromkeys(find_upstreams(trial.session), "evalkit://no-model")
        other = environment | no_model | {"EVALKIT_CASE_ID": "", "EVALKIT_TRIAL": "0"}
        again = await self._run("1" if text == "0" else "0", trial, other, Output(Printed()))
        self._has_started |= find_load_error(again) != error
        if not self._has_started:
            raise refuse_run(trial.session, f"the program cannot start: {_error_tail(finished, trial)}")

    def _arguments(self, text: str, trial: Trial) -> list[str]:
        def value(placeholder: re.Match[str]) -> str:
            trial.model_was_read |= placeholder[1] == "model"
            return text if placeholder[1] == "input" else self._settings.model or ""

        return [self._words[0], *(_PLACEHOLDER.sub(value, word) for word in self._words[1:])]

    def _environment(self, trial: Trial) -> dict[str, str]:
        # Unbuffered, so that it shows what was printed before a request.
        python = {"PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
        environment = {**python, **os.environ, **placeholder_keys(self._settings)}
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

    def _failure(self, finished: ProgramResult, text: str, trial: Trial) -> Exception:
        if finished.code is None:
            return Ended(Ending.CRASH, f"the program printed more than {MAX_OUTPUT >> 20} MB, and was ended")
        how = f"exited with code {finished.code}" if finished.code > 0 else f"died of signal {-finished.code}"
        error_tail = _error_tail(finished, trial)
        said = f"the program {how}: {error_tail}".removesuffix(": ")
        calls = trial.model_calls.made
        if calls and (error := calls[-1].error) and error.overflow:
            return Ended(Ending.CONTEXT_OVERFLOW, error.message)
        if finished.code == _TEMPORARY_FAILURE or tells_of_an_outage(error_tail.rpartition("\n")[2]):
            return Undecided(said)
        if text.startswith("-") and "{input}" in self._words and "--" not in self._words and not calls:
            return Undecided(
                f"the input may have been taken for an option, so put -- before {{input}}; {said}"
            )
        return Ended(Ending.CRASH, said)

    def _would_run_the_input(self) -> bool:
        # What follows a script or a module is its own options.
        words = list(takewhile(lambda word: word != "-m" and not SCRIPT.fullmatch(word), self._words))
        for interpreter, option in _CODE_OPTIONS.items():
            code = next((word for flag, word in pairwise(words) if re.fullmatch(option, flag)), "")
            if "{input}" in code and any(re.fullmatch(interpreter, Path(word).name) for word in words):
                return True
        return False


def _error_tail(finished: ProgramResult, trial: Trial) -> str:
    masked = _mask(trial, finished.error_output)
    return "…" * (len(masked) > 600) + masked[-600:]


def _mask(trial: Trial, text: str) -> str:
    """Mask a text before it is cut, since half a key is no longer recognised."""
    return unnumber(trial.session.gateway.redactor.mask_text(text))
