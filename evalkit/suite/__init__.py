"""Case files and the failure library."""

from evalkit.suite.load import load_suite, make_suite
from evalkit.suite.suite import Suite

__all__ = ["Suite", "load_suite", "make_suite"]
