"""The entailment model, in a process of its own.

Loading it holds the interpreter lock for seconds, which would count against other trials' deadlines. And its
download must not be taken for one of the agent's calls.
"""

import asyncio
import atexit
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from evalkit.core.objects import describe_exception
from evalkit.errors import Undecided, UsageError
from evalkit.text.words import shorten

_PACKAGES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
# Few enough that a long reply holds up neither other trials nor Ctrl-C.
_PAIRS_IN_REQUEST = 16
_NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}


class Score(NamedTuple):
    """The probabilities that a premise entails a claim, and that it contradicts it."""

    entailed: float
    contradicted: float


class Model:
    def __init__(self, name: str) -> None:
        """`name` is a name on Hugging Face, or the absolute path of a folder."""
        self._name = name
        self._process: subprocess.Popen[bytes] | None = None
        # One request at a time, from whichever thread or event loop.
        self._requests = ThreadPoolExecutor(1, "entailment")
        atexit.register(self.close)

    async def classify(self, pairs: Sequence[tuple[str, str]]) -> list[Score]:
        """Score each premise with its claim. Raises Undecided if the model cannot be used."""
        scores: list[Score] = []
        for start in range(0, len(pairs), _PAIRS_IN_REQUEST):
            request = self._requests.submit(self._ask, pairs[start : start + _PAIRS_IN_REQUEST])
            scores += await asyncio.wrap_future(request)
        return scores

    def problems(self) -> list[str]:
        """Why it cannot be used. The first call downloads it."""
        try:
            self._requests.submit(self._ask, [("It rains.", "It is wet.")]).result()
        except Undecided as error:
            return [str(error)]
        except KeyboardInterrupt:
            self.close()
            raise
        return []

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()

    def _ask(self, pairs: Sequence[tuple[str, str]]) -> list[Score]:
        self._process = process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(json.dumps(pairs).encode() + b"\n")
            process.stdin.flush()
            reply = json.loads(process.stdout.readline())
        except (OSError, ValueError):
            self.close()
            reply = f"its process ended with exit code {process.returncode}"
        if isinstance(reply, str):
            raise Undecided(f"the entailment model {self._name} cannot be used: {reply}")
        return [Score(*each) for each in reply]

    def _start(self) -> subprocess.Popen[bytes]:
        if not all(map(find_spec, _PACKAGES)):
            raise Undecided("the entailment check needs its extra: pip install 'evalkit-agents[entailment]'")
        command, pipe = [sys.executable, "-c", _MAIN, self._name, *map(str, sys.path)], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | _NO_TELEMETRY)


# One for each name, however many runs or tests this process holds.
shared_model = cache(Model)


def serve(name: str) -> None:
    """Answer each line of pairs with a line of scores, or with the reason why there are none."""
    # Ctrl-C is for the run, which ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, sys.stdout = sys.stdout, sys.stderr
    classifier = None
    for line in sys.stdin:
        try:
            from evalkit.scorers.entailment.classifier import Classifier

            classifier = classifier or Classifier(name)
            reply: object = classifier.classify(json.loads(line))
        except UsageError as error:
            reply = shorten(str(error), 400)
        except Exception as error:  # noqa: BLE001 - four libraries, on files that the user chose
            reply = shorten(describe_exception(error), 400)
        print(json.dumps(reply), file=replies, flush=True)
