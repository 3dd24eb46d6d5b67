"""Reads and writes text: JSON, English and Chinese prose, and what models put in their replies. No I/O."""
