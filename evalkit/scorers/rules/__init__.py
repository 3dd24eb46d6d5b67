"""The checks of calls, answer, state, format and budgets. A new one is a function and a line here."""

from evalkit.core.expect import Expect
from evalkit.scorers.rules import budgets, constraints, expected_calls, leaks, loops, outcome, valid_calls
from evalkit.scorers.rules.rule import Rule

RULES = (
    expected_calls.expected_calls,
    constraints.forbid,
    constraints.max_calls,
    constraints.before,
    valid_calls.invented_tool,
    valid_calls.malformed_arguments,
    valid_calls.tool_schema,
    leaks.leaked_call,
    outcome.answer,
    outcome.state,
    outcome.cut_off,
    outcome.format,
    loops.loop,
    budgets.max_steps,
    budgets.max_total_tokens,
    budgets.max_cost,
    budgets.max_seconds,
)
UNASKED = tuple(rule for rule in RULES if not rule.keys)

_BY_KEY = {key: rule for rule in RULES for key in rule.keys}
_UNSET = vars(Expect())


def asked_by(expect: Expect) -> list[Rule]:
    given = vars(expect)
    return list(dict.fromkeys(rule for key, rule in _BY_KEY.items() if given[key] != _UNSET[key]))
