from pathlib import Path

import pytest

from evalkit.errors import UsageError
from evalkit.judge.rubric import SHIPPED, Rubrics
from evalkit.llm import Gateway
from evalkit.scorers.judged import JudgeScorer
from tests.support import judging
from tests.support.judging import case_of, judged_checks, prompt_of, settings_for, verdicts

TONE = """\
Judge the tone. <!-- a note for people -->

## Dimensions

- **Polite**: no blame,
  even when provoked
- 简短：不超过三句话

## Reference

Sorry about that.

## Examples

```
## Dimensions
- only an example
```
"""


def rubric_of(tmp_path, text, name="tone.md"):
    (tmp_path / name).write_bytes(text.encode())
    return Rubrics(tmp_path)["tone"]


@pytest.mark.parametrize(
    "text",
    [
        TONE,
        TONE.replace("- ", "-\u00a0").replace("## ", "##\u3000"),
        "\ufeff" + TONE.replace("\n", "  \r\n"),
        TONE.replace("## Dimensions", "CRITERIA:\n---", 1),
        TONE.replace("## Dimensions", "## 评分维度", 1).replace("## Reference", "## 参考答案"),
        TONE.replace("- **", "1. **").replace("  even", "   even").replace("- 简", "2. 简"),
    ],
)
def test_a_rubric_reads_the_same_however_it_is_saved(tmp_path, text):
    rubric = rubric_of(tmp_path, text, "Tone.MD")
    assert rubric.dimensions == ("Polite: no blame, even when provoked", "简短：不超过三句话")
    assert rubric.reference == "Sorry about that."
    assert rubric.guidance == "Judge the tone.\n\n## Examples\n\n```\n## Dimensions\n- only an example\n```"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<!-- to do -->\n", "tone.md:1: the rubric is empty"),
        ("Hi\n\n## Dimensions\nPolite", "tone.md:3: list"),
    ],
)
def test_a_rubric_that_asks_nothing_is_refused(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        rubric_of(tmp_path, text)


@pytest.mark.parametrize(
    "path",
    [*sorted(SHIPPED.glob("*.md")), *sorted((Path(__file__).parents[2] / "judges").glob("*.md"))],
    ids=str,
)
def test_the_shipped_and_example_rubrics_have_guidance_and_dimensions(path):
    rubric = Rubrics(path.parent)[path.stem]
    assert rubric.guidance
    assert len(rubric.dimensions) >= 2


def test_each_dimension_is_a_check_and_the_examples_reach_the_judge(model, project):
    project.write("judges/tone.md", TONE)
    model.answer([verdicts("yes", "no")])
    checks = judged_checks(settings_for(model, project.root), case_of(rubrics=["tone"]), judging.SHIPPED)
    assert [(check.name, check.status) for check in checks] == [("rubric", "pass"), ("rubric", "fail")]
    assert checks[1].reason == "not met: tone: 简短：不超过三句话 — because 2"
    prompt = prompt_of(model.requests[0])
    assert "only an example" in prompt
    assert "Sorry about that." in prompt
    assert "a note for people" not in prompt


def test_a_projects_rubric_replaces_the_shipped_one_and_frames_criteria(model, project):
    project.write("judges/completion.md", TONE)
    model.answer([verdicts("yes")])
    case = case_of(judge=["Apologises"], reference="My apologies.")
    judged_checks(settings_for(model, project.root), case, judging.SHIPPED)
    prompt = prompt_of(model.requests[0])
    assert prompt.startswith("Judge the tone.")
    assert "My apologies." in prompt
    assert "Polite" not in prompt
    assert "Sorry about that." not in prompt


def test_a_rubric_about_calls_cannot_pass_without_them(model, tmp_path):
    unseen = judging.SHIPPED.model_copy(update={"calls_captured": False})
    checks = judged_checks(
        settings_for(model, tmp_path), case_of(rubrics=["tool-use", "faithfulness"]), unseen
    )
    assert [(c.dimension, c.status) for c in checks] == [("tools", "error"), ("hallucination", "error")]


def test_an_unknown_rubric_is_found_before_any_call(model, tmp_path):
    settings = settings_for(model, tmp_path)
    [problem] = JudgeScorer(settings, Gateway(settings)).problems(case_of(rubrics=["faithfullness"]))
    assert "did you mean 'faithfulness'" in problem


def test_the_fingerprint_follows_what_decides_a_verdict(model, project):
    def fingerprint(case=None, **judge):
        settings = settings_for(model, project.root, judge)
        return JudgeScorer(settings, Gateway(settings)).fingerprint(case or case_of(judge=["a"]))

    before = fingerprint()
    project.write("judges/tone.md", TONE)
    assert fingerprint(base_url="http://127.0.0.1:1/v1") == before
    assert fingerprint(case_of(answer="a")) is None
    for change in (
        {"model": "other"},
        {"votes": 3},
        {"params": {"seed": 1}},
        {"claims": True},
        {"rubric": "tone"},
    ):
        assert fingerprint(**change) != before
    project.write("judges/completion.md", "Be strict.")
    assert fingerprint() != before


def test_a_judge_that_is_switched_off_is_neither_needed_nor_called(model, tmp_path):
    settings = settings_for(model, tmp_path, {"model": None})
    judged = JudgeScorer(settings, Gateway(settings))
    off = case_of(judge=["a"], levels={"judge": "off"})
    assert "--judge-model" in judged.model_problems([case_of(judge=["a"])])[0]
    assert judged.model_problems([off]) == []
    assert judged_checks(settings, off, judging.SHIPPED) == model.requests == []
