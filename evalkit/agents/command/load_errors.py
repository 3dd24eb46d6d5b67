"""What interpreters and launchers say of code that they cannot find, parse or import."""

import re

from evalkit.agents.command.log_lines import as_shown
from evalkit.agents.command.process import Finished

_MESSAGES = {
    "python": r"\b(ModuleNotFound|Import|Syntax|Indentation|Tab)Error\b|No module named|can't (open|find) ",
    "node": r"Cannot find (module|package)|\bERR_(MODULE_NOT_FOUND|UNKNOWN_FILE_EXTENSION|REQUIRE_ESM)"
    r"|\bERR_(PACKAGE_PATH_NOT_EXPORTED|UNSUPPORTED_DIR_IMPORT)|not defined in ES module scope|: bad option",
    "typescript": r"Transform failed|\berror TS\d+|Module not found",
    "launchers": r"Missing script|Could not read package\.json|could not determine executable"
    r"|Failed to spawn|No rule to make target",
    "sh": r"[Ss]yntax error|unexpected EOF while|: (cannot|Can't) open ",
    "go, rust": r"^# command-line-arguments|no required module provides|could not compile",
    "java": r"Could not find or load main class|Unable to access jarfile|NoClassDefFoundError",
    "ruby, perl, php": r"\(LoadError\)|Can't locate |Could not open input file",
}
_LOAD_ERROR = re.compile("|".join(_MESSAGES.values()), re.MULTILINE)
# A shell's codes for a command that cannot be run, and for one that is not found.
_SHELL_CODES = (126, 127)


def load_error(finished: Finished) -> str | None:
    """The error and all that follows it, without the times and process ids that differ from run to run."""
    if not finished.code:
        return None
    printed = as_shown(finished.complaint)
    if found := _LOAD_ERROR.search(printed):
        return re.sub(r"\d+", "", printed[found.start() :])
    return printed.rpartition("\n")[2] if finished.code in _SHELL_CODES else None
