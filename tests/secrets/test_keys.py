"""A key, and the account that goes with it, reach only the endpoint that they were set for."""

import os
import sys

import pytest

from evalkit import ToolLoop, UsageError
from evalkit.api.compare import compare_variants
from tests.support.judging import verdicts
from tests.support.model_server import ModelServer, failure
from tests.support.project import case

FIRST, SECOND = "first-key-0123456789", "second-key-0123456789"
ASK = "create(model='m', messages=[{'role': 'user', 'content': 'Hi'}]).choices[0].message.content"
AGENTS = {
    "loop": "from evalkit import ToolLoop\nagent = ToolLoop('prompt.md')",
    "context": f"def agent(input, ctx): return ctx.client.chat.completions.{ASK}",
    "own": f"import openai\ndef agent(input): return openai.OpenAI().chat.completions.{ASK}",
    "program": """
        import os, urllib.request
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "OpenAI-Organization": "org-1"}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        print(urllib.request.urlopen(urllib.request.Request(url, b'{"messages": []}', headers)).status)
    """,
}


@pytest.fixture
def other(project, model, monkeypatch):
    """A second provider, beside the project's own."""
    os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY=FIRST, OPENAI_ORG_ID="org-1", B_KEY=SECOND)
    project.write("prompt.md", "Be brief.")
    monkeypatch.setattr("evalkit.api.pipeline.variants.write_html", lambda view, path: None)
    monkeypatch.setattr("evalkit.api.compare.comparison_page", lambda comparison: "")
    with ModelServer() as server:
        yield server


def sent_to(server):
    return {
        (each["authorization"].removeprefix("Bearer "), each["openai-organization"])
        for each in server.headers
    }


def compare(project, kind, cases=None, options=(), **given):
    project.write(f"{kind}_agent.py", AGENTS[kind])
    agent = f"cmd:{sys.executable} {kind}_agent.py" if kind == "program" else f"{kind}_agent.py:agent"
    compare_variants(project.request(agent, cases or [case("a")], model="m", **dict(options)), given)


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.parametrize(("keys", "second"), [((), "unset"), (("OPENAI_API_KEY", "B_KEY"), SECOND)])
def test_each_variant_gets_only_its_own_key(project, model, other, kind, keys, second):
    compare(project, kind, base_url=[model.url, other.url], api_key_env=keys)
    assert (sent_to(model), sent_to(other)) == ({(FIRST, "org-1")}, {(second, None)})


def test_a_variant_does_not_take_the_judges_key_along(project, model, other):
    os.environ["JUDGE_KEY"] = "judge-key"
    model.answer([verdicts("yes")])
    cases, options = [case("a", expect={"judge": ["Is polite"]})], {"judge": {"api_key_env": "JUDGE_KEY"}}
    compare(project, "loop", cases, options, base_url=[other.url, model.url])
    assert sent_to(other) == {("unset", None)}
    assert {key for key, _ in sent_to(model)} == {FIRST, "judge-key"}


def test_one_key_is_not_given_to_two_endpoints(project, model, other):
    with pytest.raises(UsageError, match="once for each --base-url"):
        compare(project, "loop", base_url=[model.url, other.url], api_key_env=["B_KEY"])


@pytest.mark.parametrize("kind", ["loop", "own"])
def test_a_remote_variant_with_no_key_is_told_what_to_set(project, model, other, kind):
    with pytest.raises(UsageError, match=r"no key is set for b\.invalid.*--api-key-env"):
        compare(project, kind, base_url=[model.url, "https://b.invalid/v1"])
    assert not model.requests


def helpers(**own):
    own["model"] = "helper"
    return [{"judge": own}, {"judge": {"panel": [own]}}, {"judge": {"steps": own}}, {"user": own}]


@pytest.mark.parametrize("role", range(4), ids=["judge", "panel", "steps", "user"])
@pytest.mark.parametrize(("own", "key"), [({}, "unset"), ({"api_key_env": "B_KEY"}, SECOND)])
def test_a_helper_elsewhere_gets_only_its_own_key(project, model, other, role, own, key):
    def agent(input):
        return {"messages": [{"role": "assistant", "content": "ok", "tool_calls": [{"name": "ping"}]}]}

    cases = [case("a", expect={"judge": ["Is polite"]}, user={"goal": "Chat", "max_turns": 2})]
    project.evaluate(agent, cases, model="m", **helpers(base_url=other.url, **own)[role])
    assert sent_to(other) == {(key, None)}


def test_the_projects_base_url_and_a_judge_there_get_the_usual_key(project, model, other):
    other.answer(["ok", verdicts("yes")])
    cases, judge = [case("a", expect={"judge": ["Is polite"]})], {"base_url": f"{other.url}/"}
    assert project.evaluate(ToolLoop("prompt.md"), cases, model="m", base_url=other.url, judge=judge)
    assert sent_to(other) == {(FIRST, "org-1")}


def test_a_local_judge_that_wants_a_key_says_what_to_set(project, other):
    other.answer([failure(401)])
    cases, judge = [case("a", expect={"judge": ["Is polite"]})], {"base_url": other.url, "model": "j"}
    assert "api_key_env" in str(project.evaluate(lambda input: "ok", cases, judge=judge).to_dict())
