"""The commands that look after a project and its runs: `init`, `check`, `report`, `show` and `history`."""

import shlex
import sys
from pathlib import Path

from rich.console import Console

from evalkit.cli.output import print_json
from evalkit.files.disk import display_path
from evalkit.text.words import plural


def init(folder: Path = Path(), /, *, agent: str | None = None, github: bool = False) -> None:
    """Set a folder up for evalkit. It overwrites nothing, and has git ignore .env.

    A new folder gets a starter project that runs at once, with no key. An existing project gets only
    its settings and a first case.

    Args:
        folder: Where to write it (the current folder).
        agent: Your agent: module:object, file.py:object, "cmd:PROGRAM {input}", or a URL.
        github: Also write a GitHub Actions workflow.
    """
    from evalkit.api.init import start_project

    started = start_project(folder, agent=agent, github=github)
    if started.was_set_up:
        print("This folder already has evalkit settings, so it needs no starter.")
    for file in started.written:
        print(f"wrote  {folder / file}")
    for file in started.kept:
        print(f"kept   {folder / file} (already there)")
    if started.ignored_env:
        print(f"added  .env to {folder / '.gitignore'}")
    if started.needs_agent:
        print("Name your agent in evalkit.toml. To try a starter with no key first: evalkit init my-evals")
    if github:
        print("The workflow installs requirements.txt: list evalkit there, as evalkit-agents @ git+URL.")
        print("Give the repository the secret OPENAI_API_KEY and, unless you use OpenAI, OPENAI_BASE_URL.")
    print("Next: " + ("" if folder == Path() else f"cd {shlex.quote(str(folder))} && ") + "evalkit run")


def check(*cases: Path, agent: str | None = None, schema: bool = False) -> int:
    """List every problem in the settings and the cases, without calling a model.

    Args:
        cases: Case files or folders. Unless told, those in the settings.
        agent: The agent whose tool definitions the cases are checked against.
        schema: Print the JSON Schema of the case format, for editors, and check nothing.
    """
    from evalkit.text.jsontext import to_json

    if schema:
        from evalkit.suite.suite import case_schema

        print(to_json(case_schema(), indent=2))
        return 0

    from evalkit.api.check import check_suite
    from evalkit.api.settings import load_settings

    suite = check_suite(load_settings(cases=cases, agent=agent))
    print(f"{plural(len(suite.cases), 'case')}, no problems.")
    return 0


def report(
    run: str | None = None,
    /,
    *,
    open: bool = False,
    markdown: Path | None = None,
    junit: Path | None = None,
    csv: Path | None = None,
    json: bool = False,
) -> None:
    """Write a run's report again, and print its summary.

    Args:
        run: A run's folder, its id or the start of its id. The latest, unless named.
        open: Open the report in a browser.
        markdown: Also write a pull-request comment to this file.
        junit: Also write JUnit XML to this file.
        csv: Also write a row for each trial to this file.
        json: Print one JSON object in place of the summary.
    """
    import webbrowser

    from evalkit.api.report import open_view, write_reports
    from evalkit.api.settings import load_settings
    from evalkit.report.exports import as_json
    from evalkit.report.terminal import print_summary

    view = open_view(load_settings(), run)
    write_reports(view, markdown=markdown, junit=junit, csv=csv)
    if json:
        print_json(as_json(view), sys.stdout)
    else:
        print_summary(view, Console())
    if open and view.report_path and not webbrowser.open(view.report_path.resolve().as_uri()):
        Console(stderr=True).print("No browser was found; open the report by its path.")


def show(case: str, *, run: str | None = None, trial: int | None = None, full: bool = False) -> None:
    """Print what the agent did in one case, step by step, and the checks on it.

    Args:
        case: The case's id.
        run: A run's id or folder, or a baseline's folder. Unless named, the latest run that has the case.
        trial: Which trial, from 0. Unless named, the first that went wrong.
        full: Cut nothing, however long.
    """

    from evalkit.api.history import find_trial
    from evalkit.api.settings import load_settings
    from evalkit.report.terminal import print_line
    from evalkit.report.trial import print_trial

    found, console = find_trial(load_settings(), case, run, trial), Console()
    print_trial(found.result, found.trace, console, full=full)
    results = found.stored.run.cases[case].results
    if len(results) > 1:
        trials = ", ".join(f"{result.trial} {result.outcome}" for result in results)
        print_line(console, ("\nTrials", "bold"), f" (--trial N): {trials}")
    print_line(console, (f"From {display_path(found.stored.folder)}", "dim"))


def history(*, last: int = 20, prune: int | None = None) -> None:
    """List past runs with what changed before each, its effect on the scores, and the flakiest cases.

    Args:
        last: How many of the latest runs to list.
        prune: In place of listing, delete all but this many of the latest runs.
    """

    from evalkit.api.history import prune_runs, read_history
    from evalkit.api.settings import load_settings
    from evalkit.report.history import print_history

    if prune is None:
        print_history(read_history(load_settings(), last), Console())
    else:
        print(f"Deleted {plural(len(prune_runs(load_settings(), prune)), 'run')}.")
