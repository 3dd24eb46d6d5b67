"""Finds tool calls that a model wrote as text: in its chat template's markup, or as a ReAct action."""

import ast
import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalkit.text.jsontext import as_text, to_json
from evalkit.text.regexes import lazy_regex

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


Definitions = Mapping[str, Mapping[str, Any]]

_NAME = r"(?:functions\.)?([\w.-]++)"
_CALL_TAG = r"<(?:\w{1,20}[:_])?(?:tool_calls?|function_?calls?|tool_use|tool_code|TOOLCALL|use_mcp_tool)>"
_DSML = r"[|｜ ]{1,4}DSML[|｜ ]{1,4}"
_CALL_TOKEN = r"<[|｜]tool[_▁]call[_▁]begin[|｜]>"
_ACTION = "(?:[Aa]ction|行动|动作)"
# Every written call contains one of these, and most answers contain none.
_CLUE = lazy_regex(r'[<{(\[✿]|"\s*+:|```tool_|to=functions|[Aa]ction|行动|动作')
# Where a call begins. A group, if there is one, is the tool's name; otherwise the payload holds it.
# Each needs the start of a payload, so that prose about a tag is left alone.
_MARKUP = lazy_regex(
    rf"""(?=[<\[`{{✿tfAa行动*])(?:
      {_CALL_TAG}\s*+{_NAME}(?=\s*+[<{{]|\s*+\Z)                                  # GLM
    | {_CALL_TAG}\s*+(?=[\[{{`]|<[\w|｜]|[\w.-]++\()                              # Hermes, Qwen
    | {_CALL_TAG}\n{_NAME}
    | <(?:\w{{1,20}}:|{_DSML})?(?:invoke|function|tool_call)\s++
        name=["']{_NAME}["'][^<>]{{0,200}}+>(?=\s*+(?:[<{{]|\Z)|(?<=/>))          # Claude, DeepSeek, MiniMax
    | <function={_NAME}>?(?=\n|\s*+(?:[<{{(]|\Z))                                 # Qwen3-Coder, Llama
    | {_CALL_TOKEN}\s*+(?:function\s*+<[|｜]tool[_▁]sep[|｜]>)?
        {_NAME}(?::\d++)?(?=\s*+(?:[<{{`]|\Z))                                    # DeepSeek, Kimi
    | <(?:[|｜]tool[_▁]calls?[_▁](?:section_)?(?:begin|start)[|｜]|{_DSML}[^<>]{{0,200}}+)>
        (?=\s*+(?:[<\[{{]|\Z))
    | \[TOOL_CALLS\]\s*+(?:{_NAME}(?=\s*+[\[{{])|(?=[\[{{]))                      # Mistral
    | to=functions\.{_NAME}(?=\s*+(?:[a-z]++\s*+)?(?:[<{{]|\Z))                  # gpt-oss
    | <\|channel\|>\w++\ to={_NAME}
    | (?:<start_function_call>|<\|tool_call>)\s*+call:{_NAME}                     # Gemma
    | <\|(?:python_tag|python_start|tool_call|action_start\|><\|plugin|action_start|START_ACTION)\|?>
        (?=[\w<]|\s*+(?:[\[{{]|[\w.]++\())                                        # Llama, Granite, Cohere
    | functools(?=\[\s*+\{{)                                                      # Phi
    | ```tool_(?:code|call)\s                                                     # Gemini
    | ✿FUNCTION✿:\s*+{_NAME}                                                      # Qwen-Agent
    | \{{\s*+"tool_calls"\s*+:(?=\s*+\[\s*+\{{)                                   # the wire form itself
    | (?<!\w)\*{{0,2}}{_ACTION}(?:\ \d++)?\*{{0,2}}\s?[:：][\s*`\[]*+(?!(?i:none|n/a|final.answer)\b)
        ([\w.-]++(?:(?:\ [\w.-]++){{1,6}}(?=\s++Action\ Input:\s*+\{{))?)[`*\]]*+
        \s++\*{{0,2}}{_ACTION}(?:\ \d++)?(?:[ _][Ii]nput|输入)
        (?:\ \d++)?\*{{0,2}}\s?[:：]                                               # ReAct
    | (?<!\w)Action:\s*+(?=(?:```(?:json)?\s*+)?\{{\s*+"action"\s*+:(?!\s*+"Final\ Answer"))
    )""",
    re.VERBOSE,
)
_CLOSING_TAG = lazy_regex(r"\}\s*+</tool_call>")
_JSON_NAME = r'"(?:name|tool|tool_name|function|action|recipient_name)"\s*+:\s*+"' + _NAME + '"'
_NAME_IN_PAYLOAD = lazy_regex(rf"""{_JSON_NAME}|'name':\s*+'{_NAME}'|<(?:tool_)?name>\s*+{_NAME}""")
# These are ordinary text too.
_PLAIN_JSON = lazy_regex(
    rf"""{_JSON_NAME}\s*+,\s*+"(?:arguments|parameters|args|input|action_input|tool_input)"\s*+:
           (?!\s*+\{{\s*+"type"\s*+:\s*+"object")""",
    re.VERBOSE,
)
_PLAIN_LINE = lazy_regex(
    r"^(?:Action(?: \d++)?: *+([\w.-]++)(?=[\[(])|<([\w-]++)>(?=\s*+<\w++>))", re.MULTILINE
)
_ONLY_CALLS = lazy_regex(r'\s*+\[?\s*+(?:\{\s*+"(?:arguments|parameters)"\s*+:|[\w.]++\()')
_BARE_CALL = lazy_regex(r'\s*+\[?\s*+\{\s*+"name"\s*+:\s*+"[\w.-]++"\s*+,\s*+"arguments"\s*+:')
_PARAMETER = lazy_regex(
    r"""<(?:[^<>\s=]{0,20}?)parameter(?:=|\ name=")([\w.-]++)"?(\ string="true")?[^<>]{0,40}+>
      | <arg_key>([^<]++)</arg_key>\s*+<arg_value>""",
    re.VERBOSE,
)
_PARAMETER_END = lazy_regex(r"</[^<>\s]{0,20}?(?:parameter|arg_value|function|invoke)>")
_NO_ARGUMENTS = lazy_regex(r"\s*+</")
# What may stand between a tool's name and its arguments: special tokens, a fence, a label.
_BEFORE_JSON = lazy_regex(r"(?:\s|<[^<>]{1,40}>|\[\w++\]\w*+|✿ARGS✿:|json|code|commentary|[`*(])*+(?=[\[{])")
_AFTER_CODE = lazy_regex(r"</|<[|｜]|```")
_CODE = lazy_regex(r"```.*?```|(?<![A-Za-z])`[^`\n]++`", re.DOTALL)
_UNPARSABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)

# A tool's name and its arguments as JSON. None: it cannot be made out.
_Parsed = tuple[str | None, str | None]
# With its place, and whether it is plain.
_Found = tuple[_Parsed, tuple[int, int], bool]


@dataclass(frozen=True, slots=True)
class WrittenCall:
    # None where it cannot be made out, as in markup that was cut short.
    name: str | None
    arguments: str | None
    # Where in the text it begins.
    span: tuple[int, int]
    # Plain JSON or Python, which is a call only if it names a tool.
    plain: bool = False
    # It stands in code amid prose, so it may be an example for the reader.
    quoted: bool = False


def find_written_calls(text: str, tools: Definitions | None = None) -> list[WrittenCall]:
    """`tools` gives the types of arguments, for markup that has none."""
    if not _CLUE.search(text):
        return []
    written = _as_calls(text, list(_in_markup(text, tools or {})))
    if all(call.quoted for call in written):
        plain = _as_calls(text, list(_in_plain_text(text)))
        written += (call for call in plain if not (written and call.quoted))
    return written


def _as_calls(text: str, found: list[_Found]) -> list[WrittenCall]:
    whole = text.strip()
    code = [block.span() for block in _CODE.finditer(text) if block[0] != whole] if found else []

    def is_quoted(start: int) -> bool:
        opened_before = bisect_left(code, (start, 0))
        return opened_before > 0 and start < code[opened_before - 1][1]

    return [WrittenCall(*call, span, plain, is_quoted(span[0])) for call, span, plain in found]


def _in_markup(text: str, tools: Definitions) -> Iterator[_Found]:
    marks = list(_MARKUP.finditer(text))
    ends = [*(mark.start() for mark in marks[1:]), len(text)]
    for mark, end in zip(marks, ends, strict=False):
        payload = text[mark.end() : end]
        if mark.lastindex:
            name = mark[mark.lastindex]
            yield (name, _arguments(payload, tools.get(name, {}))), mark.span(), False
        elif payload.strip() or end == len(text):  # otherwise it only opens a list of calls
            yield from ((call, mark.span(), False) for call in _calls_in(payload) or [_name_in(payload)])
    if not marks and (closing := _CLOSING_TAG.search(text)):  # its opening tag was lost
        payload = text[max(text.find("{"), 0) : closing.end()]
        yield from ((call, closing.span(), False) for call in _calls_in(payload) or [_name_in(payload)])


def _in_plain_text(text: str) -> Iterator[_Found]:
    if (start := _ONLY_CALLS.match(text)) and (calls := _calls_in(text)):
        yield from ((call, start.span(), True) for call in calls)
    elif '"' in text and (marks := list(_PLAIN_JSON.finditer(text))):
        plain = not _BARE_CALL.match(text)
        ends = [*(mark.start() for mark in marks[1:]), len(text)]
        for mark, end in zip(marks, ends, strict=True):
            yield (mark[1], _arguments(text[mark.end() : end], {})), mark.span(), plain
    else:
        for mark in _PLAIN_LINE.finditer(text):
            yield (mark[1] or mark[2], None), mark.span(), True


def _calls_in(payload: str) -> list[_Parsed]:
    """The calls in a payload of JSON or Python."""
    calls = [_json_call(entry) for value in _json_values(payload) for entry in _as_list(value)]
    return calls or _python_calls(_AFTER_CODE.split(payload, 1)[0].strip())


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _json_values(payload: str) -> Iterator[Any]:
    """The JSON objects and lists at the start of the payload."""
    rest = payload
    with suppress(*_UNPARSABLE):
        start = _BEFORE_JSON.match(rest)
        while start:
            value, end = json.JSONDecoder().raw_decode(rest, start.end())
            yield value
            start = _BEFORE_JSON.match(rest, end + rest.startswith((",", ";"), end))


def _json_call(entry: Any) -> _Parsed:
    if not isinstance(entry, dict):
        return None, None
    call = entry["function"] if isinstance(entry.get("function"), dict) else entry
    name = next((call[key] for key in (*NAME_KEYS, "action") if isinstance(call.get(key), str)), None)
    stated: Any = next((call[key] for key in ARGUMENT_KEYS if key in call), {})
    is_object = isinstance(stated, dict) or (isinstance(stated, str) and stated.startswith("{"))
    return name, as_text(stated) if is_object else None


def _python_calls(code: str) -> list[_Parsed]:
    """Parse `f(a=1)` alone, in a list or one to a line, or a Python dict."""
    try:
        body = ast.parse(code).body
    except _UNPARSABLE:
        return []
    values = [line.value if isinstance(line, ast.Expr) else None for line in body]
    nodes = [node for value in values for node in (value.elts if isinstance(value, ast.List) else [value])]
    if not all(isinstance(node, ast.Call | ast.Dict) for node in nodes):
        return []
    return [_python_call(node) for node in nodes if node]


def _python_call(node: ast.expr) -> _Parsed:
    name = None
    with suppress(*_UNPARSABLE):
        if not isinstance(node, ast.Call):
            return _json_call(ast.literal_eval(node))
        spelled = ast.unparse(node.func)
        if spelled == "print" and node.args and isinstance(node.args[0], ast.Call):
            return _python_call(node.args[0])
        name = re.sub(r"^(functions|default_api)\.|\.call$", "", spelled)
        if not node.args:
            return name, to_json({item.arg: ast.literal_eval(item.value) for item in node.keywords})
    return name, None


def _name_in(payload: str) -> _Parsed:
    found = _NAME_IN_PAYLOAD.search(payload)
    return found[found.lastindex or 0] if found else None, None


def _arguments(payload: str, definition: Mapping[str, Any]) -> str | None:
    with suppress(*_UNPARSABLE):
        if isinstance(value := next(_json_values(payload), None), dict):
            return to_json(value)
        if tags := list(_PARAMETER.finditer(payload)):
            ends = [*(tag.start() for tag in tags[1:]), len(payload)]
            values = (payload[tag.end() : end] for tag, end in zip(tags, ends, strict=True))
            return to_json(dict(_parameter(*each, definition) for each in zip(tags, values, strict=True)))
    return "{}" if _NO_ARGUMENTS.match(payload) else None


def _parameter(tag: re.Match[str], rest: str, definition: Mapping[str, Any]) -> tuple[str, Any]:
    name, text = (tag[1] or tag[3]).strip(), _PARAMETER_END.split(rest, 1)[0].strip("\n")
    with suppress(KeyError, TypeError):
        if "string" in definition["parameters"]["properties"][name]["type"]:
            return name, text
    with suppress(ValueError):
        return name, text if tag[2] else json.loads(text)
    return name, text
