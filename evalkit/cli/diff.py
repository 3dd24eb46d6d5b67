from evalkit.cli.options import Gating, Output, settings_in
from evalkit.cli.output import print_verdict


def diff(old: str, new: str, /, *, gating: Gating | None = None, output: Output | None = None) -> int:
    """Compare and gate two runs, or a baseline and a run.

    Args:
        old: A baseline's or a run's folder, or a run's id.
        new: The run to gate against it.
    """
    from evalkit.api.diff import diff_runs
    from evalkit.api.settings import load_settings

    return print_verdict(lambda: diff_runs(old, new, load_settings(**settings_in(gating))), output)
