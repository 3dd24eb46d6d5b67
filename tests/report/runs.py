"""Stored runs for the reports to read."""

import io
from datetime import UTC, date, datetime

from rich.console import Console

from evalkit.api.pipeline.finish import gate_run
from evalkit.core.case import Case, FailureRecord
from evalkit.core.message import Usage
from evalkit.core.result import CallPair, CaseResults, Check, Diagnosis, Result, Tally
from evalkit.core.run import (
    CaseDecision,
    Cause,
    Decision,
    Divergence,
    Explanation,
    JudgeSnapshot,
    Run,
    Snapshot,
    SnapshotChange,
)
from evalkit.core.settings import GateSettings
from evalkit.core.trace import Trace
from evalkit.report.exports import headline
from evalkit.report.view import RunView
from evalkit.secrets import Redactor
from evalkit.store import RunWriter, open_run, write_baseline

USAGE = Usage(input_tokens=900, output_tokens=100, cost=0.002)
STARTED = datetime(2026, 3, 14, 9, 30, tzinfo=UTC)
ANSWER = "😀 订单 A-1002 已退款，单号 RF-7731。"


def trace(answer="Done.", result='{"status": "delivered"}', tool="refund", amount=59.9, **fields):
    call = {"id": "1", "function": {"name": tool, "arguments": {"order_id": "A-1002", "amount": amount}}}
    messages = [
        {"role": "system", "content": "You help the customers of a shop."},
        {"role": "user", "content": "Refund order A-1002."},
        {"role": "assistant", "tool_calls": [call], "usage": USAGE, "seconds": 1.5},
        {"role": "tool", "tool_call_id": "1", "content": result},
        {"role": "assistant", "content": answer},
    ]
    return Trace(messages=messages, **fields)


def result(case, outcome="pass", trial=0, reason="the amount is wrong", **fields):
    check = Check("calls", outcome, reason if outcome != "pass" else "", "tools", step=1)
    diagnosis = Diagnosis("bad_arguments", reason, 1, "refund") if outcome == "fail" else None
    defaults = {"checks": (check,), "diagnosis": diagnosis, "steps": 2, "seconds": 2.0, "usage": USAGE}
    return Result(case, trial, outcome, **{"dimensions": {"tools": outcome}} | defaults | fields)


def trials(case, outcomes, **fields):
    """`outcomes` has a letter for each trial: p, f or e."""
    names = {"p": "pass", "f": "fail", "e": "error"}
    return [result(case, names[letter], trial, **fields) for trial, letter in enumerate(outcomes)]


def plain_decision(run):
    blocking = {
        case.id: CaseDecision(blocking=case.tally.passed < case.tally.trials) for case in run.cases.values()
    }
    outcomes = {each.outcome for each in run.results}
    verdict = "fail" if "fail" in outcomes else "inconclusive" if "error" in outcomes else "pass"
    return Decision(verdict=verdict, reasons=(f"The verdict is {verdict}.",), cases=blocking)


def store(root, results, *, cases=(), traces=None, decision=None, baseline=None, finish=True, **snapshot):
    """Writes a run under `root`. `traces` is a function from a result to its trace."""
    written = {case.id: case for case in cases}
    written |= {r.case: Case(id=r.case, input="Hello") for r in results if r.case not in written}
    planned = {
        case.id: CaseResults(
            case.id, "task", "scoring", case.tags, False, case.failure and case.failure.status
        )
        for case in written.values()
    }
    run = Run(Snapshot(**{"agent": "shop:agent", "started": STARTED} | snapshot), planned)
    with RunWriter.create(root / "reports" / "runs", run, list(written.values()), Redactor()) as writer:
        for each in results:
            writer.add(each, traces(each) if traces else None)
        decision = decision or plain_decision(run)
        if finish:
            writer.finish(decision, baseline and baseline.folder, headline(run))
        return RunView(writer.stored, decision, baseline, writer.stored.folder / "report.html")


def gated(root, results, baseline, **options):
    """A run with the verdict that the real gate gives it."""
    stored = store(root, results, baseline=baseline, **options).stored
    decision = gate_run(stored, baseline, GateSettings(gate="exact"), can_rerun=False)
    return RunView(stored, decision, baseline, stored.folder / "report.html")


def store_baseline(root, results, traces=None, **options):
    stored = store(root / "earlier", results, traces=traces, **options).stored
    write_baseline(root / "reports" / "baseline", stored.run, stored.trace, Redactor())
    return open_run(root / "reports" / "baseline")


def regression(root):
    """One case regressed, one fails as it always did, one errs, one passes, and one was removed."""
    earlier = [*trials("退款 it's", "ppppp"), *trials("known", "fffff"), *trials("gone", "p")]
    baseline = store_baseline(
        root, [*earlier, *trials("steady", "ppppp"), *trials("outage", "ppppp")], lambda _: trace("Refunded.")
    )
    pair = CallPair(
        "differs",
        'refund(order_id="A-1002", amount=59.9)',
        'refund(order_id="A-1002", amount=599)',
        *(1, "amount", "59.9", "599"),
    )
    start = ANSWER.index("RF-7731")
    checks = (
        Check("calls", "fail", "refund: amount should be 59.9, got 599", "tools", 1, "refund", pairs=(pair,)),
        Check(
            "identifiers", "fail", "RF-7731 is in no tool result", "hallucination", 2, span=(start, start + 7)
        ),
        Check("judge", "pass", "It says when the money arrives.", judged=True),
    )
    broken = {
        "checks": checks,
        "dimensions": {"tools": "fail", "hallucination": "fail", "completion": "pass"},
        "judge_usage": Usage(input_tokens=400, output_tokens=20),
    }
    results = [
        result("steady"),
        result("known", "fail", diagnosis=Diagnosis("loop", "asked again and again", 1, "get_order")),
        result("outage", "error", reason="the judge answered HTTP 500"),
        result("退款 it's", "fail", **broken),
        *(result("退款 it's", "fail", trial, purpose="rerun", **broken) for trial in (1, 2)),
    ]
    decision = Decision(
        verdict="fail",
        reasons=("退款 it's passed 5 of 5 and now 0 of 3.",),
        cases={
            "steady": CaseDecision("same", Tally(5)),
            "known": CaseDecision("same", Tally(0, 5)),
            "outage": CaseDecision("same", Tally(5)),
            "退款 it's": CaseDecision("regressed", Tally(5), True),
            "gone": CaseDecision("removed", Tally(1)),
        },
        explanation=Explanation(
            changes=[
                SnapshotChange(
                    subject="prompt", summary="1 line changed", diff=("-Look first.", "+Be quick.")
                )
            ],
            causes=[Cause(sentence="1 case now calls `refund` with another amount", cases=("退款 it's",))],
            divergences={
                "退款 it's": Divergence(trial=0, baseline_trial=0, step=1, before="59.9", now="599")
            },
        ),
    )
    known = FailureRecord(kind="loop", first_seen=date(2026, 3, 4), note="Seen in production.")
    return store(
        root,
        results,
        cases=[Case(id="退款 it's", tags=("退款", "$5 or $6")), Case(id="known", failure=known)],
        traces=lambda each: trace(ANSWER, amount=599) if each.case == "退款 it's" else trace(),
        decision=decision,
        baseline=baseline,
        judge=JudgeSnapshot(models=("judge-1",)),
        commit="1a2b3c4",
    )


def text_everywhere(root, text):
    """A run in which every field that a user or an agent controls holds `text`."""
    pair = CallPair("differs", text, text, 1, text, text, text)
    check = Check(
        text, "fail", text, text, 1, text, span=(0, 9), pairs=(pair,), scores={text: 1}, raw_reply=text
    )
    failed = Result(text, 0, "fail", {text: "fail"}, (check,), Diagnosis("loop", text, 1, text), steps=1)
    call = {"function": {"name": text, "arguments": text}}
    messages = [{"role": role, "content": text} for role in ("system", "user")]
    messages += [
        {"role": "assistant", "content": text, "name": text, "reasoning": text, "tool_calls": [call]}
    ]
    messages += [{"role": "tool", "content": text}]
    operation = {"name": text, "kind": text, "output": text}
    marked = Trace(messages=messages, state=text, ending="crash", ending_detail=text, operations=[operation])
    decision = Decision(
        verdict="fail",
        reasons=(text,),
        notes=(text,),
        cases={text: CaseDecision("regressed", Tally(1), True, text)},
        explanation=Explanation(
            changes=[SnapshotChange(subject=text, summary=text, diff=(text, "+" + text))],
            causes=[Cause(sentence=text, cases=(text,))],
            divergences={text: Divergence(trial=0, baseline_trial=0, step=1, before=text, now=text)},
        ),
    )
    return store(
        root,
        [failed],
        cases=[
            Case(id=text, tags=(text,), expect={"answer": text}, failure=FailureRecord(kind=text, note=text))
        ],
        traces=lambda _: marked,
        decision=decision,
        baseline=store_baseline(root, [result(text)], lambda _: marked),
        judge=JudgeSnapshot(models=(text,)),
        **dict.fromkeys(("agent", "model", "commit"), text),
        params={text: text},
    )


def printed(show, *arguments, **options):
    """What `show` writes to a console that is not a terminal."""
    console = Console(file=io.StringIO(), width=80, color_system=None)
    show(*arguments, console, **options)
    return console.file.getvalue()
