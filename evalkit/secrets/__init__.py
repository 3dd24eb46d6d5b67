"""Finds secrets, and replaces them with numbered placeholders in all that evalkit writes or prints."""

from evalkit.secrets.masks import Masks
from evalkit.secrets.names import find_secret_option
from evalkit.secrets.placeholders import MASK, holds_placeholder, placeholder_numbers, restore, unnumber
from evalkit.secrets.redactor import Redactor

__all__ = [
    "MASK",
    "Masks",
    "Redactor",
    "find_secret_option",
    "holds_placeholder",
    "placeholder_numbers",
    "restore",
    "unnumber",
]
