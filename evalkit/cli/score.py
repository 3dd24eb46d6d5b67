from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalkit.cli.options import BaselineFolder, Calling, Choosing, Gating, Output, request_of, settings_in
from evalkit.cli.output import Outlet


def score(
    *sources: Annotated[str, Parameter(required=True)],
    cases: Annotated[list[Path] | None, Parameter(group="Cases")] = None,
    choosing: Choosing | None = None,
    calling: Calling | None = None,
    baseline: BaselineFolder = None,
    gating: Gating | None = None,
    output: Output | None = None,
) -> int:
    """Score recorded traces or an earlier run, and gate.

    Args:
        sources: Trace files, folders of them, or runs.
        cases: A case file or folder. With none that fits, only the checks that need no case are made.
    """
    outlet = Outlet(output)
    from evalkit.api.score import score_traces

    request = request_of(settings_in(calling, gating) | {"cases": cases, "baseline": baseline}, choosing)
    return outlet.verdict(score_traces(sources, request))
