"""Finds secrets, and replaces them with numbered placeholders in all that evalkit writes or prints."""

from evalkit.secrets.masks import Masks
from evalkit.secrets.names import find_secret_option
from evalkit.secrets.phones import Phones, find_phones, phones_within
from evalkit.secrets.placeholders import MASK, holds_placeholder, placeholder_numbers, restore, unnumber
from evalkit.secrets.redactor import Redactor

__all__ = [
    "MASK",
    "Masks",
    "Phones",
    "Redactor",
    "find_phones",
    "find_secret_option",
    "holds_placeholder",
    "phones_within",
    "placeholder_numbers",
    "restore",
    "unnumber",
]
