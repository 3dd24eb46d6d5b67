"""Output that several commands share: exit codes, standard output, verdicts and problems."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from evalkit.api.exports import guard_exports
from evalkit.files.disk import descriptor_of

if TYPE_CHECKING:
    from rich.console import Console

    from evalkit.api.dry_run import Forecast
    from evalkit.cli.options import OutputOptions
    from evalkit.core.blame import Blame
    from evalkit.report.ablation import Ablation
    from evalkit.report.comparison import Comparison
    from evalkit.report.view import RunView

Found = TypeVar("Found", "Comparison", "Ablation", "Blame")

BAD_USAGE, INCONCLUSIVE, INTERRUPTED = 2, 3, 130
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": INCONCLUSIVE}
_MOST_PROBLEMS = 200


def guard_named_exports(arguments: Sequence[str]) -> AbstractContextManager[None]:
    """Guard the export files on a command line. Its words are read here, since the parser may refuse them."""
    words = [word for each in arguments for word in (each.split("=", 1) if each[:2] == "--" else [each])]
    exports, inputs = [], []
    for option, word in pairwise(words):
        if option in ("--markdown", "--junit", "--csv"):
            exports.append(Path(word))
        # An agent is written file.py:object.
        elif name := word.rpartition(":")[0] if option == "--agent" else word:
            inputs.append(Path(name))
    will_write = {"--help", "-h", "--version", "--dry-run"}.isdisjoint(words)
    return guard_exports(exports, inputs, will_write=will_write)


def claim_stdout() -> TextIO:
    """Reserve standard output for evalkit. What agents and their children print goes to standard error."""
    sys.stdout.flush()
    own = open(os.dup(1), "w", encoding="utf-8", errors="replace")  # noqa: SIM115, PTH123 - open until exit
    os.dup2(2, 1)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    return own


def print_json(value: Any, stdout: TextIO) -> None:
    from evalkit.report.escape import escape_json_log
    from evalkit.text.jsontext import to_json

    print(escape_json_log(to_json(value)), file=stdout, flush=True)


class RunOutput:
    """Made before anything heavy is imported, so that other processes start beside those imports."""

    def __init__(self, output: "OutputOptions", *, runs_agent: bool = False) -> None:
        from evalkit.report.html.chart_process import start_ahead
        from evalkit.run.launch import start_worker_ahead

        self._stdout = claim_stdout()
        self._output = output
        if runs_agent:
            start_worker_ahead()
        start_ahead()

    def print_verdict(self, view: "RunView") -> int:
        """Write the run's reports, print its summary, and give the exit code."""
        from rich.console import Console

        from evalkit.api.report import report_run
        from evalkit.report.exports import as_json
        from evalkit.report.terminal import print_summary

        output = self._output
        exports = {"markdown": output.markdown, "junit": output.junit, "csv": output.csv}
        view = report_run(view, **{kind: self._destination(path) for kind, path in exports.items()})
        if output.json:
            print_json(as_json(view), self._stdout)
        else:
            print_summary(view, Console(file=self._stdout))
        return EXIT_CODES[view.decision.verdict]

    def print_forecast(self, forecast: "Forecast") -> int:
        from evalkit.text.words import plural

        if self._output.json:
            print_json(asdict(forecast), self._stdout)
        else:
            size = f"{plural(forecast.trials, 'trial')} of {plural(forecast.cases, 'case')}"
            lines = (f"{size}, and any reruns of suspects.", forecast.sentence, "Nothing was run.")
            print(*lines, sep="\n", file=self._stdout, flush=True)
        return 0

    def _destination(self, path: Path | None) -> Path | None:
        """Since `claim_stdout`, /dev/stdout leads to standard error, which suits only `--json`."""
        if path and descriptor_of(path) == 1 and not self._output.json:
            return Path(f"/dev/fd/{self._stdout.fileno()}")
        return path


def print_problems(problems: Sequence[str]) -> None:
    from evalkit.report.escape import escape_log
    from evalkit.secrets import Redactor

    redactor = Redactor()
    for problem in problems[:_MOST_PROBLEMS]:
        print(escape_log(redactor.mask_text(problem)), file=sys.stderr)
    if len(problems) > _MOST_PROBLEMS:
        print(f"… and {len(problems) - _MOST_PROBLEMS:,} more problems", file=sys.stderr)


def print_findings(
    work: Callable[[], Found],
    as_json: Callable[[Found], Any] | None,
    printer: Callable[[Found, "Console"], None],
    stdout: TextIO,
) -> int:
    """Do the work, print what it found, and give the exit code."""
    from rich.console import Console

    try:
        found = work()
    except KeyboardInterrupt:
        # The usual advice, to go on with --resume, does not hold for variants.
        announce("Interrupted. If this was --mode record, a new start replays what has been paid for.")
        return INTERRUPTED
    if as_json:
        print_json(as_json(found), stdout)
    else:
        printer(found, Console(file=stdout))
    return INCONCLUSIVE if found.is_inconclusive else 0


def announce(line: str) -> None:
    from evalkit.report.escape import escape_log
    from evalkit.secrets import Redactor

    print(escape_log(Redactor().mask_text(line)), file=sys.stderr, flush=True)
