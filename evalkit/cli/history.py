def history(*, last: int = 20, prune: int | None = None) -> None:
    """List past runs with what changed before each, its effect on the scores, and the flakiest cases.

    Args:
        last: How many of the latest runs to list.
        prune: In place of listing, delete all but this many of the latest runs.
    """
    from rich.console import Console

    from evalkit.api.history import prune_runs, read_history
    from evalkit.api.settings import load_settings
    from evalkit.core.words import plural
    from evalkit.report.terminal.history import print_history

    if prune is None:
        print_history(read_history(load_settings(), last), Console())
    else:
        print(f"Deleted {plural(len(prune_runs(load_settings(), prune)), 'run')}.")
