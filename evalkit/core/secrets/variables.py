"""Which environment variables hold a secret."""

import os
import re

from evalkit.core.secrets.fields import DUMMY_KEY, is_words

_PASSWORD = re.compile(r"(PASSW(OR)?D|PASSPHRASE|(^|_)(PASS|PIN)|._(PWD|PW)|(DB|PG)PASS)(_?\d+)?$")
_CREDENTIAL = re.compile(
    r"(TOKEN|SECRET|CREDENTIAL|(^|_)(DSN|AUTH|PAT|COOKIE)|(API|ACCESS|SECRET|PRIVATE)_?KEY)S?(_?\d+)?$"
)
# Such as SIGNING_KEY and TOKEN_PROD, but also PARTITION_KEY and TOKEN_STORE.
_PERHAPS = re.compile(r"_KEY(_?\d+)?$|(TOKEN|SECRET|PASSWORD|API_?KEY)_")
# A word with a few digits, or a few digits alone, after another word.
_NUMBERED = re.compile(r"(?<=[a-z_./-])\d{1,4}(?![A-Za-z\d])")
# These say something about a secret, and are not one.
_ABOUT = re.compile(
    r"_(FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|ENV|TYPE|MODE|METHOD|HEADER|PREFIX|SOCK"
    r"|LENGTH|LIMIT|TTL|TIMEOUT|EXPIRY|ENABLED|POLICY|PROVIDER|REGION|ENCODING|ID)$|(^|_)(MAX|MIN|NUM|PUBLIC)_"
)
# Passwords that images and tutorials come with. They are no secret elsewhere in a text.
DEFAULTS = frozenset(
    (
        *("admin", "root", "user", "guest", "test", "example", "default", "changeme"),
        *("pass", "password", "secret", "postgres", "mysql", "redis", "true", "false", "none"),
    )
)


def is_secret_variable(name: str, value: str) -> bool:
    name = name.upper()
    if _ABOUT.search(name) or value.lower() in DEFAULTS or _is_path(value):
        return False
    if _PASSWORD.search(name):
        return len(value) >= 4
    if DUMMY_KEY.fullmatch(value):
        return False
    if _CREDENTIAL.search(name):
        return True
    return bool(_PERHAPS.search(name)) and not is_words(_NUMBERED.sub("x", value))


def _is_path(value: str) -> bool:
    return "/" in value and (os.path.exists(value) or bool(re.fullmatch(r"[\w./~-]+\.[a-z]{3,4}", value)))  # noqa: PTH110
