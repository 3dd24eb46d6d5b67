import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from evalkit import UsageError
from tests.adapters.wires import KEY, PYTHON, run, trace, traces, written
from tests.support.project import REPOSITORY

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses sh")

AWKWARD = [
    'say "hi" it\'s',
    "$(touch hacked) `id`",
    "{input} {model} {0}",
    "订单 A-1002 在哪里？",
    "--help; a | b",
]


def script(project, text, arguments="{input}"):
    project.write("bot.sh", text)
    return f"cmd:sh bot.sh {arguments}"


def is_running(pid):
    for _ in range(100):
        state = os.popen(f"ps -o stat= -p {pid}").read() if shutil.which("ps") else _state_in_proc(pid)
        if state.strip()[:1] in ("", "Z"):
            return False
        time.sleep(0.05)
    return True


def _state_in_proc(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.read_text().rpartition(")")[2] if stat.exists() else ""


@pytest.mark.parametrize(("program", "file"), [(PYTHON, "plain_script.py"), ("node", "node_script.mjs")])
def test_every_call_and_token_of_a_plain_script_lands_under_its_case(project, model, program, file):
    if program == "node" and not shutil.which("node"):
        pytest.skip("no node")
    source = REPOSITORY / "examples/agents" / file
    assert "evalkit" not in source.read_text()
    inputs = [AWKWARD[n % 5] + "!" * n for n in range(20)]
    seen = traces(project, f"cmd:{program} '{source}' {{input}}", *inputs, concurrency=8)
    for input, each in zip(inputs, seen, strict=True):
        assert [(c.name, c.args, c.result.text) for c in each.calls] == [
            ("get_order", {"order_id": input}, "not found")
        ]
        assert (each.usage.input_tokens, each.usage.output_tokens) == (2 * len(input), 20)
        assert (each.answer, each.step_count) == (f"{input}: not found", 2)
    assert not (project.root / "hacked").exists()
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in written(project)


def test_the_input_is_one_argument_whatever_it_holds(project):
    inputs = ["", "-n", "a\nb  c", *AWKWARD]
    seen = traces(project, script(project, 'printf "%s <%s>" "$#" "$1"'), *inputs)
    assert [each.answer for each in seen] == [f"1 <{input}>" for input in inputs]
    assert not seen[0].calls_captured


def test_without_a_placeholder_the_input_goes_to_standard_input(project):
    inputs = ["a\0b", "长" * 200_000, {"input": {"order": 7}}]
    assert [each.answer for each in traces(project, "cmd:cat", *inputs)] == [*inputs[:2], '{"order": 7}']


def test_a_program_need_not_read_its_input(project):
    assert trace(project, "cmd:echo ok", "x" * 500_000).answer == "ok"


def test_the_input_can_go_in_a_variable(project):
    agent = script(project, 'printf %s "$ASKED"; cat', "")
    assert trace(project, agent, AWKWARD[1], command={"input_env": "ASKED"}).answer == AWKWARD[1]


def test_an_input_that_no_argument_can_hold_is_an_error_with_the_cure(project):
    for each in traces(project, "cmd:echo {input}", "a\0b", "x" * 3_000_000):
        assert each.ending == "error"
        assert "standard input" in each.ending_detail


def test_an_input_that_is_taken_for_an_option_is_not_the_agents_fault(project):
    seen = trace(project, "cmd:cat {input}", "--no-such-option")
    assert (seen.ending, "put -- before {input}" in seen.ending_detail) == ("error", True)


@pytest.mark.parametrize("before", ["", "echo starting up"])
def test_a_printed_trace_is_read(project, before):
    made = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]}
    recorded = {"messages": [made, {"role": "assistant", "content": "Found."}], "state": {"n": 1}}
    seen = trace(project, script(project, f"{before}\necho '{json.dumps(recorded)}'"))
    assert ([call.name for call in seen.calls], seen.answer, seen.state) == (["find"], "Found.", {"n": 1})


@pytest.mark.parametrize(
    ("text", "ending", "detail"),
    [
        ("echo fine; yes noise | head -9999 >&2; echo the cause >&2; exit 4", "crash", "code 4.*the cause$"),
        ("kill -9 $$", "crash", "signal 9"),
        ("yes", "crash", "printed more than"),
        ("echo openai.APIConnectionError: Connection error. >&2; exit 1", "error", "Connection error"),
        ("exit 75", "error", "code 75"),
    ],
)
def test_how_a_program_fails(project, text, ending, detail):
    seen = trace(project, script(project, text))
    assert seen.ending == ending
    assert re.search(detail, seen.ending_detail, re.DOTALL)
    assert len(seen.ending_detail) < 700


def test_a_key_on_standard_error_reaches_no_file(project, model):
    run(project, script(project, 'echo "bad key $OPENAI_API_KEY" >&2; exit 1'))
    assert "bad key [redacted]" in written(project)
    assert KEY not in written(project)


@pytest.mark.parametrize(("then", "ending"), [("wait", "timeout"), ("echo done", "completed")])
def test_no_child_outlives_its_trial(project, then, ending):
    seen = trace(project, script(project, f"trap '' TERM; sleep 600 & echo $! > pid; {then}"), timeout=2)
    assert seen.ending == ending
    assert not is_running((project.root / "pid").read_text().strip())


def test_ctrl_c_ends_the_whole_group(project):
    project.cases({"id": "a", "input": "Hi", "expect": {"answer": "x"}})
    agent, pid = script(project, "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"), project.root / "pid"
    with project.start(
        "run", "--agent", agent, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        while not pid.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130
    assert not is_running(pid.read_text().strip())


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("cmd:no-such-program {input}", "no-such-program is not a program"),
        (f"cmd:{PYTHON} gone.py", "gone.py does not exist"),
        ("cmd:", "no program"),
        ("cmd:echo 'open", "No closing quotation"),
        ("cmd:sh -c 'echo {input}'", "run each input as code"),
        (f"cmd:{PYTHON} -c 'print({{input}})'", "run each input as code"),
        ("cmd:echo {model}", "give --model"),
        ("cmd:echo --api-key 3f9a7c21e0b4", "give it --api-key in a variable$"),
        ("cmd:env SHOP_TOKEN=3f9a7c21e0b4 echo", "give it SHOP_TOKEN in a variable$"),
    ],
)
def test_a_command_that_cannot_work_is_refused_before_anything_runs(project, agent, cause):
    with pytest.raises(UsageError, match=cause):
        run(project, agent)
    assert not (project.root / "reports").exists()


def test_variables_tell_the_case_the_trial_the_history_and_the_world(project):
    project.write("world_env.py", "def make(setup):\n    return {'env': {'SHOP': setup}}")
    agent = script(project, 'printf %s "$EVALKIT_CASE_ID $EVALKIT_TRIAL $SHOP $EVALKIT_HISTORY"')
    seen = trace(
        project, agent, {"turns": [{"input": "一"}, {"input": "二"}], "setup": 7}, fixture="world_env.py:make"
    )
    history = [{"role": "user", "content": "一"}, {"role": "assistant", "content": "c0 0 7 []"}]
    assert seen.answer == f"c0 0 7 {json.dumps(history, ensure_ascii=False)}"


@pytest.mark.parametrize(
    ("agent", "verdict"), [("cmd:echo {model}", "pass"), ("cmd:echo hi", "inconclusive")]
)
def test_a_model_must_reach_the_program(project, agent, verdict):
    assert run(project, agent, model="other").decision.verdict == verdict


def test_an_edited_script_is_another_agent(project):
    first, same, edited = (
        run(project, script(project, text)).stored.setup.agent for text in ("echo a", "echo a", "echo b")
    )
    assert first == same != edited


def test_an_indented_trace_after_log_lines_is_read(project):
    recorded = json.dumps({"messages": [{"role": "assistant", "content": "Found."}]}, indent=2)
    assert trace(project, script(project, f"echo '[info] up'\necho '{recorded}'")).answer == "Found."


def test_a_scripts_own_option_may_take_the_input(project):
    assert trace(project, script(project, 'echo "$1"', "-c {input}")).answer == "-c"
