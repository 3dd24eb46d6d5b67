"""Tells which environment variables and command-line options hold a secret."""

import os
import re
from collections.abc import Sequence

from evalkit.core.secrets.fields import is_words
from evalkit.text.regexes import lazy_regex

_PASSWORD = lazy_regex(r"(PASSW(OR)?D|PASSPHRASE|(^|_)(PASS|PIN)|._(PWD|PW)|(DB|PG)PASS)(_?\d+)?$")
_CREDENTIAL = lazy_regex(
    r"(TOKEN|SECRET|CREDENTIAL|(^|_)(DSN|AUTH|PAT|COOKIE)|(API|ACCESS|SECRET|PRIVATE)_?KEY)S?(_?\d+)?$"
)
# Such as SIGNING_KEY and TOKEN_PROD, but also PARTITION_KEY and TOKEN_STORE.
_PERHAPS = lazy_regex(r"_KEY(_?\d+)?$|(TOKEN|SECRET|PASSWORD|API_?KEY)_")
# A word with a few digits, or a few digits alone, after another word.
_NUMBERED = lazy_regex(r"(?<=[a-z_./-])\d{1,4}(?![A-Za-z\d])")
# These say something about a secret, and are not one.
_ABOUT = lazy_regex(
    r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|ENV|TYPE|MODE|METHOD|HEADER|PREFIX|SOCK"
    r"|LENGTH|LIMIT|TTL|TIMEOUT|EXPIRY|ENABLED|POLICY|PROVIDER|REGION|ENCODING|ID)$|(^|_)(MAX|MIN|NUM|PUBLIC)_"
)
_SECRET_OPTION = lazy_regex(r"(--)?([\w-]*[-_])?(api[-_]?key|token|secret|password)", re.IGNORECASE)
# Local servers take any key, so people set a word such as "ollama", which answers may well contain.
DUMMY_KEY = lazy_regex(r".{0,7}|[A-Za-z]{0,11}")
# Passwords that images and tutorials come with. They are not masked where a text merely repeats them.
DEFAULT_PASSWORDS = frozenset(
    (
        *("admin", "root", "user", "guest", "test", "example", "default", "changeme"),
        *("pass", "password", "secret", "postgres", "mysql", "redis", "true", "false", "none"),
    )
)


def is_secret_variable(name: str, value: str) -> bool:
    name = name.upper()
    if _ABOUT.search(name) or value.lower() in DEFAULT_PASSWORDS or _is_path(value):
        return False
    if _PASSWORD.search(name):
        return len(value) >= 4
    if DUMMY_KEY.fullmatch(value):
        return False
    if _CREDENTIAL.search(name):
        return True
    return bool(_PERHAPS.search(name)) and not is_words(_NUMBERED.sub("x", value))


def secret_named_in(words: Sequence[str]) -> str | None:
    """The first option or variable of a command that is given a secret, as in `--api-key VALUE`."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, equals, value = word.partition("=")
        value = value if equals else following if name.startswith("--") else ""
        if _SECRET_OPTION.fullmatch(name) and not (
            DUMMY_KEY.fullmatch(value) or value.startswith(("-", "{"))
        ):
            return name
    return None


def _is_path(value: str) -> bool:
    return "/" in value and (os.path.exists(value) or bool(re.fullmatch(r"[\w./~-]+\.[a-z]{3,4}", value)))  # noqa: PTH110
