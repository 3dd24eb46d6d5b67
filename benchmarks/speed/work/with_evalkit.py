import json

import shop

import evalkit


def instant(input):
    calls, answer = shop.handle(input)
    messages = []
    for name, args, result in calls:
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": name, "content": result})
    return [*messages, {"role": "assistant", "content": answer}]


def busy(input):
    sum(number * number for number in range(5_000_000))
    return instant(input)


loop = evalkit.ToolLoop("prompt.md", [shop.refund])
