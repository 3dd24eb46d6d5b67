from evalkit.cli.options import Gating, Output, request_of, settings_in
from evalkit.cli.output import Outlet


def diff(old: str, new: str, /, *, gating: Gating | None = None, output: Output | None = None) -> int:
    """Compare and gate two runs, or a baseline and a run.

    Args:
        old: A baseline's or a run's folder, or a run's id.
        new: The run to gate against it.
    """
    outlet = Outlet(output)
    from evalkit.api.diff import diff_runs

    return outlet.verdict(diff_runs(old, new, request_of(settings_in(gating), None)))
