"""Which part of a program's output is its answer."""

import json
import textwrap

import pytest

from tests.adapters.wires import KEY, PYTHON, run, trace, traces, written
from tests.support.model_server import call

# Runs each input as a program, with `ask(text)`, to which the model says that text.
RUNNER = """
import http.client, json, os, sys, textwrap
from urllib.parse import urlsplit
base = urlsplit(os.environ["OPENAI_BASE_URL"])
connection = http.client.HTTPConnection(base.netloc)
def ask(reply, shown=""):
    body = {"model": "m", "messages": [{"role": "user", "content": shown}], "say": reply}
    connection.request("POST", base.path + "/chat/completions", json.dumps(body))
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]
exec(sys.stdin.read())
"""
LOGS = [
    "DEBUG get_order -> shipped",
    "INFO:httpx:HTTP Request: POST 200 OK",
    "WARNING:root:shipped",
    "2026-03-01 10:00:00,123 - bot - ERROR - shipped",
    "2026-03-01 10:00:00.123 | INFO     | bot:main:3 - shipped",
    "2026-03-01T10:00:00.123Z shipped",
    "\x1b[32m[info]\x1b[0m shipped",
    "[bot] WARN shipped",
    "【调试】订单已发货",
    "debug: shipped",
    'time=10:00 level=warn msg="shipped"',
    '{"level":30,"time":1772359200,"msg":"shipped"}',
    "[dotenv@17.2.1] injecting env (2) from .env",
    "◇ injected env (2) from .env",
    " 50%|█████     | 1/2\r100%|██████████| 2/2",
    "AI SDK Warning System: To turn off warning logging, set the AI_SDK_LOG_WARNINGS global to false.",
    "Done in 0.52s.",
]
LETTER = "Dear Li,\n\n- it left on Monday\n- call 555-0100 if it is late\n\n---\nINFO: we close at six"


@pytest.fixture
def play(project, model):
    model.answer(lambda request: request["say"] or call("get_order"))
    project.write("bot.py", RUNNER)
    return lambda *programs, **settings: traces(project, f"cmd:{PYTHON} -S bot.py", *programs, **settings)


def answers(played):
    return [each.answer if each.ending == "completed" else each.ending_detail for each in played]


@pytest.mark.parametrize("answer", ["ask('Not found.')", "'Not found.'"], ids=["model", "no model"])
def test_log_lines_on_either_side_are_left_out(play, answer):
    played = play(*(f"a = {answer}; print({log!r}); print(a); print({log!r})" for log in LOGS))
    assert answers(played) == ["Not found."] * len(LOGS)


@pytest.mark.parametrize("mode", ["live", "record"])
def test_whatever_is_printed_before_the_model_is_last_asked_is_a_log(play, mode):
    programs = [
        "print('The order has shipped'); print(ask('Not found.'))",
        "ask(None); print('查询结果：已发货\\n{\\n}'); print(ask('Not found.'))",
        "print('Thinking: shipped? ', end=''); print(ask('Not found.'))",
        "print('found'); print(json.loads(ask('{\"a\": \"Not found.\"}'))['a'])",
    ]
    for _ in range(2):
        assert answers(play(*programs, mode=mode)) == ["Not found."] * len(programs)


def test_a_terminals_effects_and_npms_banner_are_not_the_answer(play):
    played = play(
        r"print('\x1b[1mNot found.\x1b[0m')",
        r"print('shipped?\r\x1b[KNot found.\r')",
        r"print('\n> shop@1.0.0 start\n> node bot.js Has it\nshipped?\n\nNot found.')",
    )
    assert answers(played) == ["Not found."] * 3


def test_an_answer_of_any_shape_stays_whole(play):
    steps = "Steps:\n  1. Pack\n\nWarning: fragile\n[1] Terms"
    record = {"status": "shipped", "eta": "Friday"}
    expected = {
        f"print(ask({LETTER!r}))": LETTER,
        f"print(ask({LETTER!r}).upper())": LETTER.upper(),
        f"print('Bot:', ask({LETTER!r}))": f"Bot: {LETTER}",
        f"print(ask({LETTER!r}).replace('555-0100', 'us'))": LETTER.replace("555-0100", "us"),
        f"print(textwrap.fill(ask({LETTER!r}), 30))": textwrap.fill(LETTER, 30),
        f"print(json.dumps({{'n': 1, **json.loads(ask({json.dumps(record)!r}))}}, indent=1))": json.dumps(
            {"n": 1, **record}, indent=1
        ),
        "print(ask('One.\\n\\n好。')); print(ask('Two.'))": "One.\n\n好。\nTwo.",
        "a = ask('Fine.'); print(a); ask('safe', a)": "Fine.",
        "print(ask('<think>Has it\\nshipped?</think>\\nNo.'))": "No.",
        "print(ask('DEBUG is a level.'))": "DEBUG is a level.",
        "ask('2'); print('It has shipped.\\nThank you.')": "It has shipped.\nThank you.",
        f"print({steps!r})": steps,
        "print('ERROR: no such order')": "ERROR: no such order",
        "print('INFO')": "INFO",
    }
    assert answers(play(*expected)) == list(expected.values())


def test_output_that_could_be_answer_or_log_is_an_error_with_the_cure(play):
    played = play(
        "print(ask('Not found.')); print('the tool said shipped')",
        "a = ask('未找到'); print('工具返回：已发货'); print(a)",
        "a = ask('It has shipped.'); print('raw:', a); print('Sorry.')",
        'a = ask(\'{"why": "shipped", "a": "No."}\'); print(\'raw:\', a); print(json.loads(a)[\'a\'])',
        "a = ask('It has shipped.'); print(a); print(ask('Not found.', a))",
        "a = ask('shipped'); b = ask('Not found.'); print('route:', a); print(b)",
        "print('[orders] shipped'); print('Not found.')",
        "print('DEBUG order:\\n  shipped'); print('Not found.')",
        "print('DEBUG shipped')",
        "print('shipped'); ask('Not found.')",
        "print(json.dumps([{'role': 'assistant', 'content': 'No.'}])); print('bye')",
    )
    assert {each.ending for each in played} == {"error"}
    assert all("EVALKIT_ANSWER_FILE" in each.ending_detail for each in played)


def test_a_key_in_a_doubtful_line_is_not_quoted(project, play):
    (played,) = play("print(ask('No.')); print('x' * 50, os.environ['OPENAI_API_KEY'] * 9)")
    assert played.ending == "error"
    assert KEY[:6] not in written(project)


def test_a_trace_is_read_before_log_lines(play):
    (played,) = play("print(json.dumps([{'role': 'assistant', 'content': 'No.'}])); print('INFO bye')")
    assert (played.answer, played.calls_captured) == ("No.", True)


def test_the_answer_file_holds_the_answer_or_a_trace(play):
    write = "print(ask('shipped')); print('bye'); open(os.environ['EVALKIT_ANSWER_FILE'], 'w').write({!r})"
    recorded = json.dumps({"messages": [{"role": "assistant", "content": "No."}], "state": 1})
    played = play(write.format("DEBUG 好\nis it"), write.format(recorded))
    assert [(each.answer, each.state) for each in played] == [("DEBUG 好\nis it", None), ("No.", 1)]


@pytest.mark.parametrize(("answer", "expected"), [("stdout", "INFO Hi\nNo.\nBye"), ("model", "No.")])
def test_the_settings_can_say_what_the_answer_is(play, answer, expected):
    played = play("print('INFO Hi'); print(ask('No.')); print('Bye')", command={"answer": answer})
    assert answers(played) == [expected]


def test_the_models_reply_is_no_answer_where_none_was_seen(project):
    assert trace(project, "cmd:echo hi", command={"answer": "model"}).ending == "error"


def test_another_answer_setting_is_another_agent(project):
    one, other = (run(project, "cmd:echo a", command=each) for each in ({}, {"answer": "stdout"}))
    assert one.stored.setup.agent != other.stored.setup.agent
