"""What a matcher raises when it cannot tell whether a value matches."""


class Undecidable(Exception):
    """A matcher cannot tell whether a value matches, so not even `$not` may turn this into a pass."""


class LimitExceeded(Undecidable):
    """A valid pattern or schema takes more time or memory than is allowed."""
