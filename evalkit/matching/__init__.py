"""Matchers, pairing, and numbers and sentences in text. Pure."""
