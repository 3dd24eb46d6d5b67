"""The scorers of calls, answer, state, format and budgets. Each is a function marked `@rule`."""
