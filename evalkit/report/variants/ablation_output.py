"""An ablation in the terminal and as a page."""

from rich.console import Console

from evalkit.core.files import shown
from evalkit.core.words import plural, shorten
from evalkit.report.html.run import render_page
from evalkit.report.terminal.printer import STYLES, print_line
from evalkit.report.variants.ablation import Ablation, RuleView
from evalkit.report.variants.variant import passes_text

_MOST_PRINTED = 8
_MOST_ON_THE_PAGE = 50


def print_ablation(ablation: Ablation, console: Console) -> None:
    for view in ablation.rules:
        _print_rule(view, ablation, console)
    print_line(console)
    for note in ablation.notes:
        print_line(console, note)
    print_line(console, (f"{ablation.prompt_name}, {ablation.headline}", "bold"))
    print_line(console, ("Report: ", "bold"), shown(ablation.report_path))


def ablation_page(ablation: Ablation) -> str:
    return render_page(
        "ablation.html",
        styles=["variants.css"],
        ablation=ablation,
        passes_text=passes_text,
        most=_MOST_ON_THE_PAGE,
    )


def _print_rule(view: RuleView, ablation: Ablation, console: Console) -> None:
    rule, effect = view.rule, view.effect
    cost = "tokens unknown" if rule.tokens is None else f"{plural(rule.tokens, 'token')} a request"
    print_line(console)
    finding = (effect.finding.upper(), f"bold {STYLES.get(effect.finding, '')}")
    print_line(console, finding, (f"  line {rule.line}, {cost}", "dim"))
    print_line(console, (f"  {shorten(rule.text, 200)}", "bold"))
    print_line(console, f"  {view.sentence}")
    for title, names in (("depends on it", effect.dependents), ("not proven", effect.suspects)):
        for name in names[:_MOST_PRINTED]:
            counts = (
                f"passed {passes_text(ablation.tallies[name])}, and {passes_text(view.tallies[name])} without"
            )
            print_line(console, (f"    {title}: ", "dim"), f"{shorten(name)} {counts}")
        if len(names) > _MOST_PRINTED:
            print_line(console, f"    and {len(names) - _MOST_PRINTED:,} more")
