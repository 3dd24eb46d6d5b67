from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from cyclopts import Parameter

from evalkit.cli.options import Calling, Cases, Choosing, Json, Playing, request_of, settings_in
from evalkit.cli.output import announce, claim_stdout, print_findings, print_json

if TYPE_CHECKING:
    from evalkit.api.variants.ablate import AblationPlan


def ablate(
    prompt_file: Path,
    /,
    *files: Path,
    cases: Cases = None,
    choosing: Choosing | None = None,
    playing: Playing | None = None,
    calling: Calling | None = None,
    dry_run: Annotated[bool, Parameter(group="Agent")] = False,
    json: Json = False,
) -> int:
    """Leave out one rule of a prompt at a time, and see which cases depend on it.

    Args:
        prompt_file: The file that holds the agent's prompt. It is never edited.
        files: Case files or folders (cases/).
        dry_run: List the rules, estimate trials, tokens and cost, and run nothing.
    """
    from evalkit.api.variants import ablate as api
    from evalkit.report.variants.ablation import ablation_json
    from evalkit.report.variants.ablation_output import print_ablation

    stdout = claim_stdout()
    request = request_of(settings_in(playing, calling) | {"cases": [*files, *(cases or ())]}, choosing)
    plan = api.plan_ablation(prompt_file, request)
    if dry_run:
        return _print_plan(plan, stdout, json)
    return print_findings(
        lambda: api.ablate(plan, announce), ablation_json if json else None, print_ablation, stdout
    )


def _print_plan(plan: "AblationPlan", stdout: TextIO, json: bool) -> int:
    from rich.console import Console

    from evalkit.core.words import shorten
    from evalkit.report.terminal.printer import print_line, print_table

    forecast, rules = plan.forecast(), [(rule.line, plan.redactor.text(rule.text)) for rule in plan.rules]
    if json:
        print_json(asdict(forecast) | {"rules": [{"line": at, "text": text} for at, text in rules]}, stdout)
        return 0
    console = Console(file=stdout)
    print_line(console, plan.size)
    print_table(console, [(str(at), shorten(text, 100)) for at, text in rules], ["Line", "Rule"], figures=[0])
    print_line(console, forecast.sentence)
    print_line(console, "Nothing was run.")
    return 0
