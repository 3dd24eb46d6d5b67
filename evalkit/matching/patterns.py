"""Regular expressions from a case, run on an agent's text without hanging the run."""

from evalkit.matching.errors import Undecidable

TIMEOUT_SECONDS = 1.0


def finds(pattern: str, text: str) -> bool:
    """As `re.search`, which cannot be interrupted once it backtracks."""
    import regex

    try:
        return regex.search(pattern, text, timeout=TIMEOUT_SECONDS) is not None
    except TimeoutError:
        raise Undecidable(
            f"the pattern {pattern!r} ran for over {TIMEOUT_SECONDS:g} s on {len(text):,} characters; "
            "rewrite it without nested or overlapping repeats"
        ) from None
    except (regex.error, RecursionError) as error:
        raise Undecidable(f"the pattern {pattern!r} is not a regular expression: {error}") from None
