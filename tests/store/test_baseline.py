import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from evalkit.core.case import Case
from evalkit.core.message import Usage
from evalkit.errors import UsageError
from evalkit.secrets import Redactor
from evalkit.store import open_run, write_baseline
from evalkit.store.baseline import files
from tests.support.project import REPOSITORY
from tests.support.stored import CASES, contents, failed, finished, no_traces, passed, planned, trace


def write(folder, seconds=(1.5, 1.5), cases=CASES, tokens=900, answers=("ok", "ok"), code="a1", **options):
    """Further options are the trace's, but for `max_growth`."""
    max_growth = options.pop("max_growth", None)
    run = planned(cases)
    varying = {"started": datetime.now(UTC), "commit": str(seconds), "code": code}
    run.snapshot = run.snapshot.model_copy(update=varying)
    usage = Usage(input_tokens=tokens, output_tokens=0)
    for case in run.cases.values():
        case.results += [replace(passed(case.id, *timed), usage=usage) for timed in enumerate(seconds)]
        case.code = code

    def traces(_, trial):
        return trace(answers[trial], seconds=seconds[trial], **options)

    write_baseline(folder, run, traces, Redactor(), max_growth=max_growth)
    return contents(folder)


def changed(before, after):
    return {
        name.split("/")[0] for name in before.keys() | after.keys() if before.get(name) != after.get(name)
    }


def test_a_baseline_has_a_short_file_for_each_case_and_keeps_each_trials_figures(tmp_path):
    stored = finished(tmp_path)
    write_baseline(tmp_path / "b", stored.run, stored.trace, Redactor())
    outcome = json.loads(contents(tmp_path / "b")["results/007.json"])
    assert (outcome["passed"], outcome["failed"], outcome["failing"]) == (1, 1, ["completion"])
    baseline = open_run(tmp_path / "b")
    assert (baseline.is_baseline, baseline.decision) == (True, None)
    for case in stored.run.cases.values():
        assert baseline.run.cases[case.id] == replace(
            case, results=[replace(r, checks=()) for r in case.results]
        )
    assert baseline.trace("007", 1) == stored.trace("007", 1).model_copy(update={"usage": None})
    assert (baseline.trace("退款", 1).answer, baseline.trace("退款", 1).seconds) == ("ok", 1.5)


def test_any_id_has_files_of_its_own_on_any_system(tmp_path):
    ids = ["a", "A", "a/b", "a-b", "a b", "../up", ".", "con", "NUL", "é", "e\u0301", "长" * 300, "a.2", "*?"]
    names = write(tmp_path / "b", cases=[Case(id=each) for each in ids])
    assert list(open_run(tmp_path / "b").run.cases) == sorted(ids)
    assert len({name.casefold() for name in names if name.startswith("results/")}) == len(ids)
    assert max(len(name.encode()) for name in names) < 160
    assert not {"results/con.json", "results/NUL.json"} & names.keys()


def test_the_same_behaviour_gives_the_same_bytes(tmp_path):
    one = write(tmp_path / "one", (0.001, 0.03), call_id="call_x81")
    assert write(tmp_path / "two", (0.07, 0.002), cases=CASES[::-1], call_id="call_q27") == one
    assert one["trials/007.jsonl"].count(b"Refund A-1") == 1


def test_noise_in_the_times_changes_nothing_but_a_slowdown_does(tmp_path):
    before = write(tmp_path / "b", (2.04, 2.31))
    assert write(tmp_path / "b", (2.4, 2.56)) == before
    assert changed(before, write(tmp_path / "b", (3.14, 2.96))) == {"trials"}
    assert [result.seconds for result in open_run(tmp_path / "b").run.cases["007"].results] == [3.1, 3.0]


@pytest.mark.parametrize(
    ("tokens", "max_growth", "kept"), [(920, {}, 900), (990, {}, 990), (920, {"tokens": 0.05}, 920)]
)
def test_tokens_are_kept_only_within_noise_that_no_limit_cares_about(tmp_path, tokens, max_growth, kept):
    write(tmp_path / "b")
    write(tmp_path / "b", tokens=tokens, max_growth=max_growth)
    assert open_run(tmp_path / "b").run.results[0].usage.total_tokens == kept


def test_an_edited_prompt_changes_one_line_and_no_file_of_a_case(tmp_path):
    before = write(tmp_path / "b", prompt="One.\nTwo.\r\nThree.")
    after = write(tmp_path / "b", prompt="One.\n2.\r\nThree.", code="b2")
    assert changed(before, after) == {"shared", "code"}
    [name] = [name for name in before if b"Two." in before[name]]
    assert after[name] == before[name].replace(b"Two.", b"2.")
    assert open_run(tmp_path / "b").trace("007", 0).prompt == "One.\n2.\r\nThree."


@pytest.mark.parametrize(
    ("before", "now", "options", "kept"),
    [
        (("ok!", "ok."), ("OK", "ok?"), {}, "ok!"),
        (("ok!", "ok."), ("OK", "ok?"), {"code": "b2"}, "OK"),
        (("ok!", "ok."), ("OK", "ok?"), {"prompt": "Edited"}, "OK"),
        (("ok!", "ok."), ("OK", "ok?"), {"state": {"paid": True}}, "OK"),
        (("ok!", "ok!"), ("OK", "OK"), {}, "OK"),
    ],
)
def test_old_words_stay_only_as_a_sample_of_the_same_agent(tmp_path, before, now, options, kept):
    first = write(tmp_path / "b", answers=before)
    assert "results" not in changed(first, write(tmp_path / "b", answers=now, **options))
    assert open_run(tmp_path / "b").trace("007", 0).answer == kept


def test_no_file_outgrows_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", 2_000)
    written = write(tmp_path / "b", answers=("长" * 3_000, "ok"))
    assert max(map(len, written.values())) == 2_000
    assert write(tmp_path / "b", answers=("长" * 3_000, "ok")) == written
    assert open_run(tmp_path / "b").trace("007", 0).answer == "长" * 3_000


def test_a_checkout_with_crlf_and_no_last_line_end_reads_the_same(tmp_path):
    for name, content in write(tmp_path / "unix", prompt="One\nTwo").items():
        (tmp_path / "windows" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "windows" / name).write_bytes(content.rstrip().replace(b"\n", b"\r\n"))
    (tmp_path / "windows/results/._007.json").write_bytes(b"\0\5")
    unix, windows = open_run(tmp_path / "unix"), open_run(tmp_path / "windows")
    assert windows.run == unix.run
    assert windows.trace("退款", 1) == unix.trace("退款", 1) is not None


def test_a_baseline_can_be_written_from_itself_with_or_without_traces(tmp_path):
    before = write(folder := tmp_path / "b")
    (folder / "README.md").write_text("Ours")
    old = open_run(folder)
    write_baseline(folder, old.run, old.trace, Redactor())
    assert contents(folder) == before | {"README.md": b"Ours"}
    write_baseline(folder, old.run, no_traces, Redactor())
    assert (open_run(folder).trace("007", 0), open_run(folder).run) == (None, old.run)
    assert list(tmp_path.iterdir()) == [folder]


def test_results_outlive_a_prompt_that_a_merge_dropped(tmp_path):
    write(folder := tmp_path / "b")
    run = open_run(folder).run
    shutil.rmtree(folder / "shared")
    assert (open_run(folder).run, open_run(folder).trace("007", 0)) == (run, None)


def test_secrets_stay_out_of_a_baseline(tmp_path):
    secret = "sk-" + "a1" * 12
    run = planned(CASES[:1])
    run.snapshot = run.snapshot.model_copy(update={"prompts": (secret,)})
    run.cases["退款"].results.append(failed("退款", reason=secret))
    write_baseline(tmp_path / "b", run, lambda *_: trace(secret, prompt=secret), Redactor())
    written = b"".join(contents(tmp_path / "b").values())
    assert (written.count(b"[redacted"), written.count(b"a1a1")) == (4, 0)


def test_errors_missing_cases_and_doubts_are_refused_and_the_old_baseline_stays(tmp_path):
    before = write(tmp_path / "b")
    run = planned()
    run.snapshot = run.snapshot.model_copy(update={"doubts": ("it stopped early",)})
    run.cases["007"].results.append(replace(passed("007"), outcome="error"))
    with pytest.raises(UsageError, match=r"errors \(007\)\n.*did not run \(退款\)\n.*stopped early"):
        write_baseline(tmp_path / "b", run, no_traces, Redactor())
    assert contents(tmp_path / "b") == before


def test_a_folder_that_is_not_a_baseline_is_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(UsageError, match="is not a baseline"):
            write(target)
    assert contents(tmp_path) == {"notes.txt": b"mine"}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("results/007.json", lambda text: b"<<<<<<< HEAD\n" + text, "holds an unresolved merge conflict"),
        ("trials/007.jsonl", lambda text: b"<<<<<<< HEAD\n" + text, "holds an unresolved merge conflict"),
        ("results/007.json", lambda text: text[:-20], "is damaged"),
        ("results/007.json", lambda text: text.replace(b'"passed": 2', b'"passed": 1'), ".*do not agree"),
        ("trials/007.jsonl", lambda _: b"", "is damaged"),
    ],
)
def test_a_damaged_baseline_is_refused_and_can_be_written_again(tmp_path, name, damage, message):
    before = write(tmp_path / "b")
    (tmp_path / "b" / name).write_bytes(damage(before[name]))
    with pytest.raises(UsageError, match=f"{name}: {message}"):
        open_run(tmp_path / "b")
    assert write(tmp_path / "b") == before


# Renews a baseline once for each change that it makes to the disk, and is killed just before that change.
KILLED = """
import itertools, os, signal, sys
from pathlib import Path
from evalkit.store import open_run, replacing
from tests.store.test_baseline import write
from tests.support.stored import contents

folder, can_exchange = Path(sys.argv[1]), sys.argv[2] == "True"
if not can_exchange:
    replacing._exchange = lambda *_: False
new = write(folder, answers=("new", "new"))
seen = ""
for point in itertools.count():
    old = write(folder)
    if (child := os.fork()) == 0:
        steps = itertools.count()
        def kill(event, args):
            writes = event == "open" and args[1] == "w"
            changes = writes or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir")
            if changes and next(steps) == point:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(kill)
        write(folder, answers=("new", "new"))
        os._exit(0)
    if os.waitpid(child, 0)[1] == 0:
        break
    if not can_exchange:
        open_run(folder)
    seen += "o" if contents(folder) == old else "n" if contents(folder) == new else "?"
print(seen, *os.listdir(folder.parent))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_point_leaves_the_old_baseline_or_the_new(tmp_path, can_exchange):
    command = [sys.executable, "-c", KILLED, tmp_path / "b", str(can_exchange)]
    seen, *left = subprocess.check_output(command, cwd=REPOSITORY, text=True).split()
    assert (seen.strip("on"), seen[:10], seen[-1], left) == ("", "o" * 10, "n", ["b"])
    assert "no" not in seen
