from evalkit.cli.options import BaselineFolder, Gating, Output, request_of, settings_in
from evalkit.cli.output import Outlet


def merge(
    *runs: str, baseline: BaselineFolder = None, gating: Gating | None = None, output: Output | None = None
) -> int:
    """Join the shards of a run, and gate the whole.

    The shards' own gate settings stand unless others are given. Where an unsharded run would have gone on
    to further trials, this runs them.

    Args:
        runs: The folder or id of each shard's run.
    """
    outlet = Outlet(output)
    from evalkit.api.merge import merge_runs

    request = request_of(settings_in(gating) | {"baseline": baseline}, None)
    return outlet.verdict(merge_runs(runs, request))
