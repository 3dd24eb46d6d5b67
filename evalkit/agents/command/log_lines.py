"""What the look of a line says: that a logger or a launcher wrote it, or that one may have."""

import re

_ESCAPE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])|[^\n]?\x08")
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


def as_shown(output: str) -> str:
    """What a terminal would be left showing: no colours, and nothing that was written over."""
    lines = _ESCAPE.sub("", output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def without_npm_banner(output: str) -> str:
    """It repeats the command, and so the input."""
    return _NPM_BANNER.sub("", output)


def is_log(line: str) -> bool:
    return _IS_LOG.match(line.strip()) is not None


def may_be_log(line: str) -> bool:
    """An answer can look like this too."""
    return _MAY_BE_LOG.match(line.strip()) is not None
