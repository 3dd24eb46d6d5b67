"""The third answer that a matcher can give."""


class Undecidable(Exception):
    """The value neither matches nor differs, so not even `$not` may turn this into a pass."""
