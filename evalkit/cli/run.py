from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from evalkit.cli.options import (
    BaselineFolder,
    Calling,
    Choosing,
    Gating,
    Output,
    Playing,
    Starting,
    request_of,
    settings_in,
)
from evalkit.cli.output import Outlet


def run(
    *cases: Path,
    choosing: Choosing | None = None,
    shard: Annotated[str | None, Parameter(group="Cases")] = None,
    playing: Playing | None = None,
    starting: Starting | None = None,
    calling: Calling | None = None,
    baseline: BaselineFolder = None,
    gating: Gating | None = None,
    output: Output | None = None,
) -> int:
    """Run the suite, score it, compare it with the baseline, and gate.

    Args:
        cases: Case files or folders (cases/).
        shard: Only this part of the suite, such as 2/8; `evalkit merge` joins the parts.
    """
    outlet = Outlet(output)
    from evalkit.api.dry_run import forecast
    from evalkit.api.run import run_suite

    options = settings_in(playing, calling, gating) | {"cases": list(cases), "baseline": baseline}
    request = request_of(options, choosing, starting, shard)
    if starting and starting.dry_run:
        return outlet.forecast(forecast(request))
    return outlet.verdict(run_suite(request))
