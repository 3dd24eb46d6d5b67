"""Finds secrets, and replaces them with numbered placeholders in all that evalkit writes or prints."""

from evalkit.core.secrets.masks import Masks
from evalkit.core.secrets.names import secret_named_in
from evalkit.core.secrets.placeholders import MASK, holds_placeholder, numbers_in, restore, unnumber
from evalkit.core.secrets.redactor import Redactor

__all__ = [
    "MASK",
    "Masks",
    "Redactor",
    "holds_placeholder",
    "numbers_in",
    "restore",
    "secret_named_in",
    "unnumber",
]
