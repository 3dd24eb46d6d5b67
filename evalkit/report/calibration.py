"""How well judges agree with the labels, for the terminal and as JSON."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console

from evalkit.judge.calibration import Calibration, Floors, JudgedLabel, compare_judges, overall_verdict
from evalkit.report.formatting import amount
from evalkit.report.terminal import STYLES, print_line, print_table
from evalkit.text.words import percent, plural, shorten

_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "agreement": ("Agreement", percent),
    "kappa": ("Kappa", "{:.2f}".format),
    "false_pass_rate": ("False passes, of labelled fails", percent),
    "false_fail_rate": ("False fails, of labelled passes", percent),
}
_MOST_LISTED = 20


def calibration_json(calibrations: Sequence[Calibration], floors: Floors) -> dict[str, Any]:
    return {
        "verdict": overall_verdict(calibrations, floors),
        "judges": [_judge_json(calibration, floors) for calibration in calibrations],
        "comparisons": [asdict(comparison) for comparison in compare_judges(calibrations)],
    }


def _judge_json(calibration: Calibration, floors: Floors) -> dict[str, Any]:
    figures = {name: getattr(calibration.confusion, name) for name in _FIGURES}
    return {
        "name": calibration.name,
        "verdict": calibration.verdict(floors),
        "labels": len(calibration.opinions),
        "confusion": asdict(calibration.confusion) | {"errors": len(calibration.errors)},
        **{name: figure and asdict(figure) for name, figure in figures.items()},
        "usage": calibration.usage and calibration.usage.model_dump(),
        "disagreements": [_opinion_json(opinion) for opinion in calibration.disagreements],
        "errors": [_opinion_json(opinion) for opinion in calibration.errors],
    }


def _opinion_json(opinion: JudgedLabel) -> dict[str, Any]:
    label = opinion.on.label
    said = {"verdict": opinion.verdict, "reason": opinion.reason, "raw_reply": opinion.raw_reply}
    return {"id": label.id, "where": opinion.on.where, "label": label.label, "note": label.note, **said}


def print_calibration(calibrations: Sequence[Calibration], floors: Floors, console: Console) -> None:
    for calibration in calibrations:
        _print_opinions(f"Where {calibration.name} disagrees", calibration.disagreements, console)
        _print_opinions(f"Where {calibration.name} gave no verdict", calibration.errors, console)
    for calibration in calibrations:
        _print_figures(calibration, console)
    for each in compare_judges(calibrations):
        finding = "a real difference" if each.p_value < 0.05 else "which may be chance"
        print_line(
            console,
            f"Only {each.first} is right on {each.only_first_right}, and only {each.second} on "
            f"{each.only_second_right}: {finding} (p = {each.p_value:.2g}).\n",
        )
    for calibration in calibrations:
        standing = calibration.verdict(floors)
        if standing != "pass" or floors != Floors():
            verdict = (standing.upper(), f"bold {STYLES[standing]}")
            print_line(console, verdict, f"  {calibration.name} {_why(calibration, floors)}")


def _why(calibration: Calibration, floors: Floors) -> str:
    asked = " and ".join(f"{name} {floor:g}" for name, floor in asdict(floors).items() if floor is not None)
    match calibration.verdict(floors):
        case "pass":
            return f"reaches {asked}."
        case "fail":
            return f"falls short of {asked}."
        case _ if calibration.errors:
            return f"gave no verdict on {plural(len(calibration.errors), 'label')}."
        case _:
            return "has no kappa, which needs labels of both kinds."


def _print_opinions(title: str, opinions: Sequence[JudgedLabel], console: Console) -> None:
    if not opinions:
        return
    print_line(console, (title, "bold"))
    for opinion in opinions[:_MOST_LISTED]:
        label = opinion.on.label
        kind = "error" if opinion.verdict == "error" else f"false {opinion.verdict}"
        print_line(
            console, "  ", (kind, "yellow"), f"  {shorten(label.id)}", (f"  {opinion.on.where}", "dim")
        )
        for who, text in (("judge", opinion.reason), ("reply", opinion.raw_reply), ("label", label.note)):
            if text:
                print_line(console, (f"    {who}: ", "dim"), shorten(text, 400))
    if len(opinions) > _MOST_LISTED:
        print_line(console, f"  and {len(opinions) - _MOST_LISTED} more; --json lists them all")
    print_line(console)


def _print_figures(calibration: Calibration, console: Console) -> None:
    counts, labels = calibration.confusion, len(calibration.opinions)
    print_line(console, (calibration.name, "bold"), f": {counts.total} of {plural(labels, 'label')} judged")
    matrix = [
        ["labelled pass", str(counts.true_pass), str(counts.false_fail)],
        ["labelled fail", str(counts.false_pass), str(counts.true_fail)],
    ]
    print_table(console, matrix, ["", "judged pass", "judged fail"], figures=(1, 2))
    print_line(console)
    rows = [
        [title, spell(figure.value), f"{spell(figure.low)} to {spell(figure.high)}"]
        if (figure := getattr(counts, name))
        else [title, "unknown", ""]
        for name, (title, spell) in _FIGURES.items()
    ]
    print_table(console, rows, ["", "value", "95% interval"], figures=(1,))
    if usage := calibration.usage:
        print_line(
            console, f"The judge used {usage.total_tokens:,} tokens; cost {amount('cost', usage.cost)}."
        )
    if calibration.digest and not calibration.counts_as_calibrated:
        needs = "a verdict on every label" if calibration.errors else "labels of both kinds"
        print_line(console, f"Reports will not call this judge calibrated: that needs {needs}.")
    print_line(console)
