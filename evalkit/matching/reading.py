"""How strictly a matcher reads a value."""

from typing import NamedTuple


class Reading(NamedTuple):
    """How strictly a matcher reads a value, given what the value is and what a match would mean."""

    # Text operators read as a person does, and not character by character.
    prose: bool = False
    # The value is the answer itself, and not a field of it.
    whole_answer: bool = False
    # A match fails the check, so every way to read the value counts: none may hide what is ruled out.
    ruled_out: bool = False
    # `$not` switches `ruled_out`.
    guarded: bool = True
    # Inside `$exact`.
    exact: bool = False

    def for_parts(self) -> "Reading":
        """For the fields or items of the value."""
        return self._replace(whole_answer=False) if self.whole_answer else self

    def negated(self) -> "Reading":
        """Inside `$not`. An outer `$exact` stops there, or an unlisted key would excuse what is ruled out."""
        return self._replace(ruled_out=self.guarded and not self.ruled_out, exact=False)


# For choosing, as a mock does: no verdict hangs on it, and `$not` is the plain opposite.
PLAIN = Reading(guarded=False)
# Expected arguments, and state.
DATA = Reading()
# The arguments of a call that must not happen.
FORBIDDEN = Reading(ruled_out=True)
ANSWER = Reading(prose=True, whole_answer=True)
