"""The task that every tool is given. One order in a hundred is mishandled, so that checking shows."""

import json
import re
from pathlib import Path

PROMPT = "You handle refunds. Use the tools, then say what you did."
CRITERION = "Says that the order was refunded"
AT_ONCE = 100


def is_mishandled(number):
    return number % 100 == 99


def case(number, judged):
    order = f"A-{number}"
    calls = [{"name": name, "args": {"order_id": order}} for name in ("get_order", "refund")]
    expect = {"tools": calls, "answer": {"$contains": "refunded"}}
    if judged:
        expect |= {"tools": calls[1:], "judge": [CRITERION]}
    return {"id": f"case-{number}", "input": f"Please refund order {order}.", "expect": expect}


def read_cases():
    with Path("cases.jsonl").open() as file:
        return [json.loads(line) for line in file]


def order_in(text):
    return re.search(r"A-\d+", text)[0]


def refund(order_id: str) -> str:
    """Refund an order."""
    return json.dumps({"order_id": order_id, "status": "refunded"})


def handle(text):
    """The instant agent's calls, as (name, arguments, result), and its answer."""
    order = order_in(text)
    number = int(order[2:])
    # The mistakes take turns: a wrong argument, and a wrong answer.
    mistake = ("call", "answer")[number // 100 % 2] if is_mishandled(number) else None
    refunded = "A-0" if mistake == "call" else order
    calls = [
        ("get_order", {"order_id": order}, json.dumps({"order_id": order, "status": "delivered"})),
        ("refund", {"order_id": refunded}, refund(refunded)),
    ]
    return calls, "Please ask again later." if mistake == "answer" else f"Order {order} is refunded."


def as_expected(calls, case):
    """Whether these (name, arguments) pairs are the calls that the case expects."""
    return calls == [(call["name"], call["args"]) for call in case["expect"]["tools"]]


def write_outcomes(passed_by_id):
    Path("outcomes.json").write_text(json.dumps(passed_by_id))
