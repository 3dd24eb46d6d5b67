"""`samples/project-1` is what the first release wrote for a small project. It is never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from evalkit import UsageError
from evalkit.api.baseline import rescore_baseline
from evalkit.judge.calibration import read_calibrations
from evalkit.judge.labels import label_files, read_labels
from evalkit.llm.recording_files import RecordingFiles
from evalkit.secrets import Redactor
from evalkit.store import list_runs, open_run
from evalkit.store.records import to_record
from tests.support.project import changes

SAMPLE = Path(__file__).parent / "samples/project-1"


@pytest.fixture
def old(project):
    shutil.copytree(SAMPLE, project.root, dirs_exist_ok=True)
    return project


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def as_stored(value):
    return json.loads(
        json.dumps(to_record(value), default=lambda moment: moment.isoformat().replace("+00:00", "Z"))
    )


def traces_in(folder):
    """The stored lines, with their prompts and tools put back."""
    shared = lines(folder / "shared.jsonl")
    for record in lines(folder / "traces.jsonl"):
        record["messages"][0]["content"] = shared[record["messages"][0]["content"]]
        yield record | {"tools": shared[record["tools"]]}


def test_every_value_of_a_run_is_read():
    [folder] = list_runs(SAMPLE / "reports/runs")
    run = open_run(folder)
    results = [{k: v for k, v in line.items() if k != "trace_at"} for line in lines(folder / "results.jsonl")]
    assert [as_stored(result) for result in run.run.results] == results
    assert [as_stored(run.trace(r.case, r.trial)) for r in run.run.results] == list(traces_in(folder))
    assert [as_stored(case) for case in run.cases.values()] == lines(folder / "cases.jsonl")
    assert [as_stored(run.decision)] == lines(folder / "decision.json")
    assert as_stored(run.run.snapshot) == json.loads((folder / "run.json").read_bytes())["snapshot"]


def test_every_trace_of_a_baseline_is_read():
    baseline = open_run(SAMPLE / "reports/baseline")
    for record in traces_in(baseline.folder):
        for trial in record.pop("trials"):
            assert as_stored(baseline.trace(record["case"], trial)).items() >= record.items()
    assert len(baseline.run.results) == 8


def test_every_recording_label_and_calibration_is_read():
    folder = SAMPLE / "reports/recordings"
    stored = {line["key"]: line["reply"] for path in folder.iterdir() for line in lines(path)}
    assert {each.key: each.reply for each in RecordingFiles(folder, Redactor()).earlier} == stored
    labels = [filed.label for filed in read_labels(label_files(SAMPLE / "judges"))]
    assert [(label.label, label.note, as_stored(label.trace)) for label in labels] == [
        (line["label"], line["note"], line["trace"])
        for line in lines(SAMPLE / "judges/completion.labels.jsonl")
    ]
    assert [(each.labels, each.kappa) for each in read_calibrations(SAMPLE / "judges").values()] == [(2, 1)]


def test_its_recordings_replay_its_cases_are_unedited_and_its_judge_is_calibrated(old):
    run = old.evaluate(mode="replay", trials=2)
    assert (run.verdict, run.to_dict()["replayed"], set(changes(run).values())) == ("pass", 8, {"same"})
    assert not run.to_dict()["notes"][1:]
    assert open_run(run.folder).run.snapshot.judge.kappa == 1


def test_its_run_is_reported_and_taken_up_again(old):
    assert old.run("report", "--json").json["pass_rate"] == 0.75
    assert old.evaluate(retry_errors=True).folder.name == list_runs(SAMPLE / "reports/runs")[0].name


@pytest.mark.parametrize("ids", [(), ("wrong",)])
def test_its_baseline_is_converted_whole_with_no_model(old, ids):
    shutil.rmtree(old.root / "reports/recordings")
    folder = old.root / "reports/baseline"
    assert rescore_baseline(str(folder), old.request(ids=ids)).decision.verdict == "pass"
    before, now = open_run(SAMPLE / "reports/baseline"), open_run(folder)
    assert not (folder / "summary.jsonl").exists()
    assert now.run.cases == before.run.cases
    # The judge has been calibrated since.
    assert to_record(now.run.snapshot, {"judge"}) == to_record(before.run.snapshot, {"judge"})
    assert now.run.snapshot.judge.rubrics == before.run.snapshot.judge.rubrics
    assert all(now.trace(r.case, r.trial) == before.trace(r.case, r.trial) for r in before.run.results)


def test_trials_are_not_added_to_those_of_unknown_code(old):
    with pytest.raises(UsageError, match="does not say which code gave the trials of 4 cases"):
        old.baseline(add=True)


def test_a_secret_that_it_left_in_a_baseline_reaches_no_new_report(old):
    traces = old.root / "reports/baseline/traces.jsonl"
    traces.write_bytes(traces.read_bytes().replace(b'"5"', b'"password=Winter2026x"'))
    report = old.root / old.run("run", "--json").json["report"]
    assert (b"Winter2026x" in report.read_bytes(), b"password=[redacted" in report.read_bytes()) == (
        False,
        True,
    )
