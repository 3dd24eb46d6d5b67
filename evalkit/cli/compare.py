from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalkit.cli.options import Calling, Cases, Choosing, Json, Repeated, request_of, settings_in
from evalkit.cli.output import announce, claim_stdout, print_findings
from evalkit.core.errors import UsageError


@Parameter(name="*", group="Variants: repeat what is to vary, in the same order")
@dataclass(kw_only=True)
class Varying:
    model: Repeated = ()
    "The agent's model."
    base_url: Repeated = ()
    "The model's endpoint."
    api_key_env: Repeated = ()
    "The variable that holds the endpoint's key. Without it, only the project's own endpoint gets a key."
    prompt: Repeated = ()
    "A prompt file. The first must be the one that the agent uses."
    agent: Repeated = ()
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
    from evalkit.api.settings import load_settings
    from evalkit.api.variants.compare import compare_runs, compare_variants
    from evalkit.report.variants.comparison_output import print_comparison
    from evalkit.report.variants.comparison_table import comparison_json

    options = settings_in(calling) | {"trials": trials, "timeout": timeout}
    if varying or not runs:
        request = request_of(options | {"cases": [*map(Path, runs), *(cases or ())]}, choosing)
        work = partial(compare_variants, request, vars(varying or Varying()), announce)
    elif cases or choosing or any(value is not None for value in options.values()):
        raise UsageError("finished runs are compared as they are: only --json goes with them")
    else:
        work = partial(compare_runs, runs, load_settings())
    return print_findings(work, comparison_json if json else None, print_comparison, claim_stdout())
