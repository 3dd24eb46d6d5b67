import pytest

from evalkit.core.result import Diagnosis
from evalkit.core.run import JudgeSnapshot, Snapshot
from evalkit.core.trace import Trace
from evalkit.gate import explain, snapshot_changes
from evalkit.gate.explanation import first_difference
from tests.support.gating import case, diff, many, run_of


def trace(*steps, result="ok", **fields):
    """A step is the text of a reply, or its calls as {name: arguments}."""
    messages = [{"role": "user", "content": "Refund it."}]
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": "assistant", "content": step})
            continue
        messages.append(
            {"role": "assistant", "tool_calls": [{"name": n, "args": a} for n, a in step.items()]}
        )
        messages += [{"role": "tool", "name": name, "content": result} for name in step]
    return Trace(messages=messages, **fields)


LOOK, REFUND = {"get_order": {"id": "A-1"}}, {"refund": {"id": "A-1", "amount": 5}}
GOOD = trace(LOOK, REFUND, "Done.")


@pytest.mark.parametrize(
    ("now", "step", "way"),
    [
        (trace(REFUND, LOOK, "Done."), 1, "call `refund` before `get_order`"),
        (trace(REFUND, "Done."), 1, "call `refund` without `get_order`"),
        (trace(LOOK, {"cancel": {}}, "Done."), 2, "call `cancel` instead of `refund`"),
        (trace(LOOK, "Done."), 2, "answer without calling `refund`"),
        (trace(LOOK, REFUND, REFUND, "Done."), 3, "make an extra call to `refund`"),
        (trace(LOOK, {"refund": {"id": "A-1", "amount": 50}}), 2, "call `refund` with a different `amount`"),
        (trace(LOOK, {"refund": {"id": "A-1"}}), 2, "call `refund` without `amount`"),
        (trace(LOOK, REFUND, "Done.", result="gone"), 1, "get a different result from `get_order`"),
        (trace(LOOK, REFUND, "No."), 3, None),
        (trace(LOOK, ending="crash"), 2, None),
    ],
)
def test_the_first_step_that_differs(now, step, way):
    fork = first_difference(GOOD, now)
    assert (fork.step, fork.symptom) == (step, way)
    assert fork.before != fork.now


def test_the_order_of_keys_and_of_parallel_calls_is_no_divergence():
    reordered = {"refund": {"amount": 5, "id": "A-1"}} | LOOK
    assert first_difference(trace(LOOK | REFUND, "Done."), trace(reordered, "Done.")) is None


def explained(run, baseline, traces, baseline_traces):
    return explain(diff(run, baseline, gate="exact"), run, traces, baseline, baseline_traces)


def test_regressions_with_one_cause_are_grouped():
    def traces(name, _):
        return trace(LOOK, "好的") if name == "a" else trace({"refund": {"id": name}}, LOOK)

    run, baseline = run_of(case("a", "PF"), *many(7, "F")), run_of(case("a", "P"), *many(7, "P"))
    explanation = explained(run, baseline, traces, lambda *_: GOOD)
    assert [cause.sentence for cause in explanation.causes] == [
        "7 cases now call `refund` before `get_order`",
        "1 case now answers without calling `refund`",
    ]
    found = explanation.divergences["a"]
    assert (found.trial, found.step, found.before, found.now) == (1, 2, 'refund(id="A-1", amount=5)', "好的")


def test_a_harmless_variation_of_the_baseline_is_not_blamed():
    earlier = [trace({"search": {}}, LOOK, REFUND, "Done."), GOOD]
    explanation = explained(
        run_of(case("a", "F")),
        run_of(case("a", "PP")),
        lambda *_: trace(LOOK, "No."),
        lambda _, n: earlier[n],
    )
    assert (explanation.divergences["a"].baseline_trial, explanation.divergences["a"].step) == (1, 2)


def test_without_the_baselines_traces_the_diagnosis_groups_them():
    run = run_of(*many(2, "F", each=lambda _: {"diagnosis": Diagnosis("loop", "again")}))
    explanation = explained(run, run_of(*many(2, "P")), lambda *_: GOOD, None)
    assert [cause.sentence for cause in explanation.causes] == ["2 cases now go round in a loop"]
    assert not explanation.divergences


def test_a_stray_first_failure_is_not_taken_for_the_cause():
    kinds = ["format", "loop", "loop"]
    run = run_of(case("a", "FFF", each=lambda trial: {"diagnosis": Diagnosis(kinds[trial], "why")}))
    explanation = explained(run, run_of(case("a", "PPP")), lambda *_: GOOD, None)
    assert [cause.sentence for cause in explanation.causes] == ["1 case now goes round in a loop"]


def tool(name, description):
    return {"type": "function", "function": {"name": name, "description": description}}


OLD = Snapshot(
    model="large",
    params={"temperature": 0},
    prompts=("You are a clerk.\n先查订单。\nBe brief.", "Summarise."),
    tools=(tool("refund", "Pay back."), tool("search", "Find.")),
    judge=JudgeSnapshot(models=("judge",), rubrics={"completion": "Be strict."}),
)


def test_what_changed_since_the_baseline():
    new = Snapshot(
        model="small",
        params={"temperature": 1},
        prompts=("Summarise.", "You are a clerk.\nBe brief."),
        tools=(tool("refund", "Pay back at once."), tool("cancel", "Stop.")),
        judge=JudgeSnapshot(models=("judge",), rubrics={"completion": "Be kind."}),
    )
    changes = {change.subject: change for change in snapshot_changes(OLD, new)}
    assert {subject: change.summary for subject, change in changes.items()} == {
        "model": "large → small",
        "parameter temperature": "0 → 1",
        "prompt": "1 line removed",
        "tool cancel": "added",
        "tool refund": "1 line added, 1 line removed",
        "tool search": "removed",
        "rubric completion": "1 line added, 1 line removed",
    }
    assert changes["prompt"].diff == (" You are a clerk.", "-先查订单。", " Be brief.")


def test_what_a_run_did_not_meet_is_no_change():
    assert snapshot_changes(OLD, OLD) == ()
    part = OLD.model_copy(update={"filtered": True, "prompts": OLD.prompts[:1], "tools": OLD.tools[:1]})
    assert snapshot_changes(OLD, part) == ()


def test_a_new_version_behind_the_same_name_is_a_change():
    old, new = (Snapshot(model="gpt", models_seen=(seen,)) for seen in ("gpt-05", "gpt-08"))
    assert [change.summary for change in snapshot_changes(old, new)] == ["gpt-05 → gpt-08"]
