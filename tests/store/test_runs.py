import gc
import resource
import shutil
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date

import pytest

from evalkit.core.case import Case
from evalkit.core.run import CaseDecision, Decision
from evalkit.core.trace import Trace
from evalkit.errors import UsageError
from evalkit.secrets import Redactor
from evalkit.store import (
    RunWriter,
    delete_run,
    find_run,
    is_running,
    list_runs,
    open_run,
    read_headline,
    write_baseline,
)
from tests.support.stored import (
    CASES,
    DECISION,
    PROMPT,
    contents,
    failed,
    finished,
    no_traces,
    passed,
    start,
    trace,
)


def trials(stored):
    return [(result.case, result.trial, result.outcome) for result in stored.run.results]


def test_a_run_reads_back_as_it_was_written_even_after_a_move(tmp_path):
    written = finished(tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "there")
    stored = open_run(find_run(tmp_path / "there", None))
    assert (stored.run, stored.decision, stored.setup.cases) == (written.run, DECISION, ["cases"])
    assert trials(stored) == [
        ("退款", 0, "pass"),
        ("退款", 1, "pass"),
        ("007", 0, "pass"),
        ("007", 1, "fail"),
    ]
    assert (tuple(stored.cases.values()), stored.baseline_folder) == (CASES, tmp_path / "there/baseline")
    assert stored.trace("007", 1) == trace("不行", state={"paid": True}, case="007", trial=1)
    assert stored.trace("007", 2) is None
    assert read_headline(stored.folder) == (written.run.snapshot, {"pass_rate": 0.75})


def test_each_prompt_and_tool_list_is_stored_once_also_across_a_resume(tmp_path):
    with start(tmp_path) as writer:
        writer.add(passed("007", 0), trace())
    with RunWriter.resume(writer.stored.folder, Redactor()) as writer:
        writer.add(passed("007", 1), trace())
        writer.add(passed("退款", 0), trace(prompt="Another"))
        for trial in (1, 2, 3):
            writer.add(passed("退款", trial, purpose="rerun"), trace(prompt="Another"))
        observed = writer.observed()
    everything = b"".join(contents(writer.stored.folder).values()).decode()
    assert (everything.count(PROMPT), everything.count("Looks an order up")) == (1, 1)
    assert observed == {"models_seen": ("small",), "prompts": (PROMPT, "Another"), "tools": trace().tools}


def test_what_is_observed_does_not_depend_on_which_trial_finished_first(tmp_path):
    def observed(prompts):
        with start(tmp_path) as writer:
            for trial, prompt in enumerate(prompts):
                writer.add(passed("007", trial), trace(prompt=prompt))
            return writer.observed()

    assert observed("abc") == observed("cba")


def test_a_later_result_replaces_the_earlier_and_unfinishes_the_run(tmp_path):
    folder = finished(tmp_path).folder
    with RunWriter.resume(folder, Redactor()) as writer:
        writer.add(passed("007", 1), trace("better"))
    for stored in (writer.stored, open_run(folder)):
        assert (stored.run.cases["007"].tally.passed, len(stored.run.results)) == (2, 4)
        assert (stored.trace("007", 1).answer, stored.decision) == ("better", None)
    assert read_headline(folder).figures is None


def test_torn_last_lines_are_survived_and_mended(tmp_path):
    with start(tmp_path) as writer:
        writer.add(passed("007"), trace())
    folder = writer.stored.folder
    for name in ("results", "traces", "shared"):
        with (folder / f"{name}.jsonl").open("ab") as file:
            file.write('{"case":"退'.encode()[:-1])
    assert trials(open_run(folder)) == [("007", 0, "pass")]
    with RunWriter.resume(folder, Redactor()) as writer:
        writer.add(failed("007", 1), trace("no", prompt="New"))
    stored = open_run(folder)
    assert (len(stored.run.results), stored.trace("007", 1).prompt) == (2, "New")


def test_damage_anywhere_else_is_named_and_not_skipped(tmp_path):
    results = finished(tmp_path).folder / "results.jsonl"
    results.write_bytes(b"{" + results.read_bytes())
    with pytest.raises(UsageError, match=r"results\.jsonl:1: is damaged"):
        open_run(results.parent)


@contextmanager
def files_limited_to(size):
    """The system refuses to grow a file past this, part-way through a write, as on a full disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_loses_no_finished_result_and_writing_can_go_on(tmp_path):
    with start(tmp_path) as writer:
        writer.add(passed("007", 0), trace())
        with pytest.raises(OSError), files_limited_to(2000):
            writer.add(passed("007", 1), trace("long " * 1000))
        assert trials(writer.stored) == trials(open_run(writer.stored.folder)) == [("007", 0, "pass")]
        writer.add(passed("退款", 0), trace("fits"))
    assert open_run(writer.stored.folder).trace("退款", 0).answer == "fits"


def test_a_full_disk_leaves_the_old_baseline_and_starts_no_run(tmp_path):
    stored = finished(tmp_path / "runs")
    write_baseline(tmp_path / "baseline", stored.run, no_traces, Redactor())
    before = contents(tmp_path / "baseline")
    with pytest.raises(UsageError, match="cannot be written"), files_limited_to(600):
        write_baseline(tmp_path / "baseline", stored.run, stored.trace, Redactor())
    with pytest.raises(UsageError, match="cannot be written"), files_limited_to(10):
        start(tmp_path / "runs")
    assert contents(tmp_path / "baseline") == before
    assert (len(list(tmp_path.iterdir())), list_runs(tmp_path / "runs")) == (2, [stored.folder])


def test_runs_started_together_never_share_a_folder(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = [stored.folder for stored in pool.map(finished, [tmp_path] * 8)]
    assert list_runs(tmp_path) == sorted(set(folders)) and len(set(folders)) == 8


def test_a_run_that_is_going_cannot_be_resumed_or_deleted(tmp_path):
    with start(tmp_path) as writer:
        folder = writer.stored.folder
        assert is_running(folder)
        for action in (lambda: RunWriter.resume(folder, Redactor()), lambda: delete_run(folder)):
            with pytest.raises(UsageError, match="still going"):
                action()
    assert not is_running(folder)
    delete_run(folder)
    assert not folder.exists()


def test_a_run_is_found_by_path_id_or_prefix(tmp_path):
    with pytest.raises(UsageError, match="holds no run"):
        find_run(tmp_path, None)
    made = finished(tmp_path / "made").folder
    first, second = (shutil.copytree(made, tmp_path / name) for name in ("20260101-1", "20260202-1"))
    assert [find_run(tmp_path, name) for name in (None, "202601", str(made))] == [second, first, made]
    for name, message in (("2026", "2 runs begin so"), ("1999", "no such run")):
        with pytest.raises(UsageError, match=message):
            find_run(tmp_path, name)
    with pytest.raises(UsageError, match="neither a run nor a baseline"):
        open_run(tmp_path)


def test_no_secret_reaches_the_disk_or_stays_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", secret := 'hunter2-"hunter2"')
    cases = [
        Case(id="order-2026", input=f"{secret} 4417", failure={"first_seen": "2026-03-14", "note": secret})
    ]
    decision = Decision(
        verdict="fail", reasons=(secret,), cases={"order-2026": CaseDecision(sentence=secret)}
    )
    redactor = Redactor([r"\d{4}"])
    with start(tmp_path, cases, redactor) as writer:
        writer.add(failed("order-2026", reason=secret), trace(secret, prompt=secret, state={secret: secret}))
        writer.update(writer.stored.run.snapshot.model_copy(update={"params": {"key": secret}}))
        writer.finish(decision, None, {"note": secret})
    stored = open_run(writer.stored.folder)
    assert b"hunter2" not in b"".join(contents(stored.folder).values())
    assert (writer.stored.run, writer.stored.decision) == (stored.run, stored.decision)
    # The user's pattern also matches the id and the dates, by which records are joined and read.
    case = stored.cases["order-2026"]
    assert (case.input, case.failure.first_seen) == ("[redacted:1] [redacted:2]", date(2026, 3, 14))
    assert (stored.trace("order-2026", 0).answer, list(stored.decision.cases)) == (
        "[redacted:1]",
        ["order-2026"],
    )


def test_what_json_cannot_hold_costs_no_trial(tmp_path):
    deep = "core"
    for _ in range(300):
        deep = [deep]
    odd = [
        {"text": "好\ud83d"},
        {"ratio": float("nan"), "day": date(2026, 3, 14), "raw": range(2)},
        {"deep": deep},
    ]
    with start(tmp_path) as writer:
        for trial, state in enumerate(odd):
            writer.add(
                failed("007", trial, "好\ud83d"), trace("好\ud83d").model_copy(update={"state": state})
            )
    stored = open_run(writer.stored.folder)
    assert [stored.trace("007", trial).state for trial in range(2)] == [
        {"text": "好\ufffd"},
        {"ratio": None, "day": "2026-03-14", "raw": "range(0, 2)"},
    ]
    assert list(stored.trace("007", 2).state) == ["deep"]
    assert stored.run.results[0].reason == stored.trace("007", 0).answer == "好\ufffd"


def test_large_traces_stay_on_disk(tmp_path):
    folder = finished(tmp_path).folder
    tracemalloc.start()
    with RunWriter.resume(folder, Redactor()) as writer:
        for trial in range(20):
            messages = [
                {"role": "system", "content": f"{trial}" * 500_000},
                {"role": "tool", "content": "x" * 10**6},
            ]
            writer.add(passed("007", trial), Trace(messages=messages))
    stored = open_run(folder)
    assert len(stored.trace("007", 19).messages[1].text) == 10**6
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 4_000_000
