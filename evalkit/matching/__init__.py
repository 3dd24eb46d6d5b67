"""Matchers: the language in which a case says what arguments, answer and state it expects. No I/O."""
