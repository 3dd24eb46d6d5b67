import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from evalkit.core.errors import UsageError
from evalkit.core.secrets import Redactor
from evalkit.store import open_run, write_baseline
from tests.support.stored import CASES, contents, failed, finished, passed, planned, trace


def write(folder, seconds=(1.5, 1.5), cases=CASES, redactor=None, **trace_fields):
    run = planned(cases)
    run.snapshot = run.snapshot.model_copy(update={"started": datetime.now(UTC), "commit": str(seconds)})
    for case in run.cases.values():
        case.results += [passed(case.id, trial, each) for trial, each in enumerate(seconds)]
    write_baseline(
        folder, run, lambda _, trial: trace(seconds=seconds[trial], **trace_fields), redactor or Redactor()
    )
    return contents(folder)


def test_a_baseline_has_one_sorted_line_a_case_and_keeps_each_trials_figures(tmp_path):
    stored = finished(tmp_path)
    write_baseline(tmp_path / "b", stored.run, stored.trace, Redactor())
    lines = [json.loads(line) for line in contents(tmp_path / "b")["summary.jsonl"].splitlines()]
    assert [(line["id"], line["passed"], line["failed"]) for line in lines] == [("007", 1, 1), ("退款", 2, 0)]
    baseline = open_run(tmp_path / "b")
    assert (baseline.is_baseline, baseline.decision) == (True, None)
    for case in stored.run.cases.values():
        assert baseline.run.cases[case.id] == replace(
            case, results=[replace(r, checks=()) for r in case.results]
        )
    assert baseline.trace("007", 1) == stored.trace("007", 1)
    assert (baseline.trace("退款", 1).answer, baseline.trace("退款", 1).seconds) == ("ok", 1.5)


def test_the_same_behaviour_gives_the_same_bytes(tmp_path):
    one = write(tmp_path / "one", (0.001, 0.03), call_id="call_x81")
    assert write(tmp_path / "two", (0.07, 0.002), cases=CASES[::-1], call_id="call_q27") == one
    assert len(one["traces.jsonl"].splitlines()) == 2


def test_noise_in_the_times_changes_nothing_but_a_slowdown_does(tmp_path):
    before = write(tmp_path / "b", (2.04, 2.31))
    assert write(tmp_path / "b", (2.4, 2.16)) == before
    write(tmp_path / "b", (3.14, 2.96))
    assert [result.seconds for result in open_run(tmp_path / "b").run.cases["007"].results] == [3.1, 3.0]


def test_an_edited_prompt_changes_one_line(tmp_path):
    before, after = write(tmp_path / "b"), write(tmp_path / "b", prompt="Edited")
    assert [name for name in before if before[name] != after[name]] == ["shared.jsonl"]


def test_a_checkout_with_crlf_and_no_last_line_end_reads_the_same(tmp_path):
    for name, content in write(tmp_path / "unix").items():
        (tmp_path / "windows").mkdir(exist_ok=True)
        (tmp_path / "windows" / name).write_bytes(content.rstrip().replace(b"\n", b"\r\n"))
    unix, windows = open_run(tmp_path / "unix"), open_run(tmp_path / "windows")
    assert windows.run == unix.run
    assert windows.trace("退款", 1) == unix.trace("退款", 1) is not None


def test_a_baseline_can_be_written_from_itself_with_or_without_traces(tmp_path):
    before = write(folder := tmp_path / "b")
    (folder / "README.md").write_text("Ours")
    old = open_run(folder)
    write_baseline(folder, old.run, old.trace, Redactor())
    assert contents(folder) == before | {"README.md": b"Ours"}
    write_baseline(folder, old.run, None, Redactor())
    assert (open_run(folder).trace("007", 0), open_run(folder).run) == (None, old.run)
    assert list(tmp_path.iterdir()) == [folder]


def test_secrets_stay_out_of_a_baseline(tmp_path):
    secret = "sk-" + "a1" * 12
    run = planned(CASES[:1])
    run.snapshot = run.snapshot.model_copy(update={"prompts": (secret,)})
    run.cases["退款"].results.append(failed("退款", reason=secret))
    write_baseline(tmp_path, run, lambda *_: trace(secret, prompt=secret), Redactor())
    assert all(b"[redacted:1]" in text and b"sk-" not in text for text in contents(tmp_path).values())


def test_errors_missing_cases_and_doubts_are_refused_and_the_old_baseline_stays(tmp_path):
    before = write(tmp_path / "b")
    run = planned()
    run.snapshot = run.snapshot.model_copy(update={"doubts": ("it stopped early",)})
    run.cases["007"].results.append(replace(passed("007"), outcome="error"))
    with pytest.raises(UsageError, match=r"errors \(007\)\n.*did not run \(退款\)\n.*stopped early"):
        write_baseline(tmp_path / "b", run, None, Redactor())
    assert contents(tmp_path / "b") == before


def test_a_folder_that_is_not_a_baseline_is_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(UsageError, match="is not a baseline"):
            write(target)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: b"<<<<<<< HEAD\n" + text, r"summary.jsonl:1: holds an unresolved merge conflict"),
        (lambda text: text[:-20], r"summary.jsonl:2: is damaged"),
        (lambda text: text + text, r"summary.jsonl:3: .* must stand once"),
        (lambda text: text.replace(b'"passed": 2', b'"passed": 1'), "do not agree"),
        (lambda _: b"", "holds no case"),
    ],
)
def test_a_damaged_baseline_is_refused_and_can_be_written_again(tmp_path, damage, message):
    before = write(tmp_path / "b")
    (tmp_path / "b/summary.jsonl").write_bytes(damage(before["summary.jsonl"]))
    with pytest.raises(UsageError, match=message):
        open_run(tmp_path / "b")
    assert write(tmp_path / "b") == before
