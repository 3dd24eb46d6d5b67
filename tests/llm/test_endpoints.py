"""Where a request goes, by which way, and which endpoint a recording answers for."""

import json
import ssl
import subprocess

import openai
import pytest

from evalkit import ToolLoop
from tests.support.judging import verdicts
from tests.support.model_server import ModelServer
from tests.support.project import case, outcomes

HELLO = [{"role": "user", "content": "Hello"}]
# Only a proxy ever sees this name.
FAR = "http://model.invalid/v1"


@pytest.fixture
def other():
    with ModelServer() as server:
        server.answer(["no"])
        yield server


@pytest.fixture
def run(project, model, monkeypatch):
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name.upper()}_PROXY", raising=False)
    project.use(model)
    model.answer(lambda request: verdicts("yes") if request["model"] == "j" else "ok")
    loop = ToolLoop(project.write("prompt.md", "Be brief."), [])
    return lambda agent=loop, cases=None, **options: project.evaluate(
        agent, cases or [case("a")], model="m", **options
    )


def ask(client):
    return client.chat.completions.create(model="m", messages=HELLO).choices[0].message.content


def test_two_endpoints_recordings_live_side_by_side(project, run, model, other):
    assert run(mode="record")
    assert outcomes(run(mode="replay", base_url=other.url)) == {"a": "E"}
    for mode in ("record", "replay"):
        assert outcomes(run(mode=mode, base_url=other.url)) == {"a": "F"}
        assert run(mode=mode, base_url=model.url.replace("127.0.0.1", "localhost") + "/")
    assert (len(model.requests), len(other.requests)) == (1, 1)
    project.env = {"OPENAI_BASE_URL": "", "OPENAI_API_KEY": ""}
    assert "name one as `base_url`" in run(mode="replay").trace("a").ending_detail


@pytest.mark.parametrize(("mode", "key"), [("record", ""), ("replay", ""), ("replay", "unrelated")])
def test_a_replay_needs_no_endpoint(project, run, monkeypatch, mode, key):
    agents = [lambda input, ctx: ask(ctx.client), lambda input: ask(openai.OpenAI())]
    assert all(run(agent, mode="record") for agent in agents)
    monkeypatch.delenv("OPENAI_BASE_URL")
    project.env = {"OPENAI_API_KEY": key}
    assert all(run(agent, mode=mode) for agent in agents)


def test_a_client_with_its_own_address_is_replayed_for_that_address(project, run, model, other):
    def agent_at(url):
        return lambda input: ask(openai.OpenAI(base_url=url, api_key="k"))

    project.env = {}
    assert run(agent_at(model.url), mode="record") and run(agent_at(model.url), mode="replay")
    assert outcomes(run(agent_at(other.url), mode="replay")) == {"a": "E"}


def test_a_stored_endpoint_holds_no_secret(project, run, model):
    url = model.url.replace("/v1", "/gateway/T0ken9x/v1")
    assert run(mode="record", base_url=f"{url}?code=hunter2")
    assert run(mode="replay", base_url=f"{url}?code=rotated")
    line = (project.root / "reports/recordings/agent.jsonl").read_text()
    assert json.loads(line)["endpoint"].startswith(f"127.0.0.1:{model.server_port}/gateway/")
    assert "hunter2" not in line and "t0ken9x" not in line.lower()


@pytest.mark.parametrize(
    "agent",
    [{}, {"agent": lambda input, ctx: ask(ctx.client)}, {"agent": lambda input: ask(openai.OpenAI())}],
)
def test_the_query_of_a_base_url_follows_the_path(run, model, agent):
    cases = [case("a", expect={"judge": ["Is polite"]})]
    assert run(**agent, cases=cases, judge_model="j", base_url=f"{model.url}/?api-version=2024-10-21")
    assert model.paths == ["/v1/chat/completions?api-version=2024-10-21"] * 2


def test_custom_headers_go_only_to_their_own_endpoint(run, model, other, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: shop\nX-Route: a:b")
    other.answer([verdicts("yes")])
    assert run(
        cases=[case("a", expect={"judge": ["Is polite"]})], judge={"model": "j", "base_url": other.url}
    )
    assert (model.headers[0]["X-Team"], model.headers[0]["X-Route"]) == ("shop", "a:b")
    assert "X-Team" not in other.headers[0]


@pytest.mark.parametrize(("variable", "scheme"), [("ALL_PROXY", "http://"), ("http_proxy", "")])
def test_a_proxy_is_used(run, model, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}127.0.0.1:{model.server_port}")
    assert run(base_url=FAR)
    assert model.paths == [f"{FAR}/chat/completions"]


def test_a_socks_proxy_stops_the_run_unless_it_is_not_needed(run, model, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:hunter2@127.0.0.1:1")
    said = run(base_url=FAR).trace("a").ending_detail
    assert "set HTTP_PROXY" in said and "hunter2" not in said
    stopped = run(cases=[case(name) for name in "abc"], base_url=FAR, concurrency=1)
    assert list(outcomes(stopped).values()) == ["E", "", ""]
    assert run()
    monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{model.server_port}")
    assert run(base_url=FAR)


def test_a_certificate_is_checked_against_those_that_the_environment_names(run, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ModelServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.answer(["ok"])
    with server:
        url = server.url.replace("http", "https")
        assert "is not trusted" in run(base_url=url).trace("a").ending_detail
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert run(base_url=url)


@pytest.mark.parametrize("agent", [lambda input, ctx: ask(ctx.client), lambda input: ask(openai.OpenAI())])
def test_an_agent_that_is_moved_elsewhere_leaves_the_custom_headers_behind(run, other, monkeypatch, agent):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: shop\nAuthorization: Bearer gateway")
    monkeypatch.setenv("OTHER_KEY", "its-own")
    run(agent, base_url=other.url, api_key_env="OTHER_KEY")
    assert (other.headers[0]["X-Team"], other.headers[0]["Authorization"]) == (None, "Bearer its-own")
