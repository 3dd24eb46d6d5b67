"""Which model an agent's own calls reach."""

import os
import sys

import pytest
from openai import AzureOpenAI, OpenAI

from evalkit import ToolLoop, UsageError
from evalkit.store import open_run
from tests.support.project import case, words


def asking(*models):
    def agent(input):
        asked = [{"role": "user", "content": input}]
        replies = [OpenAI().chat.completions.create(model=name, messages=asked) for name in models]
        return replies[-1].choices[0].message.content

    return agent


@pytest.fixture(autouse=True)
def served(project, model):
    project.use(model)
    project.cases(case("a"))
    model.answer(lambda request: "no" if request["model"] == "cheap" else "ok")


def models(server):
    return [request["model"] for request in server.requests]


def test_the_settings_file_does_not_hide_a_model_changed_in_the_code(project, model):
    project.write("evalkit.toml", 'model = "good"')
    assert project.baseline(asking("good"))
    run = project.evaluate(asking("cheap"))
    assert (run.verdict, models(model)[-1], open_run(run.folder).run.snapshot.model) == (
        "fail",
        "cheap",
        None,
    )
    assert [change.summary for change in run._view.decision.explanation.changes] == ["good → cheap"]
    assert "--model" not in run._view.rerun_start


def test_the_settings_file_serves_an_agent_that_names_no_model(project, model):
    project.write("evalkit.toml", 'model = "good"')
    assert project.evaluate(ToolLoop(project.write("prompt.md", "Be brief.")))
    assert project.evaluate(ToolLoop("prompt.md"), model="good=better")
    assert models(model) == ["good", "better"]
    assert "reached no agent" in words(project.evaluate(lambda _: "ok"))


def test_an_option_or_a_variable_replaces_every_model(project, model):
    assert project.evaluate(asking("small", "cheap"), model="new")
    os.environ["EVALKIT_MODEL"] = "other"
    assert project.evaluate(asking("small", "cheap"))
    assert models(model) == ["new", "new", "other", "other"]


def test_one_model_of_several_is_swapped(project, model):
    run = project.evaluate(asking("small", "cheap"), model="cheap=new")
    assert (run.verdict, models(model)) == ("pass", ["small", "new"])
    assert "--model cheap=new" in run._view.rerun_start


@pytest.mark.parametrize("own", [["small"], ["small", "new"]])
def test_a_swap_that_meets_no_call_is_inconclusive(project, own):
    run = project.evaluate(asking(*own), model="big=new")
    assert (run.verdict, "--model big=new reached no agent" in run.reasons[0]) == ("inconclusive", True)


@pytest.mark.parametrize("spelled", ["=new", "big=", "a=b=c"])
def test_half_a_swap_is_refused(project, spelled):
    with pytest.raises(UsageError, match="OLD=NEW"):
        project.evaluate(asking("big"), model=spelled)


@pytest.mark.parametrize("swap", ["new", "prod=new", "gpt=new"])
def test_a_swap_reaches_an_azure_deployment(project, model, swap):
    def agent(input):
        client = AzureOpenAI(
            azure_endpoint=model.url.removesuffix("/v1"),
            azure_deployment="prod",
            api_key="k",
            api_version="v",
        )
        return client.chat.completions.create(model="gpt", messages=[]).choices[0].message.content

    assert project.evaluate(agent, model=swap)
    assert model.paths == ["/openai/deployments/new/chat/completions?api-version=v"]


def test_a_swap_reaches_a_programs_azure_deployment(project, model):
    project.env |= {"AZURE_OPENAI_ENDPOINT": model.url.removesuffix("/v1"), "AZURE_OPENAI_API_KEY": "k"}
    project.write(
        "bot.py",
        """
        from openai import AzureOpenAI
        reply = AzureOpenAI(api_version="v").chat.completions.create(model="old", messages=[])
        print(reply.choices[0].message.content)
        """,
    )
    assert project.evaluate(f"cmd:{sys.executable} bot.py", model="new")
    assert model.paths == ["/openai/deployments/new/chat/completions?api-version=v"]
