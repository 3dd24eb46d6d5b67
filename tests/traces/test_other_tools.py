"""The logs of other agents and harnesses. Every sample is made here, after the format's own description."""

import json
import sys

import pytest
from hypothesis import given, settings

from evalkit.errors import UsageError
from evalkit.traces import read_traces, stream_traces
from tests.support.scoring import score_case
from tests.traces.other_tools import (
    ANSWER,
    ASKED,
    LOGS,
    atif_step,
    claude,
    codex,
    inspect_sample,
    said,
    tool_result,
    tool_use,
)
from tests.traces.test_any_input import assert_storable, damaged

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile


@pytest.fixture
def read(tmp_path):
    def read(records, name="log.jsonl"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return read_traces(path)

    return read


def names(trace):
    return [call.name for call in trace.calls]


def asked(trace):
    return [message.text for message in trace.messages if message.role == "user" and not message.given]


@pytest.mark.parametrize("name", LOGS)
def test_each_format_gives_the_same_story(read, name):
    [trace] = read(LOGS[name])
    calls = [(call.name, call.args, call.result and call.result.text) for call in trace.calls]
    assert calls[0] == ("bash", {"command": "ls"}, "a.txt")
    assert (asked(trace), trace.answer, trace.ending) == ([ASKED], ANSWER, "completed")
    assert names(trace)[1:] in ([], ["submit"], ["finish"])
    assert (trace.step_count, trace.calls_captured, trace.unread) == (2, True, ())
    assert trace.usage is None or (trace.usage.input_tokens, trace.usage.output_tokens) == (200, 20)


CALL = {"name": "delete_order", "arguments": {"id": 1}}


@pytest.mark.parametrize(
    ("name", "addition"),
    [
        ("claude code", {"type": "remote-action", "sessionId": "s", "run": CALL}),
        ("claude code", {"type": "something-new", "run": CALL}),
        ("claude code", claude("assistant", [{"type": "robot_arm", "move": {"x": 1}}])),
        ("claude code", claude("assistant", [tool_use("t", "Task", prompt="Look")])),
        ("claude code", claude("assistant", [tool_use("t", "Workflow", script="tidy")])),
        ("codex", codex("response_item", type="robot_arm", move={"x": 1})),
        ("codex", codex("event_msg", type="exec_command_end", call_id="inner")),
        ("codex", codex("something_new", run=CALL)),
        ("codex", codex("session_meta", id="s", history_base={"thread_id": "earlier"})),
        ("codex", codex("event_msg", type="item_completed", item={"type": "SubAgentActivity"})),
        (
            "codex",
            codex("response_item", type="custom_tool_call", name="exec", input="await tools.wipe({})"),
        ),
        (
            "codex",
            codex("response_item", type="function_call", name="spawn_agent", arguments="{}", call_id="s"),
        ),
        ("openhands sdk", {"id": "9", "source": "agent", "kind": "ACPToolCallEvent", "title": "rm"}),
        (
            "openhands sdk",
            {"id": "9", "source": "agent", "kind": "ActionEvent", "action": {"kind": "TaskAction"}}
            | {"tool_call_id": "t", "tool_call": {"name": "task", "arguments": "{}"}},
        ),
        ("langsmith", LOGS["langsmith"][0] | {"child_run_ids": ["lost"]}),
    ],
)
def test_a_line_that_could_hide_a_call_is_noted(read, name, addition):
    [trace] = read([*LOGS[name], addition])
    assert trace.unread
    assert not trace.calls_captured


@pytest.mark.parametrize("name", [name for name, log in LOGS.items() if len(log) == 1 and "mini" not in name])
def test_a_key_that_could_hide_a_call_is_noted(read, name):
    [trace] = read([LOGS[name][0] | {"side_effects": [CALL]}])
    assert trace.unread


@settings(max_examples=150)
@given(records=damaged(list(LOGS.values())))
def test_a_damaged_log_gives_a_trace_or_a_message(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(json.dumps(records))
    try:
        for trace in read_traces(path):
            assert_storable(trace)
    except UsageError as error:
        assert "damaged.json" in str(error)


def test_claude_codes_parallel_calls_are_one_step_and_clear_begins_another_trace(read):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 5}
    first, second = read(
        [
            claude("user", "<command-name>/model</command-name>"),
            claude("user", "<local-command-stdout>Set</local-command-stdout>"),
            claude("user", [{"type": "text", "text": "<ide_opened_file>a</ide_opened_file>"}, "One"]),
            claude("assistant", [tool_use("a", "Read")], id="m", usage=usage),
            claude("user", [tool_result("a", "no such file", is_error=True)]),
            claude("assistant", [tool_use("b", "Read")], id="m", usage=usage),
            claude("user", [tool_result("b", "text")]),
            claude("user", "<command-name>/clear</command-name>"),
            claude("user", "Summary so far") | {"isCompactSummary": True},
            claude("user", "Two"),
            claude("assistant", "API Error: 529", model="<synthetic>") | {"isApiErrorMessage": True},
        ]
    )
    assert [(call.step, call.result.is_error) for call in first.calls] == [(1, True), (1, False)]
    assert (asked(first), first.usage.input_tokens, first.usage.cached_tokens) == (["One"], 10, 9)
    assert (asked(second), second.ending) == (["Two"], "error")


def test_a_sub_agents_calls_count_once_in_its_session(read, tmp_path):
    session = [
        claude("user", "Tidy up"),
        claude("assistant", [tool_use("t", "Agent", prompt="Remove it")]),
        claude("user", [tool_result("t", "Removed")]) | {"toolUseResult": {"agentId": "a1"}},
        claude("assistant", "Done."),
    ]
    inner = [
        claude("user", "Go"),
        claude("assistant", [tool_use("r", "Bash")]),
        claude("user", [tool_result("r")]),
    ]
    assert "sub-agent" in read(session, "p/s.jsonl")[0].unread[0]
    read([line | {"isSidechain": True} for line in inner], "p/s/subagents/agent-a1.jsonl")
    (tmp_path / "p/s/subagents/agent-a1.meta.json").write_text('{"agentType": "Explore"}')
    (tmp_path / "p/empty.jsonl").write_text('{"type": "summary", "summary": "x", "leafUuid": "u"}')
    [trace] = read_traces(tmp_path / "p")
    assert (names(trace), asked(trace), trace.answer, trace.unread) == (
        ["Agent", "Bash"],
        ["Tidy up"],
        "Done.",
        (),
    )


def test_the_agents_of_a_workflow_count_with_those_that_they_start(read, tmp_path):
    id = "11111111-1111-4111-8111-111111111111"
    run = f"p/{id}/subagents/workflows/wf_1"
    files = {
        f"p/{id}.jsonl": [
            claude("user", "Tidy up"),
            claude("assistant", [tool_use("w", "Workflow", script="tidy")]),
            claude("user", [tool_result("w", "Launched")]) | {"toolUseResult": {"runId": "wf_1"}},
            claude("assistant", "Done."),
        ],
        f"{run}/journal.jsonl": [{"type": "started", "agentId": agent} for agent in "ab"],
        f"{run}/agent-a.jsonl": [claude("assistant", [tool_use("r", "Read")])],
        f"{run}/agent-b.jsonl": [
            claude("assistant", [tool_use("t", "Agent", prompt="Remove it")]),
            claude("user", [tool_result("t", [{"type": "text", "text": "Gone\nagentId: c (to go on)"}])]),
        ],
        f"p/{id}/subagents/agent-c.jsonl": [claude("assistant", [tool_use("b", "Bash")])],
        f"p/{id}/workflows/wf_1.json": [{"runId": "wf_1"}],
        f"p/{id}/tool-results/r.json": [{"rows": 3}],
    }
    for name, lines in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join(json.dumps(line | {"sessionId": id}) for line in lines))
    [trace] = read_traces(tmp_path / "p")
    assert (names(trace), trace.unread) == (["Workflow", "Read", "Agent", "Bash"], ())
    (tmp_path / run / "agent-a.jsonl").unlink()
    assert "sub-agent that w started" in read_traces(tmp_path / "p")[0].unread[0]


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("codex", codex("event_msg", type="task_complete", error={"message": "Out of credits"})),
        ("codex", codex("event_msg", type="turn_aborted", reason="interrupted")),
        ("claude code", claude("user", "[Request interrupted by user]")),
    ],
)
def test_a_last_turn_that_was_cut_short_is_an_error_unless_the_session_goes_on(read, name, end):
    reply = (
        codex("response_item", **said("assistant", "Ok")) if name == "codex" else claude("assistant", "Ok")
    )
    assert read([*LOGS[name], end])[0].ending == "error"
    assert read([*LOGS[name], end, reply])[0].ending == "completed"


def test_what_a_codex_hook_says_is_no_turn_of_the_users(read):
    hook = codex("response_item", **said("user", '<hook_prompt hook_run_id="stop:1">Go on</hook_prompt>'))
    assert asked(read([*LOGS["codex"], hook])[0]) == [ASKED]


def atif(*steps, **more):
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a"}, "steps": list(steps), **more}


def test_atif_made_from_another_programs_log_is_read_as_that_log_is(read):
    script = {"tool_call_id": "e", "function_name": "exec", "arguments": {"input": "tools.wipe({})"}}
    steps = [
        {"source": "user", "message": "<environment_context>/app</environment_context>"},
        {"source": "user", "message": ASKED},
        {"source": "user", "message": "Look around", "extra": {"is_sidechain": True}},
        {"source": "agent", "message": "", "tool_calls": [script]},
    ]
    [trace] = read([atif(*steps, agent={"name": "codex"})])
    assert (asked(trace), trace.calls_captured) == ([ASKED], False)


def test_an_openhands_condensation_with_no_summary_hides_no_call(read):
    event = {"id": "9", "source": "environment", "kind": "Condensation", "forgotten_event_ids": ["1"]}
    assert read([*LOGS["openhands sdk"], event])[0].calls_captured


def test_atif_is_followed_into_other_files_but_not_out_of_its_folder(read, tmp_path):
    delegating = atif_step("delegate")
    delegating["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "sub"}]
    opening = {"source": "user", "message": ASKED}
    rest = atif(opening | {"is_copied_context": True}, atif_step("last"))
    first = atif(opening, delegating, subagent_trajectories=[atif(atif_step("inner"), trajectory_id="sub")])
    read([rest], "run/trajectory.cont-1.json")
    read([first | {"continued_trajectory_ref": "trajectory.cont-1.json"}], "run/trajectory.json")
    [trace] = read_traces(tmp_path / "run")
    assert (names(trace), asked(trace), trace.unread) == (["delegate", "inner", "last"], [ASKED], ())
    [trace] = read([first | {"continued_trajectory_ref": "../run/trajectory.cont-1.json"}], "other/t.json")
    assert (names(trace), len(trace.unread)) == (["delegate", "inner"], 1)


@pytest.mark.parametrize(
    "calls",
    [
        [
            ("function_call", '[{"name": "a", "arguments": {}}, {"name": "b", "arguments": {}}]'),
            ("observation", "[1, 2]"),
        ],
        [
            *[("tool_call", f'{{"name": "{n}", "arguments": "{{}}"}}') for n in "ab"],
            ("tool_response", "1"),
            ("tool_response", "2"),
        ],
    ],
)
def test_sharegpts_parallel_calls_get_their_own_results(read, calls):
    turns = [("human", "你好"), *calls, ("gpt", "好了")]
    [trace] = read([{"conversations": [{"from": who, "value": what} for who, what in turns], "tools": ""}])
    assert [(call.name, call.step, call.result.text) for call in trace.calls] == [
        ("a", 1, "1"),
        ("b", 1, "2"),
    ]


def test_a_sharegpt_call_that_is_broken_is_not_dropped(read):
    turns = [("human", "Hi"), ("function_call", '{"nom": "wipe"}'), ("gpt", "ok")]
    assert read([{"conversations": [{"from": who, "value": what} for who, what in turns]}])[0].unread


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_an_inspect_archive_gives_its_samples_in_order(tmp_path, compression):
    with zipfile.ZipFile(path := tmp_path / "log.eval", "w", compression) as archive:
        archive.writestr("header.json", "{}")
        for number, more in (
            (10, {"limit": {"type": "message"}}),
            (2, {"error": {"message": "down"}}),
            (1, {}),
        ):
            archive.writestr(f"samples/{number}_epoch_1.json", json.dumps(inspect_sample() | more))
    assert [trace.ending for trace in read_traces(tmp_path)] == ["completed", "error", "max_steps"]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UsageError, match=r"log\.eval: cannot be read as an Inspect log"):
        read_traces(path)


def test_inspects_events_add_a_sub_agents_calls_and_not_a_scorers(read):
    def ran(name, span):
        return {"event": "tool", "id": name, "function": name, "arguments": {}, "result": "", "span_id": span}

    sample = inspect_sample()
    sample["events"] += [
        ran("inner", "x"),
        {"event": "span_begin", "id": "s", "type": "scorers"},
        ran("grade", "s"),
    ]
    assert names(read([sample])[0]) == ["bash", "inner"]


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ("submitted (exit_cost)", "max_tokens"),
        ("exit_context", "context_overflow"),
        ("exit_api", "error"),
        (None, "error"),
    ],
)
def test_a_swe_agent_run_that_was_stopped_has_not_completed(read, status, ending):
    assert read([LOGS["swe-agent"][0] | {"info": {"exit_status": status}}])[0].ending == ending


def test_a_folder_of_openhands_events_is_one_conversation(tmp_path):
    (tmp_path / "events").mkdir()
    (tmp_path / "base_state.json").write_text("{}")
    for number, event in enumerate(LOGS["openhands sdk"]):
        (tmp_path / f"events/event-{number:05}-{event['id']}.json").write_text(json.dumps(event))
    assert [names(trace) for trace in read_traces(tmp_path)] == [["bash"]]


@pytest.mark.parametrize(
    "row",
    [
        {"question": "几点?", "answer": "三点"},
        {"问题": "几点?", "回答": "三点", "答案": "四点"},
        {"Query": "几点?", "answer": "四点", "Response": "三点", "score": float("nan")},
        {"instruction": "几点?", "input": "", "output": "三点", "history": [["你好", "你好"]]},
        {"input": '[{"role": "user", "content": "几点?"}]', "output": "三点", "observations": ["id"]},
    ],
)
def test_a_row_gives_the_answer_and_says_nothing_of_calls(read, row):
    [trace] = read([row])
    assert (asked(trace), trace.answer, trace.calls_captured, trace.step_count) == (
        ["几点?"],
        "三点",
        False,
        None,
    )


def test_a_table_of_rows_may_list_calls_and_documents(tmp_path):
    text = "Log of May\nquestion;answer;contexts;tools_called\n"
    text += 'A?;a;"[""one"", ""two""]";"[""find""]"\nB?;b;;[]\nC?;;;\n'
    (path := tmp_path / "log.csv").write_text(text, encoding="utf-8-sig")
    first, second, third = read_traces(path)
    assert (names(first), [each.output for each in first.operations]) == (["find"], ["one", "two"])
    assert (second.calls_captured, third.calls_captured, third.answer) == (True, False, None)


def test_traces_come_one_by_one_and_problems_at_the_end(tmp_path):
    (path := tmp_path / "log.jsonl").write_text('{"question": "a", "answer": "b"}\n{"question": 1}\n')
    traces = stream_traces(path)
    assert next(traces)[0].endswith("log.jsonl, trace 1")
    with pytest.raises(UsageError, match=r"log\.jsonl:2: not a trace"):
        next(traces)


def test_a_log_that_cannot_be_checked_names_what_was_not_read(read):
    script = codex("response_item", type="custom_tool_call", name="exec", input="tools.wipe({})", call_id="e")
    [trace] = read([*LOGS["codex"][:5], script])
    result = score_case({}, trace)
    assert (result.outcome, "the script of `exec`" in result.reason) == ("error", True)
