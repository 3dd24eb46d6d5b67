"""Finds tool calls that a model wrote as text: in its chat template's markup, or as a ReAct action."""

# The keys under which providers and frameworks keep the parts of a call, the usual ones first.
NAME_KEYS = ("name", "toolName", "tool_name", "function_name", "functionName", "tool", "function")
ARGUMENT_KEYS = (
    "arguments",
    "args",
    "input",
    "parameters",
    "input_parameters",
    "inputParameters",
    "tool_input",
    "toolInput",
    "tool_args",
    "action_input",
    "params",
    "kwargs",
    "rawInput",
)
ID_KEYS = ("tool_use_id", "toolUseId", "toolCallId", "tool_call_id", "call_id", "callId", "id")
