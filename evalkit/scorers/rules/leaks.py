"""A call that the model wrote into its reply's text, where nothing ran it."""

import re
from collections.abc import Iterator

from evalkit.core.case import Case
from evalkit.core.check import Check, Status
from evalkit.core.steps import Step
from evalkit.core.trace import Trace
from evalkit.core.words import shorten
from evalkit.scorers.rules.rule import Rule, rule

# Each needs the start of a payload, so that prose about a tag is left alone.
_MARKUP = re.compile(
    r"""
      <(?:\w{1,20}:)?(?:tool_calls?|function_calls?|tool_use|TOOLCALL)>\s*+
        (?:[\[{]|<\w|[\w.-]++\s*+[(<{])                          # Hermes, Qwen, GLM, Claude
    | \}\s*+</tool_call>                                         # the same, its opening tag lost
    | <(?:\w{1,20}:)?invoke\ name=" | <function=[\w.-]++>        # Claude, Llama
    | <\|(?:python_tag|tool_call|action_start)\|?>\s*+\S         # Llama, Granite, InternLM
    | <[|｜]tool[_▁]calls?[_▁](?:section_)?(?:begin|start)[|｜]>  # DeepSeek, Kimi
    | <[|｜]DSML[|｜]                                             # DeepSeek
    | \[TOOL_CALLS\]\s*+(?:[\[{]|[\w.-]++[\[{])                  # Mistral
    | to=functions\.\w                                           # gpt-oss
    | functools\[\s*+\{                                          # Phi
    | ```tool_(?:code|call)\s | <start_function_call>\s*+\w      # Gemini, Gemma
    | \{\s*+"tool_calls"\s*+:\s*+\[\s*+\{                        # the wire form itself
    """,
    re.VERBOSE,
)
# These are ordinary text too, so they count only when they name a tool that the agent has.
_NAMING_A_TOOL = re.compile(
    r"""
      "(?:name|tool|function|action|recipient_name)"\s*+:\s*+"(?:functions\.)?([\w.-]++)"\s*+,\s*+
        "(?:arguments|parameters|args|input|action_input)"\s*+:(?!\s*+\{\s*+"type"\s*+:\s*+"object")
    | \A\s*+\{\s*+"arguments"\s*+:(?s:.*)"name"\s*+:\s*+"([\w.-]++)"
    | ^Action:\ *+([\w.-]++)\s++Action\ Input:
    | \A\s*+\[?(?:functions\.)?([\w.-]++)\((?s:.*)\)\]?\s*+\Z
    """,
    re.VERBOSE | re.MULTILINE,
)
_BARE_CALL = re.compile(r'\s*+\[?\s*+\{\s*+"name"\s*+:\s*+"[\w.-]++"\s*+,\s*+"arguments"\s*+:')
_CODE = re.compile(r"```.*?```|`[^`\n]++`", re.DOTALL)


@rule("tools", "format")
def leaked_call(rule: Rule, case: Case, trace: Trace) -> Iterator[Check]:
    leaked = False
    for step in trace.steps:
        text = step.message.text
        found = _markup(case, trace, step) if text else None
        if found is None or _was_run(trace, step):
            continue
        leaked = True
        reason = f"a call leaked into the text of step {step.number}: {shorten(text[found.start() :], 160)}"
        tool = found[found.lastindex] if found.lastindex else None
        status: Status = "warn" if _is_quoted(found) else "fail"
        yield rule.check(status, reason, step=step.number, span=found.span(), tool=tool)
    if not leaked and rule.is_asked(case.expect):
        yield rule.check("pass", "no call leaked into the text")


def _markup(case: Case, trace: Trace, step: Step) -> re.Match[str] | None:
    text = step.message.text
    # An answer that is meant to be JSON may well describe a call.
    if step is trace.answer_step and (trace.structured or (case.expect.format and text.lstrip()[0] == "{")):
        return None
    if found := _MARKUP.search(text) or _BARE_CALL.match(text):
        return found
    named = (
        found for found in _NAMING_A_TOOL.finditer(text) if found[found.lastindex or 0] in _tools(case, trace)
    )
    return next(named, None)


def _tools(case: Case, trace: Trace) -> set[str]:
    in_case = (call.name for call in (*(case.expect.tools or ()), *case.expect.forbid))
    return {*(trace.tool_definitions or ()), *(call.name for call in trace.calls), *in_case}


def _was_run(trace: Trace, step: Step) -> bool:
    """Some servers leave the markup beside the parsed call, and some agents parse it themselves."""
    following = trace.messages[step.index + 1 : step.index + 2]
    calls = (*step.message.tool_calls, *(call for m in following if m.by_code for call in m.tool_calls))
    return any(call.function.name in step.message.text for call in calls)


def _is_quoted(found: re.Match[str]) -> bool:
    """Code amid prose may be an example for the reader."""
    whole = found.string.strip()
    return any(
        code.start() < found.start() < code.end() and code[0] != whole
        for code in _CODE.finditer(found.string)
    )
