def show(case: str, *, run: str | None = None, trial: int | None = None, full: bool = False) -> None:
    """Print what the agent did in one case, step by step, and the checks on it.

    Args:
        case: The case's id.
        run: A run's id or folder, or a baseline's folder. Unless named, the latest run that has the case.
        trial: Which trial, from 0. Unless named, the first that went wrong.
        full: Cut nothing, however long.
    """
    from rich.console import Console

    from evalkit.api.settings import load_settings
    from evalkit.api.show import find_trial
    from evalkit.core.files import shown
    from evalkit.report.terminal.printer import print_line
    from evalkit.report.terminal.trial import print_trial

    found, console = find_trial(load_settings(), case, run, trial), Console()
    print_trial(found.result, found.trace, console, full=full)
    results = found.stored.run.cases[case].results
    if len(results) > 1:
        trials = ", ".join(f"{result.trial} {result.outcome}" for result in results)
        print_line(console, ("\nTrials", "bold"), f" (--trial N): {trials}")
    print_line(console, (f"From {shown(found.stored.folder)}", "dim"))
