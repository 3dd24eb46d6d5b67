"""Drops that are meant: the lines of `accepted_drops` in the settings."""

from collections.abc import Mapping

from evalkit.core.result import CaseResults
from evalkit.text.jsontext import to_json

EVERYTHING = "*"


def find_acceptance(case: CaseResults, accepted: Mapping[str, str]) -> str | None:
    """The key of the line that covers this case."""
    keys = (case.id, *(f"tag:{tag}" for tag in case.tags), EVERYTHING) if accepted else ()
    return next((key for key in keys if key in accepted), None)


def metric_key(name: str) -> str:
    return f"metric:{name}"


def how_to_accept(key: str) -> str:
    line = f'accepted_drops.{to_json(key)} = "the reason"'
    return f"If the drop is meant, commit this line beside `agent` in the settings: {line}"
