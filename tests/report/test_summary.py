import json
import shlex

import pytest

from evalkit.core.case import Case
from evalkit.core.message import Usage
from evalkit.core.run import JudgeSnapshot
from evalkit.report.exports import as_json
from evalkit.report.terminal import print_summary
from evalkit.report.trial import print_trial
from evalkit.store import RunSetup
from evalkit.text.words import percent
from tests.report.runs import printed, result, store, store_baseline, text_everywhere, trace, trials


def summary(view):
    return printed(print_summary, view)


def line_of(text, start):
    return next(" ".join(line.split()) for line in text.splitlines() if line.startswith(start))


def test_reruns_count_as_trials_but_not_in_rates(regressed):
    found = as_json(regressed)

    assert (found["verdict"], found["trials"], found["pass_rate"]) == ("fail", 6, 0.25)
    assert found["pass_hat_k"] == found["pass_at_k"] == {"1": 0.25}
    assert found["cases"][-1] == {
        "id": "gone",
        "passed": 0,
        "failed": 0,
        "errors": 0,
        "change": "removed",
        "dimensions": {},
        "metrics": {},
    }
    broken = next(case for case in found["cases"] if case["change"] == "regressed")
    assert broken["failed"] == 3
    assert broken["dimensions"] == {"tools": "fail", "hallucination": "fail", "completion": "pass"}
    assert found["usage"]["agent"]["total_tokens"] == 6_000
    assert (found["usage"]["judge"]["total_tokens"], found["usage"]["judge"]["cost"]) == (1_260, None)


def test_reliability_is_given_for_each_k_that_every_case_reaches(tmp_path):
    view = store(tmp_path, [*trials("steady", "pppp"), *trials("wavers", "ppf")])

    assert as_json(view)["pass_hat_k"] == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 1 / 2})
    assert as_json(view)["pass_at_k"] == pytest.approx({"1": 5 / 6, "2": 1, "3": 1})
    assert line_of(summary(view), "pass^k").endswith("0.833 0.667 0.500")


def test_errors_stay_in_the_denominator(tmp_path):
    view = store(tmp_path, [result(str(number), "pass" if number < 2 else "error") for number in range(10)])

    assert "2 passed, 8 errors, 2 of 10 scored" in summary(view)
    assert as_json(view)["pass_rate"] == 0.2


def test_a_run_without_trials_has_no_rate(tmp_path):
    view = store(tmp_path, [], cases=[Case(id="never")])

    assert json.loads(json.dumps(as_json(view), allow_nan=False))["pass_rate"] is None
    assert "1 case did not run" in summary(view)


def test_what_was_not_seen_is_unknown_and_not_zero(tmp_path):
    view = store(tmp_path, [result("bare", calls_captured=False, steps=None, usage=None)])

    assert as_json(view)["usage"]["agent"] is None
    assert line_of(summary(view), "Agent used") == "Agent used tokens unknown, cost unknown"
    assert "the answer only; not captured: tool calls" in summary(view)
    assert line_of(summary(view), "Hallucination").endswith("not checked")


def test_usage_that_is_partly_known_says_so(tmp_path):
    unpriced = Usage(input_tokens=5, output_tokens=5)
    view = store(tmp_path, [result("a"), result("b", usage=unpriced), result("c", usage=None)])

    assert "1,010 tokens (905 in, 105 out), cost unknown in 2 of 3 trials" in summary(view)


def test_the_last_lines_give_the_verdict_the_cases_and_the_report(regressed):
    *_, verdict, reason, _, first, second, report = summary(regressed).splitlines()

    assert (verdict, reason.strip()) == ("FAIL: Do not merge", "退款 it's passed 5 of 5 and now 0 of 3.")
    assert first.split()[:2] == ["regressed", "退款"]
    assert second.split()[:2] == ["error", "outage:"]
    assert report == f"Report: {regressed.report_path}"


def test_a_filtered_run_is_set_beside_the_same_cases_of_the_baseline(tmp_path):
    baseline = store_baseline(tmp_path, [*trials("a", "pf"), *trials("b", "ff")])
    text = summary(store(tmp_path, [result("a")], baseline=baseline, filtered=True))

    assert line_of(text, "Pass rate").endswith("50% +50 pts")
    assert "OK to merge" not in text


def test_replays_and_the_judges_calibration_are_said(tmp_path, regressed):
    judge = JudgeSnapshot(models=("judge-1",), kappa=0.812)
    text = summary(store(tmp_path, [result("a", replayed=True), result("b")], judge=judge))

    assert "1 of 2 trials were replayed" in text
    assert "calibrated, kappa 0.81" in text
    assert "not calibrated" in summary(regressed)
    assert "replayed" not in summary(regressed)


def test_columns_line_up_with_wide_characters(tmp_path):
    from wcwidth import wcswidth

    text = summary(store(tmp_path, [result("a", dimensions={"tools": "pass", "礼貌用语": "pass"})]))

    rows = [line for line in text.splitlines() if line.startswith(("Tool calls", "礼貌用语"))]
    assert len(rows) == 2
    assert len({wcswidth(row[: row.index("100%")]) for row in rows}) == 1


@pytest.mark.parametrize(
    ("share", "shown"), [(0.9999, ">99.9%"), (0.0001, "<0.1%"), (1, "100%"), (0.425, "42.5%")]
)
def test_rounding_hides_no_failure(share, shown):
    assert percent(share) == shown


def test_text_cannot_steer_a_terminal_or_a_ci_runner(tmp_path):
    text = (
        "::error::a \x1b[2J\x9b1m\u202e [bold]b[/] :smile: ##[warning]c\r::stop-commands::d\n  ::add-mask::e"
    )
    view = text_everywhere(tmp_path, text)

    output = summary(view) + printed(print_trial, view.run.results[0], view.stored.trace(text, 0))

    assert "[bold]b[/] :smile:" in output
    assert not set(output) & set("\x1b\x9b\r\u202e")
    assert "##[" not in output
    assert not [line for line in output.splitlines() if line.lstrip().startswith("::")]


def test_a_trial_is_printed_with_its_faults_marked(regressed):
    failed = regressed.ranked[0].worst_trial
    text = printed(print_trial, failed, regressed.stored.trace(failed.case, 0))

    assert '→ refund(order_id="A-1002", amount=599)' in text
    assert "单号 ⟦RF-7731⟧。" in text
    assert "amount: expected 59.9, got 599" in text


def test_a_long_result_is_cut_unless_all_is_asked_for():
    long = trace(result="x" * 50_000)

    assert "characters cut; --full" in printed(print_trial, result("a"), long)
    assert "x" * 50_000 in printed(print_trial, result("a"), long, full=True)


def test_the_rerun_command_repeats_how_the_run_was_made(tmp_path):
    view = store(tmp_path, [result("a")], agent="cmd:bot {input}", model="m", mode="replay", trials=3)
    view.stored.setup = RunSetup(
        cases=["my cases"], options={"model": "m", "judge_model": "j", "concurrency": 2}
    )

    assert shlex.split(view.rerun_command("-$(x)")) == [
        *("evalkit", "run", "my cases", "--agent", "cmd:bot {input}", "--model", "m"),
        *("--mode", "replay", "--trials", "3", "--judge-model", "j", "--case=-$(x)"),
    ]
