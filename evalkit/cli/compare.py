import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO, TypeVar

from cyclopts import Parameter

from evalkit.cli import INCONCLUSIVE, INTERRUPTED
from evalkit.cli.options import Calling, Choosing, request_of, settings_in
from evalkit.cli.output import claim_stdout, print_json
from evalkit.core.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console

    from evalkit.report.ablation import Ablation
    from evalkit.report.comparison import Comparison

Found = TypeVar("Found", "Comparison", "Ablation")
Repeated = Annotated[list[str], Parameter(json_list=False)]
Json = Annotated[bool, Parameter(group="Output", help="Print one JSON object and nothing else.")]
Cases = Annotated[
    list[Path] | None, Parameter(group="Cases", help="A case file or folder (cases/). May be repeated.")
]


@Parameter(name="*", group="Variants: repeat what is to vary, in the same order")
@dataclass(kw_only=True)
class Varying:
    model: Repeated = field(default_factory=list)
    "The agent's model."
    base_url: Repeated = field(default_factory=list)
    "The model's endpoint."
    api_key_env: Repeated = field(default_factory=list)
    "The variable that holds the endpoint's key (OPENAI_API_KEY)."
    prompt: Repeated = field(default_factory=list)
    "A prompt file. The first must be the one that the agent uses."
    agent: Repeated = field(default_factory=list)
    "module:object, file.py:object, 'cmd:PROGRAM {input}', or a URL."


def compare(
    *runs: str,
    varying: Varying | None = None,
    cases: Cases = None,
    choosing: Choosing | None = None,
    trials: Annotated[int | None, Parameter(group="Cases")] = None,
    timeout: Annotated[float | None, Parameter(group="Cases")] = None,
    calling: Calling | None = None,
    json: Json = False,
) -> int:
    """Run the suite on several models, endpoints, prompts or agents, or set finished runs side by side.

    Args:
        runs: Runs or baselines to compare, by folder or id. With variants to run, case files.
        trials: Trials of each case, for each variant (1).
        timeout: Seconds for one trial (300).
    """
    from evalkit.api.compare import compare_runs, compare_variants
    from evalkit.api.settings import load_settings
    from evalkit.report.comparison_output import print_comparison
    from evalkit.report.comparison_table import comparison_json

    options = settings_in(calling) | {"trials": trials, "timeout": timeout}
    if varying or not runs:
        request = request_of(options | {"cases": [*map(Path, runs), *(cases or ())]}, choosing)
        work = partial(compare_variants, request, vars(varying or Varying()), announce)
    elif cases or choosing or any(value is not None for value in options.values()):
        raise UsageError("finished runs are compared as they are: only --json goes with them")
    else:
        work = partial(compare_runs, runs, load_settings())
    return print_findings(work, comparison_json if json else None, print_comparison, claim_stdout())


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
    from evalkit.core.secrets import Redactor
    from evalkit.report.inert import for_log

    print(for_log(Redactor().text(line)), file=sys.stderr, flush=True)
