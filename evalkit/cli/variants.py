"""The commands that run several variants of a suite: `compare` and `ablate`."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from cyclopts import Parameter
from rich.console import Console

from evalkit.cli.options import (
    AgentOptions,
    CaseOptions,
    Cases,
    Json,
    ModelOptions,
    Repeated,
    make_request,
    settings_in,
)
from evalkit.cli.output import announce, claim_stdout, print_findings, print_json
from evalkit.errors import UsageError
from evalkit.text.words import shorten

if TYPE_CHECKING:
    from evalkit.api.ablate import AblationPlan


@Parameter(name="*", group="Variants: repeat what is to vary, in the same order")
@dataclass(kw_only=True)
class VariantOptions:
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
    varying: VariantOptions | None = None,
    cases: Cases = None,
    case_options: CaseOptions | None = None,
    trials: Annotated[int | None, Parameter(group="Cases")] = None,
    timeout: Annotated[float | None, Parameter(group="Cases")] = None,
    model_options: ModelOptions | None = None,
    pairwise: Annotated[bool, Parameter(group="Models")] = False,
    rubric: Annotated[str | None, Parameter(group="Models")] = None,
    json: Json = False,
) -> int:
    """Run the suite on several models, endpoints, prompts or agents, or set finished runs side by side.

    Args:
        runs: Runs or baselines to compare, by folder or id. With variants to run, case files.
        trials: Trials of each case, for each variant (1).
        timeout: Seconds for one trial (300).
        pairwise: Have the judge choose between each variant's answers and the first variant's.
        rubric: With --pairwise, the rubric that says what is better.
    """
    from evalkit.api.compare import compare_runs, compare_variants
    from evalkit.api.settings import load_settings
    from evalkit.report.comparison_output import comparison_json, print_comparison

    options = settings_in(model_options) | {"trials": trials, "timeout": timeout}
    if rubric and not pairwise:
        raise UsageError("--rubric says how the judge is to choose, so it needs --pairwise")
    if varying or not runs:
        request = make_request(options | {"cases": [*map(Path, runs), *(cases or ())]}, case_options)
        work = partial(compare_variants, request, vars(varying or VariantOptions()), announce)
    elif (
        cases or case_options or trials is not None or timeout is not None or (model_options and not pairwise)
    ):
        raise UsageError(
            "finished runs are compared as they are: only --json goes with them, "
            "or --pairwise and its judge's options"
        )
    else:
        work = partial(compare_runs, runs, load_settings(None, **options), announce)
    work = partial(work, pairwise=pairwise, rubric=rubric)
    return print_findings(work, comparison_json if json else None, print_comparison, claim_stdout())


def ablate(
    prompt_file: Path,
    /,
    *files: Path,
    cases: Cases = None,
    case_options: CaseOptions | None = None,
    agent_options: AgentOptions | None = None,
    model_options: ModelOptions | None = None,
    dry_run: Annotated[bool, Parameter(group="Agent")] = False,
    json: Json = False,
) -> int:
    """Leave out one rule of a prompt at a time, and see which cases depend on it.

    Args:
        prompt_file: The file that holds the agent's prompt. It is never edited.
        files: Case files or folders (cases/).
        dry_run: List the rules, estimate trials, tokens and cost, and run nothing.
    """
    from evalkit.api import ablate as api
    from evalkit.report.ablation import ablation_json, print_ablation

    stdout = claim_stdout()
    request = make_request(
        settings_in(agent_options, model_options) | {"cases": [*files, *(cases or ())]}, case_options
    )
    plan = api.plan_ablation(prompt_file, request)
    if dry_run:
        return _print_plan(plan, stdout, json)
    return print_findings(
        lambda: api.ablate(plan, announce), ablation_json if json else None, print_ablation, stdout
    )


def _print_plan(plan: "AblationPlan", stdout: TextIO, json: bool) -> int:
    from evalkit.report.terminal import print_line, print_table

    forecast, rules = (
        plan.forecast(),
        [(rule.line, plan.redactor.mask_text(rule.text)) for rule in plan.rules],
    )
    if json:
        print_json(asdict(forecast) | {"rules": [{"line": at, "text": text} for at, text in rules]}, stdout)
        return 0
    console = Console(file=stdout)
    print_line(console, plan.size)
    print_table(console, [(str(at), shorten(text, 100)) for at, text in rules], ["Line", "Rule"], figures=[0])
    print_line(console, forecast.sentence)
    print_line(console, "Nothing was run.")
    return 0
