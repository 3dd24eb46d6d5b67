"""A small run with every kind of field set, for the tests of the store."""

from datetime import UTC, datetime

from evalkit.core.case import Case
from evalkit.core.message import Usage
from evalkit.core.result import CallPair, CaseResults, Check, Diagnosis, Result, Tally
from evalkit.core.run import CaseDecision, Decision, Run, Snapshot
from evalkit.core.trace import Trace
from evalkit.secrets import Redactor
from evalkit.stats.intervals import Estimate
from evalkit.store import RunSetup, RunWriter

PROMPT = "You are the shop's helper. 请简短回答。"
TOOLS = [{"name": "get_order", "description": "Looks an order up.", "parameters": {"type": "object"}}]
USAGE = Usage(input_tokens=900, output_tokens=80, cached_tokens=100, cost=0.0012)
CASES = (
    Case(id="退款", input="Refund A-1", tags=["refunds"], critical=True, expect={"tools": ["get_order"]}),
    Case(id="007", input={"q": 1}, expect={"answer": "ok"}, failure={"first_seen": "2026-03-14"}),
)
DECISION = Decision(
    verdict="fail",
    reasons=("007 regressed",),
    cases={"退款": CaseDecision("same"), "007": CaseDecision("regressed", Tally(5), True, "now 1 of 2")},
    difference=Estimate(-0.25, -0.5, 0.0),
)


def trace(answer="ok", *, prompt=PROMPT, call_id="call_1", seconds=None, **fields):
    messages = [
        {"role": "system", "content": prompt},
        {"role": "user", "content": "Refund A-1"},
        {"role": "assistant", "tool_calls": [{"id": call_id, "name": "get_order", "args": {"id": "A-1"}}]},
        {"role": "tool", "tool_call_id": call_id, "content": "paid"},
        {"role": "assistant", "content": answer, "model": "small", "seconds": seconds},
    ]
    return Trace(messages=messages, tools=TOOLS, usage=USAGE, seconds=seconds, **fields)


def passed(case_id, trial=0, seconds=1.5, **fields):
    checks = (Check("answer", "pass"),)
    return Result(
        case_id,
        trial,
        "pass",
        {"completion": "pass"},
        checks,
        steps=2,
        seconds=seconds,
        usage=USAGE,
        **fields,
    )


def failed(case_id, trial=0, reason="wanted ok"):
    pairs = (CallPair("missing", expected="refund()"),)
    check = Check("answer", "fail", reason, step=2, span=(0, 2), pairs=pairs, scores={"recall": 0.5})
    return Result(case_id, trial, "fail", {"completion": "fail"}, (check,), Diagnosis("drifted", reason, 2))


def planned(cases=CASES):
    snapshot = Snapshot(
        agent="bot:agent", trials=2, commit="abc1234", started=datetime(2026, 3, 14, tzinfo=UTC)
    )
    return Run(snapshot, {c.id: CaseResults(c.id, "1234abcd", "5678abcd", c.tags, c.critical) for c in cases})


def start(runs_folder, cases=CASES, redactor=None):
    return RunWriter.create(
        runs_folder, planned(cases), cases, redactor or Redactor(), RunSetup(cases=["cases"])
    )


def finished(runs_folder):
    with start(runs_folder) as writer:
        writer.add(failed("007", 1), trace("不行", state={"paid": True}))
        for case_id, trial in (("退款", 1), ("退款", 0), ("007", 0)):
            writer.add(passed(case_id, trial), trace(seconds=1.5))
        writer.update(writer.stored.run.snapshot.model_copy(update=writer.observed()))
        writer.finish(DECISION, runs_folder / "baseline", {"pass_rate": 0.75})
    return writer.stored


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def no_traces(*_):
    return None
