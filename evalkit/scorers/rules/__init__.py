"""The checks of calls, answer, state, format and budgets. A new one is a function and a line here."""

from evalkit.core.expect import Expect
from evalkit.scorers.rules import budgets, constraints, expected_calls, leaks, loops, outcome, valid_calls
from evalkit.scorers.rules.rule import Rule
from evalkit.scorers.rules.unseen_calls import has_extra_call, never, on_all_calls

RULES = (
    on_all_calls(expected_calls.expected_calls, has_extra_call),
    on_all_calls(constraints.forbid),
    on_all_calls(constraints.max_calls),
    on_all_calls(constraints.before, never),
    on_all_calls(valid_calls.invented_tool),
    on_all_calls(valid_calls.malformed_arguments),
    on_all_calls(valid_calls.tool_schema),
    leaks.leaked_call,
    outcome.answer,
    outcome.state,
    outcome.cut_off,
    outcome.format,
    on_all_calls(loops.loop),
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
