"""How much a suite's YAML aliases may stand for. Aliases of aliases make a few lines outgrow memory."""

from dataclasses import dataclass

MAX_VALUES_OF_A_CASE = 1_000_000
MAX_VALUES_OF_A_SUITE = 30_000_000
# A longer suite may stand for more, so that each of many cases can share a large anchor.
VALUES_A_CHARACTER = 50
_CHARACTERS_A_VALUE = 32


def values_in(text: str) -> int:
    """A long text counts as many values."""
    return 1 + len(text) // _CHARACTERS_A_VALUE


@dataclass
class AliasBudget:
    """One for all the files of a suite."""

    # Of the YAML read so far.
    characters: int = 0
    spent: int = 0

    @property
    def limit(self) -> int:
        return min(MAX_VALUES_OF_A_CASE + VALUES_A_CHARACTER * self.characters, MAX_VALUES_OF_A_SUITE)
