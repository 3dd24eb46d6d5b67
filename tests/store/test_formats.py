"""The samples are what version 1 wrote. They are never regenerated: a new version adds its own."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.core.case import Case, Expect
from evalkit.core.masked import KeptChecks, MaskedTrace
from evalkit.core.message import Message, Usage
from evalkit.core.result import CallPair, Check, Diagnosis, Result, Tally
from evalkit.core.run import CaseDecision, Decision, Explanation, JudgeSnapshot, Snapshot, SnapshotChange
from evalkit.core.trace import Ending, Operation, Trace
from evalkit.errors import UsageError
from evalkit.judge.calibration import StoredCalibration, read_calibrations, save_calibrations
from evalkit.judge.labels import Label, label_files, read_labels, save_labels
from evalkit.llm.recording_files import RecordingFiles
from evalkit.llm.request import HttpReply, ModelRequest
from evalkit.secrets import Redactor
from evalkit.stats.intervals import Estimate
from evalkit.store import open_run, write_baseline
from evalkit.store.records import dump_trial, load_trial
from evalkit.traces.shapes import decode_json
from tests.support.stored import CASES, DECISION, finished, no_traces, planned, start
from tests.support.values import json_values

SAMPLES = Path(__file__).parent / "samples"


def test_version_1_of_a_run_and_of_a_baseline_still_read(tmp_path):
    now, run, baseline = finished(tmp_path), open_run(SAMPLES / "run-1"), open_run(SAMPLES / "baseline-1")
    assert (run.run, run.decision, tuple(run.cases.values())) == (now.run, DECISION, CASES)
    assert baseline.run.cases["007"].results == [replace(r, checks=()) for r in now.run.cases["007"].results]
    assert run.trace("007", 1) == baseline.trace("007", 1) == now.trace("007", 1) is not None


@pytest.mark.parametrize("kind", ["run", "baseline"])
def test_a_newer_version_is_refused_by_name(tmp_path, kind):
    manifest = shutil.copytree(SAMPLES / f"{kind}-1", tmp_path / kind) / f"{kind}.json"
    manifest.write_bytes(manifest.read_bytes().replace(b'"version": 1', b'"version": 3, "novel": 1'))
    with pytest.raises(UsageError, match=f"evalkit-{kind} version 3 is newer than this evalkit"):
        open_run(manifest.parent)


def test_version_1_of_labels_and_of_a_calibration_still_read():
    [filed] = read_labels(label_files(SAMPLES / "judges-1"))
    assert (filed.label.label, filed.label.note, filed.label.trace.answer) == (
        "fail",
        "没有说何时到账",
        "Done.",
    )
    assert read_calibrations(SAMPLES / "judges-1") == {
        "9f2c41d07a6be315": StoredCalibration(
            rubric="completion", models=("qwen-plus",), labels=40, kappa=0.8
        )
    }


@pytest.mark.parametrize(
    ("kind", "read"), [("label", lambda at: read_labels(label_files(at))), ("calibration", read_calibrations)]
)
def test_newer_labels_and_calibrations_are_refused_by_name(tmp_path, kind, read):
    for sample in (SAMPLES / "judges-1").iterdir():
        (tmp_path / sample.name).write_bytes(sample.read_bytes().replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(UsageError, match=f"{kind} version 2 is newer than this evalkit"):
        read(tmp_path)


def maybe(strategy):
    return st.none() | strategy


def few(strategy):
    return st.lists(strategy, max_size=2).map(tuple)


text = st.text(max_size=8)
names = st.text("ab_.退", min_size=1, max_size=8)
counts = st.integers(0, 10**6)
amounts = st.floats(0, 1e6)
objects = st.dictionaries(text, json_values, max_size=2)
statuses = st.sampled_from(["pass", "warn", "error", "fail"])
usages = maybe(st.builds(Usage, input_tokens=counts, output_tokens=counts, cost=maybe(amounts)))
calls = st.fixed_dictionaries({"id": maybe(text), "name": text, "arguments": maybe(text)})
roles = st.sampled_from(["system", "user", "assistant", "tool"])
said = st.fixed_dictionaries({"role": roles, "content": maybe(text), "given": st.booleans()})
messages = st.builds(
    Message, role=roles, content=maybe(text), tool_calls=few(calls), usage=usages, request=maybe(few(said))
)
traces = st.builds(
    Trace,
    messages=few(messages),
    tools=maybe(few(st.fixed_dictionaries({"name": names, "parameters": objects}))),
    state=json_values,
    seconds=maybe(amounts),
    ending=st.sampled_from(Ending),
    calls_captured=st.booleans(),
    marked_tools=maybe(few(names)),
    operations=few(st.builds(Operation, name=text, output=maybe(text))),
)
checks = st.builds(
    Check,
    text,
    statuses,
    text,
    span=maybe(st.tuples(counts, counts)),
    pairs=few(st.builds(CallPair, st.just("extra"), actual=text)),
    judge_usage=usages,
)
results = st.builds(
    Result,
    st.just("007"),
    counts,
    st.sampled_from(["pass", "fail"]),
    st.dictionaries(text, statuses, max_size=2),
    few(checks),
    maybe(st.builds(Diagnosis, st.just("loop"), text)),
    st.sampled_from(["planned", "extra", "rerun"]),
    tool_choice=maybe(st.floats(0, 1)),
    steps=maybe(counts),
    usage=usages,
    replayed=st.booleans(),
    recording=maybe(text),
)
expects = st.builds(
    Expect, tools=maybe(few(names)), state=json_values.map(lambda v: {"$literal": v}), max_cost=maybe(amounts)
)
cases = st.builds(
    Case, id=st.just("007"), input=json_values, expect=expects, tags=few(names), setup=json_values
)
snapshots = st.builds(
    Snapshot,
    params=objects,
    prompts=few(text),
    judge=maybe(st.builds(JudgeSnapshot, models=few(text), kappa=maybe(st.floats(-1, 1)))),
    shard=maybe(st.tuples(counts, counts)),
    started=maybe(st.datetimes()),
)
decisions = st.builds(
    Decision,
    verdict=st.just("pass"),
    reasons=few(text),
    cases=st.dictionaries(text, st.builds(CaseDecision, before=maybe(st.builds(Tally, counts))), max_size=2),
    difference=maybe(st.builds(Estimate, amounts, amounts, amounts)),
    explanation=st.builds(Explanation, changes=few(st.builds(SnapshotChange, subject=text, summary=text))),
)


@settings(max_examples=40)
@given(case=cases, result=results, trace=traces, snapshot=snapshots, decision=decisions)
def test_every_type_of_a_run_comes_back_equal(tmp_path_factory, case, result, trace, snapshot, decision):
    with start(tmp_path_factory.mktemp("runs"), [case]) as writer:
        writer.add(result, trace)
        writer.update(snapshot)
        writer.finish(decision, None, {})
    stored = open_run(writer.stored.folder)
    assert (stored.cases["007"], stored.run.results) == (case, [result])
    assert (stored.run.snapshot, stored.decision) == (snapshot, decision)
    assert stored.trace("007", result.trial) == trace.model_copy(
        update={"case": "007", "trial": result.trial}
    )


@pytest.mark.parametrize("reason", ["fine", "password: hunter2hunter2"])
def test_a_score_that_is_no_number_leaves_the_run_readable(tmp_path, reason):
    checks = (Check("own", "pass", reason, scores={"f1": math.nan, "ratio": math.inf, "recall": 0.5}),)
    with start(tmp_path) as writer:
        trace = MaskedTrace(messages=[], kept=[KeptChecks(scorer="own", checks=checks)])
        writer.add(Result("007", 0, "pass", {}, checks), trace)
    stored = open_run(writer.stored.folder)
    assert stored.run.results[0].checks[0].scores == {"recall": 0.5}
    assert stored.trace("007", 0).kept[0].checks[0].scores == {"recall": 0.5}


@settings(max_examples=40)
@given(result=results, trace=traces)
def test_a_trial_comes_back_equal_from_another_process(result, trace):
    assert load_trial(dump_trial(result, trace)) == (result, trace)


def test_a_masked_trace_stays_masked_and_no_other_becomes_so():
    said = [{"role": "user", "content": "[redacted:1]"}]
    kept = KeptChecks(scorer="answer", checks=(Check("answer", "fail"),))
    for trace in (Trace(messages=said), MaskedTrace(messages=said), MaskedTrace(messages=said, kept=[kept])):
        assert load_trial(dump_trial(Result("a", 0, "pass", {}), trace))[1] == trace


@pytest.mark.parametrize(("reason", "kept"), [("好", "好"), ("a\ud83d", "a\ufffd")])
def test_a_trial_is_sent_whatever_it_holds(reason, kept):
    deep = json.loads("[" * 210 + "]" * 210)
    state = {"nan": math.nan, "inf": -math.inf, "big": 10**30, "path": Path("x"), "deep": deep}
    sent = Result("a", 0, "fail", {}, (Check("own", "fail", reason),)), Trace(messages=[], state=state)
    result, trace = load_trial(dump_trial(*sent))
    assert result.reason == kept
    assert math.isnan(trace.state.pop("nan"))
    assert trace.state == {"inf": -math.inf, "big": 10**30, "path": "x", "deep": deep}


@settings(max_examples=40)
@given(trials=st.lists(results, min_size=1, max_size=3, unique_by=lambda result: result.trial))
def test_a_baseline_gives_back_all_of_each_result_but_its_checks(tmp_path_factory, trials):
    run = planned(CASES[1:])
    run.cases["007"].results += sorted(trials, key=lambda result: result.trial)
    write_baseline(folder := tmp_path_factory.mktemp("baseline"), run, no_traces, Redactor())
    assert open_run(folder).run.results == [replace(result, checks=()) for result in run.results]


@given(
    label=st.builds(
        Label,
        id=names,
        label=st.sampled_from(["pass", "fail"]),
        note=text,
        criteria=few(names),
        reference=maybe(text),
        trace=st.builds(Trace, messages=st.tuples(said, said)),
    )
)
def test_a_label_comes_back_equal(tmp_path_factory, label):
    save_labels(path := tmp_path_factory.mktemp("judges") / "a.labels.jsonl", [label], Redactor())
    assert [filed.label for filed in read_labels([path])] == [label]


@given(
    st.dictionaries(
        names, st.builds(StoredCalibration, rubric=text, models=few(text), kappa=st.floats(-1, 1))
    )
)
def test_a_calibration_comes_back_equal(tmp_path_factory, judges):
    save_calibrations(folder := tmp_path_factory.mktemp("judges"), judges)
    assert read_calibrations(folder) == judges


@given(asked=objects, trial=counts, reply=objects.map(json.dumps) | text.map("data: {}\n\n".format))
def test_a_recording_gives_back_the_reply(tmp_path_factory, asked, trial, reply):
    folder = tmp_path_factory.mktemp("recordings")
    request = ModelRequest("chat", "", {}, asked, b"", "agent", trial, [asked, 0], endpoint_is_set=True)
    RecordingFiles(folder, Redactor()).add(request, HttpReply(200, {}, reply.encode()), 1)
    found = RecordingFiles(folder, Redactor()).find(request)
    assert decode_json(found.http.body.decode()) == decode_json(reply)
