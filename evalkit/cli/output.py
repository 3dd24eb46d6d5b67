"""What the commands that end in a verdict print."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TextIO

from evalkit.cli.options import Output

if TYPE_CHECKING:
    from evalkit.api.dry_run import Forecast
    from evalkit.report.view import RunView

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
_MOST_PROBLEMS = 200


def claim_stdout() -> TextIO:
    """Standard output, for evalkit alone. What the agent and its children print goes to standard error."""
    sys.stdout.flush()
    own = open(os.dup(1), "w", encoding="utf-8", errors="replace")  # noqa: SIM115, PTH123 - open until exit
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return own


def print_json(value: Any, stdout: TextIO) -> None:
    from evalkit.core.jsontext import to_json
    from evalkit.report.inert import json_for_log

    print(json_for_log(to_json(value)), file=stdout, flush=True)


def print_verdict(work: Callable[[], "RunView"], output: Output | None) -> int:
    """Do the work, write its reports, print its summary, and give the exit code."""
    from evalkit.api.conclude import reported
    from evalkit.report.chart_process import start_ahead

    stdout, output = claim_stdout(), output or Output()
    start_ahead()
    view = reported(work(), markdown=output.markdown, junit=output.junit, csv=output.csv)
    if output.json:
        from evalkit.report.summary import as_json

        print_json(as_json(view), stdout)
    else:
        from rich.console import Console

        from evalkit.report.terminal import print_summary

        print_summary(view, Console(file=stdout))
    return EXIT_CODES[view.decision.verdict]


def print_forecast(work: Callable[[], "Forecast"], output: Output | None) -> int:
    from evalkit.core.words import plural

    stdout = claim_stdout()
    forecast = work()
    if output and output.json:
        print_json(asdict(forecast), stdout)
        return 0
    lines = [
        f"{plural(forecast.trials, 'trial')} of {plural(forecast.cases, 'case')}, and any reruns of suspects."
    ]
    if forecast.tokens is None:
        lines.append("Tokens and cost are unknown: no baseline has usage for these cases.")
    else:
        cost = "at an unknown cost" if forecast.cost is None else f"for about ${forecast.cost:.4g}"
        measured = plural(forecast.cases_measured, "case")
        lines.append(f"About {forecast.tokens:,} tokens {cost}, going by {measured} in the baseline.")
    print(*lines, "Nothing was run.", sep="\n", file=stdout, flush=True)
    return 0


def print_problems(problems: Sequence[str]) -> None:
    from evalkit.core.secrets import Redactor
    from evalkit.report.inert import for_log

    redactor = Redactor()
    for problem in problems[:_MOST_PROBLEMS]:
        print(for_log(redactor.text(problem)), file=sys.stderr)
    if len(problems) > _MOST_PROBLEMS:
        print(f"… and {len(problems) - _MOST_PROBLEMS:,} more problems", file=sys.stderr)
