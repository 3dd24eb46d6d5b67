from evalkit import Trace
from evalkit.core.trace import UNREAD, Operation


def test_a_copy_describes_its_own_messages_tools_and_operations():
    trace = Trace(messages=[{"role": "assistant", "content": "old"}])
    other = Trace(messages=[{"role": "assistant", "content": "new"}], tools=[{"name": "refund"}])
    assert (trace.answer, trace.tool_definitions, trace.unread) == ("old", None, ())
    assert trace.model_copy(update={"seconds": 1}).answer == "old"
    assert trace.model_copy(update={"messages": other.messages}).answer == "new"
    assert list(trace.model_copy(update={"tools": other.tools}).tool_definitions) == ["refund"]
    assert trace.model_copy(update={"operations": (Operation(name="x", kind=UNREAD),)}).unread == ("x",)
