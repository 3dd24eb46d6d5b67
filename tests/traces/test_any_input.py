"""Whatever comes in, a reader gives a trace that can be stored, or its one kind of error."""

import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.core.trace import Trace
from evalkit.errors import Undecided, UsageError
from evalkit.traces import BadReply, read_reply, read_request, trace_from
from evalkit.traces.events import Exchange
from tests.traces.samples import ASKS, WEATHER, build, completion, load, stream
from tests.traces.test_conventions import CONVENTIONS, spans_of
from tests.traces.test_files import ANTHROPIC, DOCUMENTS, ITEMS

WORDS = st.sampled_from(
    ["messages", "role", "content", "type", "tool", "spans", "name", "", "[{}]", "\ud83d"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
FILES = [None, *DOCUMENTS.values(), *map(spans_of, CONVENTIONS)]
CALLS = {
    "chat": ({"model": "m", "messages": WEATHER, "tools": [{"name": "f"}]}, completion(ASKS)),
    "responses": ({"model": "m", "input": ITEMS}, {"output": ITEMS[1::2], "status": "completed"}),
    "anthropic": ({"system": "x", "messages": ANTHROPIC}, ANTHROPIC[1] | {"stop_reason": "tool_use"}),
}


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged(draw, documents):
    """One of the documents with one value, at any depth, replaced."""
    holder = [json.loads(json.dumps(draw(st.sampled_from(documents))))]
    every = list(places(holder))
    container, key = every[draw(st.integers(0, len(every) - 1))]
    container[key] = draw(VALUES)
    return holder[0]


def assert_storable(trace):
    stored = Trace.model_validate_json(trace.model_dump_json())
    assert (len(stored.calls), stored.answer) == (len(trace.calls), trace.answer)


@settings(max_examples=250)
@given(document=damaged(FILES))
def test_any_file(tmp_path_factory, document):
    with suppress(UsageError):
        for trace in load(tmp_path_factory.getbasetemp(), document):
            assert_storable(trace)


@pytest.mark.parametrize("protocol", CALLS)
@given(data=st.data())
def test_any_request_and_reply(protocol, data):
    sent, got = (data.draw(damaged([body])) for body in CALLS[protocol])
    try:
        request = read_request(protocol, sent)
    except ValueError:
        request = read_request(protocol, CALLS[protocol][0])
    reply = None
    for body in (json.dumps(got).encode(), stream(json.dumps(got)), data.draw(st.binary(max_size=9))):
        with suppress(BadReply):
            reply = read_reply(protocol, body)
    assert_storable(build([Exchange(request, reply), Exchange(replace(request), reply)]))


@given(returned=damaged([WEATHER, {"messages": ITEMS}]), input=damaged([WEATHER]))
def test_any_returned_value(returned, input):
    with suppress(Undecided):
        assert_storable(trace_from(returned, input))
