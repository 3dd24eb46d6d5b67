"""Lines, tables and sections in the terminal. No text is read as markup, an escape or a command."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from evalkit.report.inert import escape_controls, for_log

STYLES = {
    **dict.fromkeys(("pass", "improved", "better", "needed"), "green"),
    **dict.fromkeys(("fail", "regressed", "worse", "harmful"), "red"),
    **dict.fromkeys(("error", "inconclusive", "warn", "suspect", "flaky", "unclear"), "yellow"),
    "replayed": "cyan",
}


def print_line(console: Console, *parts: str | tuple[str, str]) -> None:
    """Each part is text, or text and its style. Long lines are left whole, so that paths can be copied."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text.assemble(*((for_log(text), style) for text, style in styled))
    # Two parts that are harmless apart could still make a command together.
    safe = for_log(line.plain)
    console.print(line if safe == line.plain else Text(safe), soft_wrap=True)


def print_table(
    console: Console,
    rows: Iterable[Sequence[str]],
    headers: Sequence[str] = (),
    *,
    figures: Iterable[int] = (),
) -> None:
    """The columns numbered in `figures` are set to the right."""
    from tabulate import tabulate

    cells = [[for_log(" ".join(cell.split())) for cell in row] for row in rows]
    if not cells:
        return
    right = set(figures)
    table = tabulate(
        cells,
        [escape_controls(header) for header in headers],
        tablefmt="simple" if headers else "plain",
        disable_numparse=True,
        colalign=["right" if column in right else "left" for column in range(len(cells[0]))],
    )
    for number, line in enumerate(table.split("\n")):
        print_line(console, (line, "dim" if headers and number < 2 else ""))
