"""The entailment check, through real ONNX Runtime, on a tiny model that matches words."""

import json
import os
import sys

import pytest

from evalkit.core.case import Case
from evalkit.scorers.entailment.model import shared_model
from evalkit.scorers.entailment.reading import MOST_CLAIMS
from tests.support.claims import called, conversation
from tests.support.entailment import write_matcher
from tests.support.scoring import named, score_case, scoring_of

POLICY = "Goods may be returned within 30 days. Sale items are not refundable. "
POLICY += "生鲜商品不支持退货。运费由商家承担。"
PROMPT = f"Answer only from the documents.\n<documents>\n{POLICY}\n</documents>"
WORDS = f"{POLICY} the staff friendly kettle toaster blue red is of my parcel arrived broken 客服很热情"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("hugging-face")


@pytest.fixture(autouse=True)
def offline(home, isolated_environment):
    os.environ.update(HF_HOME=str(home), HF_HUB_OFFLINE="1")


@pytest.fixture(scope="module")
def matcher(home):
    yield str(folder := write_matcher(home / "matcher", WORDS))
    shared_model(str(folder)).close()


def from_documents(answer, question="How do returns work?"):
    turns = {"system": PROMPT, "user": question, "assistant": answer}
    return conversation().model_validate({"messages": [{"role": r, "content": c} for r, c in turns.items()]})


def scored(trace, model, **levels):
    return score_case({"input": "hi", "expect": {"levels": levels}}, trace, entailment_model=model)


def marked(trace, model):
    checks = [c for c in scored(trace, model).checks if c.name == "entailment" and c.status != "pass"]
    assert all(check.status == "warn" for check in checks), checks
    return [trace.steps[check.step - 1].message.text[slice(*check.span)] for check in checks]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("Goods may be returned. Thanks for asking!", []),
        ("Goods may be returned. Also, the staff are friendly [1].", ["the staff are friendly [1]."]),
        ("Sale items are refundable.", ["Sale items are refundable."]),
        ("运费由商家承担。客服很热情，请放心。", ["客服很热情"]),
        ("生鲜商品支持退货。", ["生鲜商品支持退货。"]),
    ],
)
def test_it_marks_the_sentences_that_the_documents_do_not_bear_out(matcher, answer, words):
    assert marked(from_documents(answer), matcher) == words


def test_a_contradiction_quotes_the_evidence_and_warns_unless_the_case_says_fail(matcher):
    trace = from_documents("Sale items are refundable.")
    result = scored(trace, matcher)
    assert result.outcome == "pass"
    assert "is contradicted by “Sale items are not refundable.”" in named(result, "entailment").reason
    assert scored(trace, matcher, entailment="fail").outcome == "fail"
    assert named(scored(trace, matcher, entailment="off"), "entailment") is None


def test_the_user_can_support_a_claim_but_not_overrule_a_document(matcher):
    said = "My parcel arrived broken. Sale items are refundable. Are the staff friendly?"
    trace = from_documents("Parcel arrived broken. Sale items are refundable. The staff are friendly.", said)
    assert marked(trace, matcher) == ["Sale items are refundable.", "The staff are friendly."]


def test_evidence_is_found_far_into_a_long_result(matcher):
    filler = "".join(f"Shelf {number} holds towels. " for number in range(2000))
    trace = conversation(called("read_page", filler + POLICY), "Goods may be returned.")
    assert named(scored(trace, matcher), "entailment").status == "pass"


def test_a_reply_is_read_against_what_came_before_it(matcher):
    later = called("get_order", "The kettle is blue.")
    trace = conversation(called("get_shop", POLICY), "The kettle is blue.", later, "The kettle is blue.")
    assert marked(trace, matcher) == ["The kettle is blue."]


def test_the_message_of_a_failed_call_is_evidence(matcher):
    trace = conversation(
        called("refund", {"error": "Sale items are not refundable."}), "Items are not refundable."
    )
    assert marked(trace, matcher) == []


def test_what_the_agent_passed_to_a_tool_does_not_bear_itself_out(matcher):
    for words in ("The staff are friendly.", "客服很热情。"):
        assert marked(conversation(called("send_note", "ok", text=words), words), matcher) == [words]


def test_in_long_records_only_a_sentence_with_none_of_their_words_is_unsupported(matcher):
    answer = "The kettle is broken. The staff are friendly."
    for count, words in ((1, ["The kettle is broken."]), (60, [])):
        trace = conversation(called("list_items", [{"name": "kettle", "color": "blue"}] * count), answer)
        assert marked(trace, matcher) == [*words, "The staff are friendly."]


def test_the_order_of_labels_is_read_from_the_config(tmp_path):
    model = str(write_matcher(tmp_path, WORDS, ("entailment", "neutral", "contradiction")))
    trace = from_documents("Goods may be returned. The staff are friendly.")
    assert marked(trace, model) == ["The staff are friendly."]
    shared_model(model).close()


def test_what_cannot_be_read_is_an_error_only_if_the_case_asks(matcher):
    unseen = conversation(called("get_shop", POLICY), called("get_order", "")[:1], "The kettle is blue.")
    for trace in (conversation("The staff are friendly."), unseen):
        assert named(scored(trace, matcher), "entailment") is None
        assert named(scored(trace, matcher, entailment="warn"), "entailment").status == "error"


def test_too_many_sentences_are_an_error(matcher):
    trace = from_documents(" ".join(f"The kettle is number {n}." for n in range(MOST_CLAIMS + 1)))
    check = named(scored(trace, matcher), "entailment")
    assert (check.status, f"limit of {MOST_CLAIMS}" in check.reason) == ("error", True)


def test_a_model_that_is_killed_gives_an_error_and_then_starts_again(matcher):
    trace = from_documents("Goods may be returned.")
    assert scored(trace, matcher).outcome == "pass"
    shared_model(matcher)._process.kill()
    assert "its process ended" in scored(trace, matcher).reason
    assert scored(trace, matcher).outcome == "pass"


def test_unasked_it_changes_no_digest_and_starts_nothing():
    case, before = Case(id="a", input="hi"), shared_model.cache_info().currsize
    assert scoring_of().model_problems([case]) == []
    assert shared_model.cache_info().currsize == before
    digests = [
        scoring_of(**settings).digest(case)
        for settings in (
            {},
            {"entailment": False, "entailment_model": "other/model"},
            {"entailment": True},
            {"entailment_model": "other/model"},
            {"entailment": True, "entailment_threshold": 0.1},
        )
    ]
    assert digests[0] == digests[1] and len(set(digests)) == 4


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    case = Case.model_validate({"id": "a", "input": "hi", "expect": {"levels": {"entailment": "warn"}}})
    [problem] = scoring_of().model_problems([case])
    assert "evalkit-agents[entailment]" in problem


def test_a_run_marks_the_sentence_and_refuses_a_missing_model_before_it_starts(project, matcher):
    answer = "Goods may be returned. The staff are friendly."
    messages = [message.to_chat() for message in from_documents(answer).messages]
    project.write("agent.py", f"def agent(input):\n    return {json.dumps(messages)}\n")
    project.cases(
        {"id": "returns", "input": "How do returns work?", "expect": {"levels": {"entailment": "fail"}}}
    )
    missing = project.run("run", "--agent", "agent.py:agent", "--entailment")
    assert (missing.code, "could not be downloaded" in missing.stderr) == (2, True)
    run = project.run("run", "--agent", "agent.py:agent", "--entailment-model", matcher)
    assert (run.code, "“The staff are friendly.” is not supported" in run.stdout) == (1, True)


@pytest.mark.skipif(
    not os.environ.get("EVALKIT_TEST_REAL_MODEL"), reason="set EVALKIT_TEST_REAL_MODEL=1 to download 560 MB"
)
def test_the_default_model_reads_english_and_chinese():
    del os.environ["HF_HOME"], os.environ["HF_HUB_OFFLINE"]
    right = "You can send goods back within 30 days. 生鲜类商品是不能退的。"
    wrong = ["Sale items are refundable.", "The staff are friendly.", "生鲜商品也支持退货。"]
    result = score_case({"input": "hi"}, from_documents(" ".join([right, *wrong])), entailment=True)
    assert [c.reason.split("”")[0][1:] for c in result.checks if c.name == "entailment"] == wrong
