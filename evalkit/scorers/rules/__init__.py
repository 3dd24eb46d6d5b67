"""The checks of calls, answer, state, format and budgets. A new one is a function and a line here."""

from evalkit.scorers.rules import budgets, constraints, expected_calls, leaks, loops, outcome, valid_calls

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
