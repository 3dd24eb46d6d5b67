"""Small builders of messages, streams and spans."""

import json

from evalkit.traces import build_trace, read_reply, read_request, read_traces
from evalkit.traces.events import Exchange, exchange_events


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def call(name, arguments="{}", id="c1"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calls(*made, content=None):
    return {"role": "assistant", "content": content, "tool_calls": list(made)}


def result(text, id="c1"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}


def completion(message, reason="stop", tokens=(10, 2)):
    usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return {"model": "m-1", "choices": [{"message": message, "finish_reason": reason}], "usage": usage}


def exchange(messages, reply, tools=()):
    request = read_request("chat", {"model": "m", "messages": messages, "tools": list(tools)})
    return Exchange(request, reply and read_reply("chat", completion(reply)))


def build(exchanges):
    return build_trace(exchange_events(exchanges))


def stream(*events):
    lines = (event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def story(trace):
    """Each call with its arguments and its result."""
    return [(made.name, made.args, made.result and made.result.text) for made in trace.calls]


def roles(trace):
    return " ".join(message.role for message in trace.messages)


def tokens(trace):
    return trace.usage and (trace.usage.input_tokens, trace.usage.output_tokens)


def span(id, parent, start, end, attributes, name="span", **more):
    """Times are in seconds."""
    times = {"start_time": (1_700_000_000 + start) * 10**9, "end_time": (1_700_000_000 + end) * 10**9}
    ids = {"trace_id": "t", "span_id": id, "parent_span_id": parent}
    return ids | times | {"name": name, "attributes": attributes} | more


def chat_span(id, parent, start, sent=None, reply=None, used=(10, 2), name="chat", **attributes):
    attributes["gen_ai.operation.name"] = "chat"
    if sent:
        attributes["gen_ai.input.messages"] = json.dumps(sent)
    if reply:
        attributes["gen_ai.output.messages"] = json.dumps([reply])
    if used:
        attributes |= {"gen_ai.usage.input_tokens": used[0], "gen_ai.usage.output_tokens": used[1]}
    return span(id, parent, start, start + 1, attributes, name)


def tool_span(id, parent, start, name, arguments=None, output=None, call_id=None, end=None, **more):
    stated = {"name": name, "call.arguments": arguments, "call.result": output, "call.id": call_id}
    attributes = {f"gen_ai.tool.{key}": value for key, value in stated.items() if value is not None}
    return span(
        id, parent, start, end or start + 1, attributes | {"gen_ai.operation.name": "execute_tool"}, **more
    )


def agent_span(id, parent, start, end, name="main", **attributes):
    named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(id, parent, start, end, named | attributes)


QUESTION, ASKS, FOUND = user("杭州天气？"), calls(call("weather", '{"city": "杭州"}')), result("晴")
WEATHER = [QUESTION, ASKS, FOUND, says("今天晴。")]
WEATHER_STORY = [("weather", {"city": "杭州"}, "晴")]


def weather_spans():
    return [
        agent_span("a", None, 0, 9),
        chat_span("m1", "a", 1, WEATHER[:1], ASKS),
        tool_span("t1", "a", 3, "weather", '{"city":"杭州"}', "晴", "c1"),
        chat_span("m2", "a", 5, WEATHER[:3], WEATHER[3], (20, 3)),
    ]


def load(folder, document):
    (folder / "trace.json").write_text(json.dumps(document, indent=1), encoding="utf-8")
    return read_traces(folder / "trace.json")


def load_lines(folder, records):
    (folder / "trace.jsonl").write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    return read_traces(folder / "trace.jsonl")
