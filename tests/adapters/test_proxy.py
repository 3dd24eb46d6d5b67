import json
import os
import socket
import textwrap
import time
from pathlib import Path

import pytest

from evalkit import UsageError
from tests.adapters.wires import KEY, PYTHON, USAGE_CHUNK, chunk, dripping, run, trace, written
from tests.support.model_server import RESET, STALL, ModelServer, Raw, call, failure, say

CLIENT = """
import http.client, json, os, sys
from urllib.parse import urlsplit
BASE = os.environ["OPENAI_BASE_URL"]
MESSAGES = b'[{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]'
BODY = b'{"model":  "own", "messages": %s}' % MESSAGES
STREAMED = BODY[:-1] + b', "stream": true}'
def post(body=BODY, url=BASE + "/chat/completions"):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    key = {"Authorization": "Bearer " + os.environ.get("OPENAI_API_KEY", "")}
    connection.request("POST", urlsplit(url).path, body, key)
    return connection.getresponse()
def answer(*args, **options):
    return json.load(post(*args, **options))["choices"][0]["message"]["content"]
"""


def program(project, code):
    project.write("bot.py", CLIENT + textwrap.dedent(code))
    return f"cmd:{PYTHON} -S bot.py"


def test_the_real_clients_in_three_apis_streamed_and_not(project, model):
    seen = trace(
        project, f"cmd:{PYTHON} '{Path(__file__).with_name('six_ways.py')}' {{input}}", "你好", model="new"
    )
    assert seen.answer == "|".join(["echo 你好"] * 6)
    assert (seen.step_count, seen.usage.input_tokens, seen.usage.output_tokens) == (6, 12, 60)
    assert model.paths == [
        f"/v1/{path}" for path in ("chat/completions", "responses", "messages") for _ in "ab"
    ]
    assert {request["model"] for request in model.requests} == {"new"}
    assert all(KEY in str(headers) for headers in model.headers)
    assert KEY not in written(project)


def test_bytes_go_through_unchanged(project, model):
    body = json.dumps(say("Hi") | {"unknown": 1}, indent=3).encode()
    model.answer([Raw(body, headers={"X-Request-Id": "r-1"})])
    code = "r = post(); print(r.headers['X-Request-Id'], len(BODY), r.read().hex())"
    request_id, sent, received = trace(project, program(project, code)).answer.split()
    assert (request_id, sent, received) == ("r-1", model.headers[0]["Content-Length"], body.hex())


def test_a_refusal_goes_through_once_and_is_an_error_even_if_the_program_hides_it(project, model):
    model.answer([failure(429, "Slow down", {"Retry-After": "3"})])
    seen = trace(
        project, program(project, "r = post(); print(r.status, r.headers['Retry-After'], r.read().decode())")
    )
    assert seen.answer == '429 3 {"error": {"message": "Slow down"}}'
    assert (seen.ending, len(model.requests)) == ("error", 1)


def test_a_program_that_retries_past_a_failure_has_completed(project, model):
    model.answer([failure(500), "Fine."])
    seen = trace(project, program(project, "post().read(); print(answer())"))
    assert (seen.ending, seen.step_count) == ("completed", 1)


@pytest.mark.parametrize(
    ("reply", "ending"),
    [(failure(503), "error"), (RESET, "error"), (failure(400, "maximum context length"), "context_overflow")],
)
def test_a_crash_after_a_failed_call_is_put_down_to_that_call(project, model, reply, ending):
    model.answer([reply])
    assert trace(project, program(project, "print(answer())")).ending == ending


def test_a_model_that_stalls_is_an_error_not_a_timeout(project, model):
    model.answer([STALL])
    assert trace(project, program(project, "print(answer())"), timeout=4).ending == "error"


def test_chunks_arrive_as_they_are_sent_and_a_stream_that_is_left_is_still_counted(project):
    got_first = project.root / "got-first"

    def pieces():
        yield chunk("One")
        while not got_first.exists():
            time.sleep(0.01)
        time.sleep(0.2)
        yield from (chunk(" two", "stop"), USAGE_CHUNK)

    with dripping(pieces) as url:
        code = "post(STREAMED).readline(); open('got-first', 'w'); print('One two')"
        seen = trace(project, program(project, code), base_url=url, timeout=30)
    assert (seen.ending, seen.step_count, seen.usage.total_tokens) == ("completed", 1, 9)


def test_a_stream_that_breaks_is_broken_for_the_program_too(project):
    code = """
        try: post(STREAMED).read()
        except http.client.IncompleteRead: print("broken")
    """
    with dripping(lambda: [chunk("One"), None]) as url:
        seen = trace(project, program(project, code), base_url=url)
    assert (seen.answer, seen.ending) == ("broken", "error")


def test_a_recording_replays_with_no_key_and_no_model(project, model):
    agent = program(project, "os.environ['OPENAI_API_KEY']; print(answer())")
    trace(project, agent, mode="record")
    del os.environ["OPENAI_API_KEY"]
    replayed = trace(project, agent, mode="replay")
    assert (replayed.answer, replayed.replayed) == ("echo Hi", True)
    changed = trace(project, agent, mode="replay", model="other")
    assert (changed.ending, "no recording" in changed.ending_detail) == ("error", True)
    assert len(model.requests) == 1
    assert KEY not in written(project)


def test_the_prompt_can_be_swapped(project, model):
    run(project, program(project, "print(answer())"), prompt_swap=("Be kind.", "Be curt."))
    assert model.requests[0]["messages"][0]["content"] == "Be curt."


def test_a_local_server_needs_no_key_and_a_live_run_without_one_is_bad_usage(project, model):
    agent = program(project, "os.environ['OPENAI_API_KEY']; print(answer())")
    del os.environ["OPENAI_API_KEY"]
    assert trace(project, agent).answer == "echo Hi"
    del os.environ["OPENAI_BASE_URL"]
    with pytest.raises(UsageError, match="OPENAI_API_KEY is not set"):
        run(project, agent)


def test_a_named_variable_keeps_its_own_upstream(project, model):
    code = (
        "print(*(answer(url=os.environ[name] + '/chat/completions') for name in ('OTHER_URL', 'PLAIN_URL')))"
    )
    with ModelServer() as other:
        os.environ["OTHER_URL"] = other.url
        seen = trace(project, program(project, code), command={"base_url_env": ["OTHER_URL", "PLAIN_URL"]})
    assert (seen.answer, seen.step_count) == ("Hello. echo Hi", 2)


def test_only_a_live_trial_is_served_and_only_under_its_base_url(project, model):
    code = """
        earlier = open("url").read() if os.path.exists("url") else BASE.replace("/v1", "0/v1")
        open("url", "w").write(BASE)
        urls = earlier, BASE + "/..", BASE.removesuffix("/v1")
        print(*(post(url=url + "/chat/completions").status for url in urls))
    """
    stored = run(project, program(project, code), "a", "b", concurrency=1).stored
    assert [stored.trace(case, 0).answer for case in ("c0", "c1")] == ["404 404 404"] * 2
    assert model.requests == []
    port = int((project.root / "url").read_text().split(":")[2].partition("/")[0])
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_redirect_is_handed_back_and_not_followed(project, model):
    with ModelServer() as other:
        model.answer([Raw(status=307, headers={"Location": f"{other.url}/chat/completions"})])
        assert trace(project, program(project, "print(post().status)")).answer == "307"
    assert other.requests == []


@pytest.mark.parametrize(("mode", "ending", "sent"), [("live", "completed", 1), ("replay", "error", 0)])
def test_embeddings_pass_through_but_cannot_be_replayed(project, model, mode, ending, sent):
    model.answer([{"data": []}])
    seen = trace(project, program(project, "print(post(b'{}', BASE + '/embeddings').status)"), mode=mode)
    assert (seen.ending, len(model.requests), seen.usage) == (ending, sent, None)


def test_the_reply_to_a_request_that_cannot_be_read_is_still_seen(project, model):
    model.answer([call("wipe")])
    code = """post(b'{"messages": [{"role": "narrator", "content": "Hi"}]}').read(); print("Done.")"""
    seen = trace(project, program(project, code), model="new")
    assert ([made.name for made in seen.calls], model.requests[0]["model"]) == (["wipe"], "new")
