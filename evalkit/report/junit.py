"""A run as JUnit XML: one test for each case, with failures and errors apart."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit.core.words import shorten
from evalkit.report.inert import escape_controls
from evalkit.report.view import CaseView, RunView

_MOST_LINES = 30


def as_junit(view: RunView) -> str:
    """One test for each case, with failures and errors apart."""
    verdict = view.decision.verdict
    suite = Element("testsuite", name="evalkit")
    for case in view.cases:
        if case.decision.change != "removed":
            _add_case(suite, case, view)
    # A floor or a stop can decide a run in which no case is red, and CI must not show that as all green.
    tag = "failure" if verdict == "fail" else "error"
    if verdict != "pass" and suite.find(f"*/{tag}") is None:
        test = SubElement(suite, "testcase", classname="evalkit.gate", name="verdict", time="0")
        _add_finding(test, tag, verdict, view.decision.reasons[0], list(view.decision.reasons))
    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "skipped": str(len(suite.findall("*/skipped"))),
        "time": f"{sum(result.seconds or 0 for result in view.run.results):.3f}",
    }
    suite.attrib |= totals
    root = Element("testsuites", totals, name="evalkit")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, case: CaseView, view: RunView) -> None:
    seconds = sum(result.seconds or 0 for result in case.record.results)
    test = SubElement(
        suite, "testcase", classname="evalkit", name=escape_controls(case.id), time=f"{seconds:.3f}"
    )
    if case.outcome == "pass" and not case.decision.blocking:
        return
    message = case.reason or case.decision.sentence or case.outcome
    result = case.telling
    lines = [case.decision.sentence, view.rerun_command(case.id)]
    lines += [
        f"{c.status} {c.name}: {c.reason}" for c in (result.checks if result else ()) if c.status != "pass"
    ]
    if case.outcome == "pass" and view.decision.verdict == "fail":
        _add_finding(test, "failure", "gate", message, lines)
    elif case.outcome != "fail":
        _add_finding(test, "error", "undecided", message, lines)
    elif excuse := view.excuse_for(case):
        _add_finding(test, "skipped", "not gated", f"{excuse}: {message}", lines)
    else:
        _add_finding(test, "failure", next(iter(case.kinds), "failed"), message, lines)


def _add_finding(test: Element, tag: str, kind: str, message: str, lines: list[str]) -> None:
    finding = SubElement(test, tag, type=kind, message=escape_controls(shorten(message, 500)))
    kept = [line[:2000] + "…" * (len(line) > 2000) for line in lines[:_MOST_LINES] if line]
    rest = [f"… and {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    finding.text = escape_controls("\n".join(kept + rest))
