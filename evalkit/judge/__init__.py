"""Prompts, verdicts and calibration of the LLM judge."""
