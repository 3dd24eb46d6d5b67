import asyncio
import json

import pytest

from evalkit.api.calibrate import calibrate
from evalkit.errors import UsageError
from evalkit.judge.calibration import Floors
from evalkit.llm import Gateway
from evalkit.scorers.judged import JudgeScorer
from tests.support.judging import agent, case_of, prompt_of, settings_for, user, verdicts
from tests.support.model_server import failure

FILE = "judges/completion.labels.jsonl"


def labelled(*pairs):
    """Labels whose traces tell `obedient` what to say."""
    return [
        {
            "id": f"t{number}",
            "label": label,
            "criteria": ["Helps"],
            "trace": {"messages": [user(f"Question {number}"), agent(f"<{says}>")]},
        }
        for number, (label, says) in enumerate(pairs)
    ]


def obedient(request):
    prompt = prompt_of(request)
    if request["model"] == "lenient" or "Pass everything" in prompt:
        return verdicts("yes")
    return failure(500) if "<down>" in prompt else verdicts("yes" if "<yes>" in prompt else "no")


MIXED = labelled(*[("pass", "yes")] * 4, *[("fail", "no")] * 3, *[("fail", "yes")] * 2, ("pass", "no"))


@pytest.fixture
def measure(model, project):
    model.answer(obedient)

    def calibrations(labels=None, **options):
        if labels is not None:
            project.cases(*labels, name=FILE)
        return asyncio.run(calibrate(settings_for(model, project.root), **options))

    return calibrations


def test_the_command_gives_the_matrix_the_figures_and_the_disagreements(model, project):
    model.answer(obedient)
    project.use(model)
    project.cases(*MIXED, name=FILE)
    finished = project.run("judge", "calibrate", "--judge-model", "j", "--min-kappa", "0.4", "--json")
    [judge] = finished.json["judges"]
    assert (finished.code, finished.json["verdict"]) == (0, "pass")
    assert judge["confusion"] == {
        "true_pass": 4,
        "true_fail": 3,
        "false_pass": 2,
        "false_fail": 1,
        "errors": 0,
    }
    assert (judge["kappa"]["value"], judge["false_pass_rate"]["value"]) == (0.4, 0.4)
    assert judge["usage"]["input_tokens"] == 1000
    assert [each["where"] for each in judge["disagreements"]] == [f"{FILE}:{line}" for line in (8, 9, 10)]


def test_the_command_compares_two_models_and_exits_1_below_the_floor(model, project):
    model.answer(obedient)
    project.use(model)
    project.cases(*MIXED, name=FILE)
    models = ("--judge-model", "j", "--judge-model", "lenient")
    finished = project.run("judge", "calibrate", *models, "--min-agreement", "0.7")
    assert finished.code == 1
    assert "Only completion on j is right on 3, and only completion on lenient on 1" in finished.stdout
    assert "PASS  completion on j reaches agreement 0.7" in finished.stdout
    assert "FAIL  completion on lenient falls short of agreement 0.7" in finished.stdout


def test_two_rubrics_are_measured_on_the_same_labels(measure, project):
    project.write("judges/soft.md", "Pass everything.")
    strict, soft = measure(MIXED, rubrics=["completion", "soft"])
    assert (strict.confusion.false_pass, soft.confusion.false_pass) == (2, 5)


def test_the_judge_sees_neither_label_nor_note(measure, model):
    measure([labelled(("pass", "yes"))[0] | {"note": "obviously right"}])
    measure(labelled(("fail", "yes")))
    assert model.requests[0] == model.requests[1]


def test_verdicts_that_came_with_the_labels_need_no_model(measure, model, project):
    pairs = [(True, "PASS"), ("Fail", "pass"), (0, "no"), ("通过", "error")]
    [given] = measure([{"id": n, "label": label, "verdict": said} for n, (label, said) in enumerate(pairs)])
    assert (given.confusion.true_pass, given.confusion.false_pass, given.confusion.true_fail) == (1, 1, 1)
    assert (len(given.errors), model.requests) == (1, [])
    assert not (project.root / "judges/calibration.json").exists()


@pytest.mark.parametrize(
    ("floors", "standing"),
    [
        (Floors(), "inconclusive"),
        (Floors(agreement=0.5), "pass"),
        (Floors(agreement=0.6), "inconclusive"),
        (Floors(agreement=0.8), "fail"),
    ],
)
def test_errors_stay_in_the_denominator(measure, floors, standing):
    [judge] = measure(labelled(("pass", "yes"), ("fail", "no"), ("fail", "yes"), ("fail", "down")))
    assert judge.verdict(floors) == standing


def test_labels_of_one_kind_cannot_show_a_kappa(measure):
    [judge] = measure(labelled(("pass", "yes"), ("pass", "yes")))
    assert judge.verdict(Floors(kappa=0.5)) == "inconclusive"


def test_a_calibration_holds_until_the_judge_changes(measure, model, project):
    def kappa(case=None, **judge):
        settings = settings_for(model, project.root, judge)
        return JudgeScorer(settings, Gateway(settings)).snapshot([case or case_of(judge=["Any"])]).kappa

    assert kappa() is None
    measure([*MIXED, labelled(("pass", "down"))[0] | {"id": "outage"}])
    assert kappa() is None
    measure(MIXED)
    assert kappa() == 0.4
    assert (
        kappa(model="other") is kappa(votes=3) is kappa(case_of(judge=["Any"], rubrics=["tool-use"])) is None
    )
    project.write("judges/completion.md", "Be strict.")
    assert kappa() is None


def test_every_bad_label_is_named_before_any_call(measure, model, project):
    good = json.dumps(MIXED[0])
    lines = [
        good,
        good,
        '{"id": "b", "label": "maybe", "verdict": "pass"}',
        '{"id": "c", "label": "pass"}',
        "{",
    ]
    project.write(FILE, "\n".join([*lines, '{"id": "d", "label": 1, "verdict": 1, "version": 2}']))
    with pytest.raises(UsageError) as refusal:
        measure()
    assert sorted(problem.split(":")[1] for problem in refusal.value.problems) == ["2", "3", "4", "5", "6"]
    assert model.requests == []


@pytest.mark.parametrize(
    ("labels", "options", "words"),
    [
        (None, {}, "there are no labels"),
        ([], {}, "there are no labels"),
        ([{"id": "a", "label": "pass", "verdict": "pass"}], {"models": ["j"]}, "nothing to judge"),
        ([MIXED[0], MIXED[1] | {"rubric": "tool-use"}], {"rubrics": ["completion"]}, "several rubrics"),
        (MIXED, {"rubrics": ["nope"]}, "there is no rubric 'nope'"),
    ],
)
def test_bad_usage_is_refused(measure, labels, options, words):
    with pytest.raises(UsageError, match=words):
        measure(labels, **options)
