"""An ablation: what leaving out each rule of a prompt did, as JSON, in the terminal and as a page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rich.console import Console

from evalkit.core.result import Tally
from evalkit.core.settings import GateSettings
from evalkit.files.disk import display_path
from evalkit.gate.variants import Effect, rule_effects, tallies_of
from evalkit.report.figures import Figures
from evalkit.report.formatting import passes
from evalkit.report.html import side_by_side
from evalkit.report.html.page import render_page
from evalkit.report.html.side_by_side import SideBySide, side_by_side_data
from evalkit.report.terminal import STYLES, print_line
from evalkit.report.variant import Variant, difference_text, passes_text
from evalkit.text.words import percent, plural, shorten

_MOST_PRINTED = 8
_MOST_ON_THE_PAGE = 50
_COUNTED = {
    "needed": "needed",
    "harmful": "harmful",
    "unclear": "unclear",
    "no effect": "with no effect seen",
    "inconclusive": "inconclusive",
}


@dataclass(frozen=True)
class LeftOut:
    """A rule, and the run without it."""

    line: int
    text: str
    variant: Variant
    # What the rule adds to each request. None: unknown.
    tokens: int | None


@dataclass(frozen=True)
class RuleView:
    rule: LeftOut
    effect: Effect
    tallies: dict[str, Tally]

    @property
    def sentence(self) -> str:
        effect, variant = self.effect, self.rule.variant
        if effect.finding == "inconclusive":
            return (
                " ".join(variant.doubts)
                or variant.errors_text
                or "Errors with the whole prompt leave it open."
            )
        if effect.finding != "no effect":
            moved = f"Without it the pass rate moves by {difference_text(effect.difference)}."
            if effect.finding == "needed" and effect.hindered:
                return (
                    f"{moved} It cuts both ways: it also holds back {plural(len(effect.hindered), 'case')}."
                )
            return moved + " That may be chance; more --trials would tell." * (effect.finding == "unclear")
        if effect.detectable is None:
            return "Without it no case stops passing."
        fall = (
            "Any fall" if effect.detectable >= 1 else f"A fall of up to {effect.detectable * 100:.0f} points"
        )
        return f"Without it nothing clearly moves. {fall}, spread over the cases, could have been missed."


@dataclass
class Ablation:
    prompt_name: str
    whole: Variant
    left_out: Sequence[LeftOut]
    settings: GateSettings
    report_path: Path

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """Each case's tally with the whole prompt."""
        return _tallies(self.whole)

    @cached_property
    def figures(self) -> Figures:
        return _figures(self.whole)

    @cached_property
    def rules(self) -> list[RuleView]:
        """Each rule with its effect, in the prompt's order."""
        tallies = [_tallies(rule.variant) for rule in self.left_out]
        sound = [place for place, rule in enumerate(self.left_out) if not rule.variant.doubts]
        found = dict(
            zip(sound, rule_effects(self.tallies, [tallies[at] for at in sound], self.settings), strict=True)
        )
        return [
            RuleView(rule, found.get(place, Effect("inconclusive")), tallies[place])
            for place, rule in enumerate(self.left_out)
        ]

    @property
    def is_inconclusive(self) -> bool:
        return any(view.effect.finding == "inconclusive" for view in self.rules)

    @property
    def trials(self) -> int:
        return len(self.whole.results) + sum(len(rule.variant.results) for rule in self.left_out)

    @property
    def headline(self) -> str:
        counts = Counter[str](view.effect.finding for view in self.rules)
        parts = [f"{counts[finding]} {words}" for finding, words in _COUNTED.items() if counts[finding]]
        return f"{plural(len(self.rules), 'rule')}: {', '.join(parts)}"

    @property
    def notes(self) -> list[str]:
        rate = f"{percent(self.figures.pass_rate or 0)} of trials pass ({passes(self.figures.tally)})"
        notes = [
            f"With the whole prompt, {'the pass rate is not decided' if self.figures.undecided else rate}. "
            f"{plural(len(self.tallies), 'case')}, {plural(self.trials, 'trial')} in all."
        ]
        if self.whole.errors_text:
            notes.append(f"With the whole prompt, {self.whole.errors_text}")
        if hopeless := sum(not tally.passed and not tally.errors for tally in self.tallies.values()):
            notes.append(f"{plural(hopeless, 'case')} never passed with it, and so can depend on no rule.")
        idle = [view.rule.tokens for view in self.rules if view.effect.finding == "no effect"]
        if idle and None not in idle:
            notes.append(
                f"The rules with no effect seen add {sum(filter(None, idle)):,} tokens to each request."
            )
        if idle:
            notes.append(
                "No effect means none on these cases: a rule may cover what no case asks, or be covered by "
                "another rule. Remove one at a time."
            )
        return notes


def ablation_json(ablation: Ablation) -> dict[str, Any]:
    """What is unknown is null."""
    return {
        "verdict": "inconclusive" if ablation.is_inconclusive else "complete",
        "prompt": ablation.prompt_name,
        "notes": ablation.notes,
        "report": display_path(ablation.report_path),
        "run": ablation.whole.folder,
        "pass_rate": ablation.figures.pass_rate,
        "trials": ablation.trials,
        "rules": [_rule_json(view, ablation) for view in ablation.rules],
    }


def _rule_json(view: RuleView, ablation: Ablation) -> dict[str, Any]:
    rule, effect = view.rule, view.effect

    def cases(names: Sequence[str]) -> list[dict[str, Any]]:
        return [
            {"id": name, "with": asdict(ablation.tallies[name]), "without": asdict(view.tallies[name])}
            for name in names
        ]

    return {
        "line": rule.line,
        "text": rule.text,
        "finding": effect.finding,
        "reason": view.sentence,
        "run": rule.variant.folder,
        "pass_rate": _figures(rule.variant).pass_rate,
        "difference": asdict(effect.difference) if effect.difference else None,
        "detectable_drop": effect.detectable,
        "tokens": rule.tokens,
        "dependents": cases(effect.dependents),
        "hindered": cases(effect.hindered),
        "suspects": cases(effect.suspects),
    }


def _tallies(variant: Variant) -> dict[str, Tally]:
    return tallies_of(variant.stored.run, variant.stored.run.cases) if variant.stored else {}


def _figures(variant: Variant) -> Figures:
    return Figures(variant.stored.run.cases.values() if variant.stored else ())


def print_ablation(ablation: Ablation, console: Console) -> None:
    for view in ablation.rules:
        _print_rule(view, ablation, console)
    print_line(console)
    for note in ablation.notes:
        print_line(console, note)
    print_line(console, (f"{ablation.prompt_name}, {ablation.headline}", "bold"))
    print_line(console, ("Report: ", "bold"), display_path(ablation.report_path))


def ablation_page(ablation: Ablation) -> str:
    views = {
        (rule.line, case): SideBySide(case, (ablation.whole, rule.variant), str(rule.line))
        for rule, effect in ((view.rule, view.effect) for view in ablation.rules)
        for cases in (effect.dependents, effect.hindered, effect.suspects)
        for case in cases[:_MOST_ON_THE_PAGE]
    }
    return render_page(
        "ablation.html",
        styles=side_by_side.STYLES,
        scripts=side_by_side.SCRIPTS,
        data=side_by_side_data(list(views.values()), ablation.report_path),
        views=views,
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
    moved = {
        "depends on it": effect.dependents,
        "better without it": effect.hindered,
        "not proven": effect.suspects,
    }
    for title, names in moved.items():
        for name in names[:_MOST_PRINTED]:
            counts = (
                f"passed {passes_text(ablation.tallies[name])}, and {passes_text(view.tallies[name])} without"
            )
            print_line(console, (f"    {title}: ", "dim"), f"{shorten(name)} {counts}")
        if len(names) > _MOST_PRINTED:
            print_line(console, f"    and {len(names) - _MOST_PRINTED:,} more")
