"""Recognises a program's output by its look: lines of a log, and errors from loading its code."""

import re

from evalkit.agents.command.process import ProgramResult
from evalkit.text.terminal import strip_terminal_codes

_NPM_BANNER = re.compile(r"\A(\n> .+\n> (?s:.+?)\n\n)+")

_QUIET = "TRACE|DEBUG|DBG|VERBOSE|INFO|INF|调试|日志"
_LEVEL = f"{_QUIET}|LOG|NOTICE|WARN|WARNING|WRN|ERROR|ERR|CRITICAL|FATAL"
_TIME = r"\[?(\d{4}[-/]\d\d[-/]\d\d[T ]|\d\d/\d\d/\d\d )?\d\d?:\d\d:\d\d"
_LOG_FORMATS = (
    rf"({_QUIET})\b[\s:：|\-]+\S",
    r"(?i:debug|dbg|verbose)\s*[:：|]|info:",
    rf"[\[【<]\s*(?i:{_LEVEL})\s*[\]】>]",
    rf"({_LEVEL}):[\w.]+:",  # Python's logging
    rf"{_TIME}.{{0,60}}?(\b({_LEVEL})\b|\[(?i:{_LEVEL})\s*\]|\b(debug|info|warn):)",
    rf"{_TIME}[.,]\d{{3}}\S*\s+\S",
    rf"(\[[^\]]{{1,40}}\]|[\w.]+ [-|])\s*\[?({_LEVEL})\b[\]\s:|\-]+\S",
    rf"(\w+=(\S+|\"[^\"]*\") ){{0,3}}level=(?i:{_LEVEL})\b",  # logfmt
    r'\{(?=.*"(level|levelname|severity)":)(?=.*"(time|timestamp|ts|asctime)":)(?=.*"(msg|message|event)":)',
    r"\[dotenvx?@|\W*inject(ed|ing) env \(\d+\)|AI SDK Warning",
    r"npm (warn|WARN|notice) |yarn run v\d|Done in [\d.]+m?s\.?$",
    r".{0,60}\d%\|.*\|",  # tqdm
    r"[⠁-⣿] ",  # a spinner
)
_LIKE_A_LOG = (
    rf"({_LEVEL})\b|({_LEVEL.lower()}):",
    _TIME,
    r"\[[A-Za-z][\w .:/@-]{1,30}\](?!\()",  # [retriever]
    r"[a-z]+(_\w+|[A-Z]\w*)(\(| ?(->|=>|→|=))",  # a name from the code
    r".{1,60}(\.\.\.|…)$|.{0,60}\[[=#>.\- █░]{5,}\]|\$ ",
    r'[\[{].*"(role|level)":',
)
_IS_LOG, _MAY_BE_LOG = (re.compile("|".join(shapes)) for shapes in (_LOG_FORMATS, _LIKE_A_LOG))

# What interpreters and launchers say of code that they cannot find, parse or import.
_LOAD_ERRORS = {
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
_LOAD_ERROR = re.compile("|".join(_LOAD_ERRORS.values()), re.MULTILINE)
# A shell's codes for a command that cannot be run, and for one that is not found.
_SHELL_CODES = (126, 127)


def without_npm_banner(output: str) -> str:
    """npm's banner repeats the command, and with it the input."""
    return _NPM_BANNER.sub("", output)


def is_log(line: str) -> bool:
    return _IS_LOG.match(line.strip()) is not None


def may_be_log(line: str) -> bool:
    """Whether the line looks like a log in a way that an answer can too."""
    return _MAY_BE_LOG.match(line.strip()) is not None


def find_load_error(finished: ProgramResult) -> str | None:
    """The output from a load error onwards, if there is one, without numbers such as process ids."""
    if not finished.code:
        return None
    printed = strip_terminal_codes(finished.error_output)
    if found := _LOAD_ERROR.search(printed):
        return re.sub(r"\d+", "", printed[found.start() :])
    return printed.rpartition("\n")[2] if finished.code in _SHELL_CODES else None
