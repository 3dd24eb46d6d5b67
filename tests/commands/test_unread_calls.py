import pytest

from evalkit.api.evaluate import Evaluation
from evalkit.api.score import score_traces
from tests.support.judging import agent, user
from tests.support.project import case, outcomes


@pytest.mark.parametrize(
    "messages",
    [
        [agent('<code>delete_order(order_id="A-1")</code>'), user("Observation: ok"), agent("Done.")],
        [agent("Done.") | {"metadata": {"tool": "delete_order"}}],
    ],
)
def test_a_sign_of_a_call_keeps_forbid_from_passing(project, messages):
    project.cases(case("a", expect={"forbid": ["delete_order"]}))
    log = project.cases({"case": "a", "messages": [user("Tidy up."), *messages]}, name="log.jsonl")
    assert outcomes(Evaluation(score_traces([str(log)], project.request()))) == {"a": "E"}
