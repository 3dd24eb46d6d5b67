"""Where a program's calls and keys go, for the ways in which the Node SDKs read the environment."""

import os

import pytest

from evalkit import UsageError
from tests.adapters.wires import KEY, PYTHON, run, trace, traces
from tests.support.model_server import ModelServer

AZURE_KEY = "azure-0123456789abcdef"
DEPLOYMENT = "/deployments/shop/chat/completions?api-version=2024-10-21"
CLIENT = f"""
import json, sys, urllib.request
from os import environ as env
def post(url, **headers):
    body = b'{{"model": "m", "system": "", "messages": [{{"role": "user", "content": "Hi"}}]}}'
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
def azure(endpoint=None):
    if endpoint and env.get("OPENAI_BASE_URL"):
        sys.exit("Error: baseURL and endpoint are mutually exclusive")
    base = env.get("OPENAI_BASE_URL") or endpoint.rstrip("/") + "/openai"
    post(base + "{DEPLOYMENT}", **{{"api-key": "{AZURE_KEY}"}})
def openai():
    post(env["OPENAI_BASE_URL"] + "/chat/completions", authorization="Bearer " + env["OPENAI_API_KEY"])
"""


def program(project, code):
    project.write("bot.py", CLIENT + code)
    return f"cmd:{PYTHON} -S bot.py"


@pytest.fixture
def azure(model):
    model.answer(["Hello."])
    with ModelServer() as server:
        os.environ.update(AZURE_OPENAI_ENDPOINT=server.url.removesuffix("v1"), AZURE_OPENAI_API_KEY=AZURE_KEY)
        yield server


@pytest.mark.parametrize("code", ["azure()", "azure(env['AZURE_OPENAI_ENDPOINT'])"])
def test_azures_calls_are_seen_and_go_to_azure(project, model, azure, code):
    assert [each.step_count for each in traces(project, program(project, code), "a", "b")] == [1, 1]
    assert (azure.paths, model.paths) == ([f"/openai{DEPLOYMENT}"] * 2, [])
    assert (azure.headers[0]["api-key"], azure.headers[0]["authorization"]) == (AZURE_KEY, None)


def test_each_of_two_clients_reaches_its_own_upstream(project, model, azure):
    assert trace(project, program(project, "azure(); openai()")).step_count == 2
    assert AZURE_KEY not in str(model.headers[0])
    assert KEY not in str(azure.headers[0])


@pytest.mark.parametrize("code", ["azure({}); openai()", "openai(); azure({})"])
def test_two_clients_that_cannot_both_be_seen_are_bad_usage(project, azure, code):
    with pytest.raises(UsageError, match="Leave `endpoint` out"):
        run(project, program(project, code.format("env['AZURE_OPENAI_ENDPOINT']")))


@pytest.mark.parametrize("code", ["azure()", "env['OPENAI_API_KEY'] = env['AZURE_OPENAI_API_KEY']; openai()"])
def test_azures_key_is_not_sent_elsewhere(project, model, azure, code):
    del os.environ["AZURE_OPENAI_ENDPOINT"]
    with pytest.raises(UsageError, match="Set AZURE_OPENAI_ENDPOINT"):
        run(project, program(project, code))
    assert not model.requests


def test_the_usual_base_url_may_be_azures(project, azure):
    os.environ["OPENAI_BASE_URL"] = os.environ.pop("AZURE_OPENAI_ENDPOINT") + "openai"
    trace(project, program(project, "azure()"))
    assert (azure.paths, azure.headers[0]["api-key"]) == ([f"/openai{DEPLOYMENT}"], AZURE_KEY)


def test_azures_endpoint_may_be_a_whole_url(project, azure):
    os.environ["AZURE_OPENAI_ENDPOINT"] += f"openai{DEPLOYMENT}"
    assert trace(project, program(project, "post(env['AZURE_OPENAI_ENDPOINT'])")).step_count == 1
    assert azure.paths == [f"/openai{DEPLOYMENT}"]


@pytest.mark.parametrize(("base", "path"), [("", "/v1/messages"), ("", "/messages"), ("/v1", "/messages")])
def test_anthropics_base_url_serves_with_or_without_the_version(project, model, base, path):
    os.environ["ANTHROPIC_BASE_URL"] += base
    assert trace(project, program(project, f"post(env['ANTHROPIC_BASE_URL'] + '{path}')")).step_count == 1
    assert model.paths == ["/v1/messages"]
