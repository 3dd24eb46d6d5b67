"""Other versions of the user's project, read from git. The checkout, index and stash are never written."""

from evalkit.git.checkout import Checkout, check_out
from evalkit.git.repository import ChangedFile, Repository

__all__ = ["ChangedFile", "Checkout", "Repository", "check_out"]
