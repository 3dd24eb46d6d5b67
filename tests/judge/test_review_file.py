"""A saved review may come from anyone, and be of another run or another time."""

import json
import shutil

import pytest

from evalkit.api.import_review import import_review
from evalkit.api.settings import load_settings
from evalkit.errors import UsageError
from evalkit.judge.labels import label_files, read_labels
from evalkit.report.review import trace_digest
from evalkit.store import find_run, open_run
from tests.support.project import case


def agent(text):
    if text == "crash":
        raise RuntimeError("boom")
    return text


class Reviewed:
    def __init__(self, project):
        project.cases(case("passes", "ok"), case("fails", "no"), case("crashes", "crash"))
        project.evaluate(agent)
        self.root, self.settings = project.root, load_settings(project.root)
        self.stored = open_run(find_run(self.settings.runs_folder, None))
        self.digests = {name: trace_digest(self.stored.trace(name, 0)) for name in self.stored.run.cases}

    def trial(self, name, label="fail", **keys):
        return {"case": name, "trial": 0, "digest": self.digests[name], "answers": [{"label": label}]} | keys

    def take_in(self, *trials, folder=None, **keys):
        review = {"format": "evalkit-review", "version": 1, "run": self.stored.folder.name, "trials": trials}
        (path := self.root / "review.json").write_text(json.dumps(review | keys), encoding="utf-8")
        return import_review(self.settings, path, folder)

    @property
    def labels(self):
        return [
            (each.label.label, each.label.note) for each in read_labels(label_files(self.root / "judges"))
        ]


@pytest.fixture
def reviewed(project):
    return Reviewed(project)


def test_a_file_that_does_not_fit_is_refused_whole(reviewed):
    good, other = reviewed.trial("fails", library=True), reviewed.trial("passes")
    for trial, keys, cause in [
        (other, {"version": 2}, "version 2 is newer"),
        (other, {"format": "other"}, "is not one saved review"),
        (other, {"run": f"../runs/{reviewed.stored.folder.name}"}, "name the run's folder"),
        (other, {"run": "*"}, "name the run's folder"),
        (good, {}, "is there twice"),
        (other | {"case": "absent"}, {}, "has no trace of this trial"),
        (other | {"trial": 7}, {}, "has no trace of this trial"),
        (other | {"digest": "0"}, {}, "not the trial that was reviewed"),
        (other | {"answers": [{"label": "maybe"}]}, {}, "label"),
        (other | {"answers": [{"label": "pass", "rubric": "../x"}]}, {}, "the case does not ask"),
        (other | {"note": "x" * 4_001}, {}, "note"),
        (other | {"expect": {}}, {}, "expect"),
    ]:
        with pytest.raises(UsageError, match=cause):
            reviewed.take_in(good, trial, **keys)
    assert reviewed.labels == []
    assert not (reviewed.root / "cases/failures.jsonl").exists()


def test_a_later_answer_replaces_the_earlier_and_says_so(reviewed):
    reviewed.take_in(reviewed.trial("passes", "pass", note="fine"))
    done = reviewed.take_in(reviewed.trial("passes", "fail"))

    assert reviewed.labels == [("fail", "fine")]
    assert "was labelled pass, and is now fail" in done.notes[0]


def test_what_cannot_be_taken_in_is_named_and_the_rest_is_kept(reviewed):
    done = reviewed.take_in(reviewed.trial("passes", library=True), reviewed.trial("crashes", library=True))

    assert ["say what it should have done" in problem for problem in done.problems] == [True]
    assert ["cut short" in note for note in done.notes] == [True]
    assert (reviewed.labels, [name.partition("-")[0] for name in done.cases]) == ([("fail", "")], ["crashes"])


def test_a_case_that_was_added_and_then_renamed_is_not_added_or_counted_again(reviewed):
    picked, library = reviewed.trial("fails", library=True), reviewed.root / "cases/failures.jsonl"
    [name] = reviewed.take_in(picked).cases
    library.write_text(renamed := library.read_text().replace(name, "mine"))

    assert reviewed.take_in(picked).known_cases == 1
    assert library.read_text() == renamed


def test_a_run_from_elsewhere_is_named_by_its_folder(reviewed, tmp_path):
    moved = shutil.move(reviewed.stored.folder, tmp_path / "artifact")

    reviewed.take_in(reviewed.trial("passes", "pass"), folder=str(moved))

    assert reviewed.labels == [("pass", "")]
