import sys
from pathlib import Path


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

    from rich.console import Console

    from evalkit.api.report import open_view, write_reports
    from evalkit.api.settings import load_settings
    from evalkit.cli.output import print_json
    from evalkit.report.summary import as_json
    from evalkit.report.terminal.run import print_summary

    view = open_view(load_settings(), run)
    write_reports(view, markdown=markdown, junit=junit, csv=csv)
    if json:
        print_json(as_json(view), sys.stdout)
    else:
        print_summary(view, Console())
    if open and view.report_path and not webbrowser.open(view.report_path.resolve().as_uri()):
        Console(stderr=True).print("No browser was found; open the report by its path.")
