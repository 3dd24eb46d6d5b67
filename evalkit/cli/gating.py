"""The commands that end in a verdict: `run`, `baseline`, `score`, `diff` and `merge`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalkit.cli.options import (
    AgentOptions,
    BaselineFolder,
    CaseOptions,
    GateOptions,
    ModelOptions,
    OutputOptions,
    StartOptions,
    make_request,
    settings_in,
)
from evalkit.cli.output import RunOutput
from evalkit.errors import UsageError


def run(
    *cases: Path,
    case_options: CaseOptions | None = None,
    shard: Annotated[str | None, Parameter(group="Cases")] = None,
    agent_options: AgentOptions | None = None,
    start_options: StartOptions | None = None,
    model_options: ModelOptions | None = None,
    against: Annotated[str | None, Parameter(group="Gate")] = None,
    baseline: BaselineFolder = None,
    gate_options: GateOptions | None = None,
    output: OutputOptions | None = None,
) -> int:
    """Run the suite, score it, compare it with the baseline, and gate.

    Args:
        cases: Case files or folders (cases/).
        shard: Only this part of the suite, such as 2/8; `evalkit merge` joins the parts.
        against: Compare with the agent at this git ref, run beside yours. A branch means the merge base.
    """
    out = RunOutput(output or OutputOptions(), runs_agent=True)
    from evalkit.api.dry_run import forecast
    from evalkit.api.run import run_suite

    options = settings_in(agent_options, model_options, gate_options) | {
        "cases": list(cases),
        "baseline": baseline,
    }
    if against is not None and not against.strip():
        raise UsageError("--against needs a branch, a tag or a commit")
    request = replace(make_request(options, case_options, start_options, shard), against=against)
    if start_options and start_options.dry_run:
        return out.print_forecast(forecast(request))
    return out.print_verdict(run_suite(request))


def baseline(
    *cases: Path,
    source: Annotated[str | None, Parameter(name="--from")] = None,
    add: bool = False,
    accept: str | None = None,
    no_traces: bool = False,
    baseline: Path | None = None,
    case_options: CaseOptions | None = None,
    agent_options: AgentOptions | None = None,
    start_options: StartOptions | None = None,
    model_options: ModelOptions | None = None,
    output: OutputOptions | None = None,
) -> int:
    """Run several trials and keep them to compare with. With --case or --tag, renew only those cases.

    Trials that are worse than the old baseline's are not written, unless --accept gives a reason.

    Args:
        cases: Case files or folders (cases/).
        source: Score the traces of this run, or of the baseline itself, and run no agent.
        add: Pool the new trials with those that the baseline has.
        accept: Write the baseline even if it is worse than the old one, and store this reason with it.
        no_traces: Keep only the results.
        baseline: The folder to write (reports/baseline).
    """
    out = RunOutput(output or OutputOptions(), runs_agent=True)
    from evalkit.api.baseline import forecast_baseline, make_baseline, rescore_baseline

    options = settings_in(agent_options, model_options) | {"cases": list(cases), "baseline": baseline}
    request = make_request(options, case_options, start_options)
    if source and (add or (start_options and start_options != StartOptions())):
        raise UsageError("--from runs no agent, so it takes no --add, --resume, --retry-errors or --dry-run")
    if source:
        return out.print_verdict(rescore_baseline(source, request, keep_traces=not no_traces, accept=accept))
    if start_options and start_options.dry_run:
        return out.print_forecast(forecast_baseline(request, add=add))
    return out.print_verdict(make_baseline(request, add=add, keep_traces=not no_traces, accept=accept))


def score(
    *sources: Annotated[str, Parameter(required=True)],
    cases: Annotated[list[Path] | None, Parameter(group="Cases")] = None,
    case_options: CaseOptions | None = None,
    model_options: ModelOptions | None = None,
    baseline: BaselineFolder = None,
    gate_options: GateOptions | None = None,
    output: OutputOptions | None = None,
) -> int:
    """Score recorded traces or an earlier run, and gate.

    Args:
        sources: Trace files, folders of them, or runs.
        cases: A case file or folder. With none that fits, only the checks that need no case are made.
    """
    out = RunOutput(output or OutputOptions())
    from evalkit.api.score import score_traces

    request = make_request(
        settings_in(model_options, gate_options) | {"cases": cases, "baseline": baseline}, case_options
    )
    return out.print_verdict(score_traces(sources, request))


def diff(
    old: str, new: str, /, *, gate_options: GateOptions | None = None, output: OutputOptions | None = None
) -> int:
    """Compare and gate two runs, or a baseline and a run.

    Args:
        old: A baseline's or a run's folder, or a run's id.
        new: The run to gate against it.
    """
    out = RunOutput(output or OutputOptions())
    from evalkit.api.diff import diff_runs

    return out.print_verdict(diff_runs(old, new, make_request(settings_in(gate_options), None)))


def merge(
    *runs: str,
    baseline: BaselineFolder = None,
    gate_options: GateOptions | None = None,
    output: OutputOptions | None = None,
) -> int:
    """Join the shards of a run, and gate the whole.

    The shards' own gate settings stand unless others are given. Where an unsharded run would have gone on
    to further trials, this runs them.

    Args:
        runs: The folder or id of each shard's run.
    """
    out = RunOutput(output or OutputOptions())
    from evalkit.api.merge import merge_runs

    request = make_request(settings_in(gate_options) | {"baseline": baseline}, None)
    return out.print_verdict(merge_runs(runs, request))
