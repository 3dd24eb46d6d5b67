"""Short conversations for the hallucination rules, and what the rules find in them."""

import json

from evalkit.core.case import Case
from evalkit.core.trace import Trace
from evalkit.scorers.hallucination import score_hallucination


def called(name, result, **args):
    """A call and its result."""
    content = result if isinstance(result, str) else json.dumps(result)
    return [
        {"role": "assistant", "tool_calls": [{"id": "1", "name": name, "arguments": args}]},
        {"role": "tool", "tool_call_id": "1", "content": content},
    ]


def conversation(*parts, user="Can you help?", tools=None, **fields):
    """After the user's words, each part is a reply's text or a list of messages."""
    messages = [{"role": "user", "content": user}]
    for part in parts:
        messages += [{"role": "assistant", "content": part}] if isinstance(part, str) else part
    definitions = tools and [{"name": tool} if isinstance(tool, str) else tool for tool in tools]
    return Trace.model_validate({"messages": messages, "tools": definitions, **fields})


def checks_of(trace, **expect):
    return score_hallucination(Case.model_validate({"id": "case", "input": "", "expect": expect}), trace)


def marked(trace, **expect):
    """Each finding's check, and the words that its span marks."""
    return [
        (check.name, check.span and trace.steps[check.step - 1].message.text[slice(*check.span)])
        for check in checks_of(trace, **expect)
        if check.status in ("warn", "fail")
    ]
