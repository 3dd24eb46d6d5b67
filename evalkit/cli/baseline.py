from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalkit.cli.options import Calling, Choosing, Output, Playing, Starting, request_of, settings_in
from evalkit.cli.output import Outlet
from evalkit.core.errors import UsageError


def baseline(
    *cases: Path,
    source: Annotated[str | None, Parameter(name="--from")] = None,
    add: bool = False,
    accept: str | None = None,
    no_traces: bool = False,
    baseline: Path | None = None,
    choosing: Choosing | None = None,
    playing: Playing | None = None,
    starting: Starting | None = None,
    calling: Calling | None = None,
    output: Output | None = None,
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
    outlet = Outlet(output)
    from evalkit.api.baseline import forecast_baseline, make_baseline, rescore_baseline

    options = settings_in(playing, calling) | {"cases": list(cases), "baseline": baseline}
    request = request_of(options, choosing, starting)
    if source and (add or (starting and starting != Starting())):
        raise UsageError("--from runs no agent, so it takes no --add, --resume, --retry-errors or --dry-run")
    if source:
        return outlet.verdict(rescore_baseline(source, request, keep_traces=not no_traces, accept=accept))
    if starting and starting.dry_run:
        return outlet.forecast(forecast_baseline(request, add=add))
    return outlet.verdict(make_baseline(request, add=add, keep_traces=not no_traces, accept=accept))
