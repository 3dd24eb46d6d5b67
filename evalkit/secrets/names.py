"""Finds secrets by their names: in JSON, headers, URLs, tables, sentences, variables and options."""

import os
import re
import string
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from evalkit.secrets.placeholders import unescape
from evalkit.secrets.shapes import Span
from evalkit.text.regexes import any_of, lazy_regex

# A password may be any text, and a key any long word. "Token" has other meanings, so a word is no token.
Kind = Literal["password", "pin", "key", "token", "cookie", "authorization"]

# In lower case. Every name of a secret contains one of these, and most texts contain none.
_CLUES = "pass pwd pin cvv cvc secret token key credential cookie auth sess sig identified 密 钥 令"
_CLUE = any_of(_CLUES.split())
# Patterns for a name in snake case. The first that matches decides.
_KINDS: tuple[tuple[Kind | None, str], ...] = (
    (None, r"(page|next|prev|pagination|continuation|cursor|sync|resume|idempotency|[be]os|stop)_?token$"),
    ("password", r"(passw(or)?d|pass_?phrase|passcode|pwd|密码|口令)(_?(hash|confirm|confirmation|\d))?$"),
    ("password", r"(^|_)(db|smtp|mail|ftp|redis|mysql|user|admin|login|proxy)_pass$"),
    ("pin", r"(^|_)(pin|cv[vc]2?)(_?code)?$|pin码$"),
    ("cookie", r"(^|_)cookies?$"),
    ("authorization", r"(^|_)auth(orization)?$"),
    ("key", r"(secret|(access|refresh|auth|api|session|bearer)_?token)$"),
    ("key", r"(api|access|secret|private|account|app|auth|signing|encryption|subscription|master)_?key$"),
    ("token", r"(token|credentials?|[密秘私]钥|令牌)$|^pass$|(^|_)(j|php)sess(ion)?id$"),
)
# In lower case: the end of such a name, and the separator before its value.
_LABEL = lazy_regex(
    r"(?:pass(?:w(?:or)?d|_?phrase|code)?|pwd|pin码?|cv[vc]|secret|token|key|credentials?|cookies?"
    r"|auth(?:orization)?|sess(?:ion)?id|sig(?:nature)?|密码|口令|密钥|秘钥|私钥|令牌)"
    r"(?:[_-]?(?:hash|code|confirmation|confirm|\d))?"
    r"""(?P<separator>["'*`\]]{0,2}[ \t]{0,8}(?:=>|:=|[:=：])|>| is\b:?| ?[是为][:：]?"""
    r"""|["'], ?["']value["']:|', (?=')| \|| )"""
    r"(?:\*\*(?!\*))?[ \t]{0,8}"
)
# What must come before the name, for these to join it to a value.
_OPENINGS = {">": "<", "',": "('"}
_NAME_CHARACTERS = f"{string.ascii_letters}{string.digits}_-"
_QUOTED = lazy_regex(
    r"""b?(?:"((?:[^"\\\n…]|\\.)*)(?:["…]|\Z)|'((?:[^'\\\n…]|\\.)*)(?:['…]|\Z)|`([^`\n]*)`|[“「]([^”」\n]{0,200})[”」])"""
)
# Printable ASCII, up to a quote or whatever else may end a value.
_BARE = lazy_regex(r"""[^\s"'`\\<>,;\x7f-\U0010ffff]{1,2000}""")
_NO_SCHEME = lazy_regex(r"""["']?((?=[\w.~+/=-]{0,40}\w{20})[\w.~+/=-]+)""", re.ASCII)
_SCHEME = lazy_regex(r"""["']?(?i:basic|bearer|token|apikey) +([\w.~+/=-]{8,})""", re.ASCII)
_COOKIE_LINE = lazy_regex(r"""\[?["']?(?:[\w.%-]+=[^\s;"'\\]*(?:; ?)?)+""")
_COOKIE = lazy_regex(r"""(?<![\w.%-])(?!(?i:path|domain|expires|max-age)=)[\w.%-]+=([^\s;"'\\]+)""")
_JAR = lazy_regex(r"\{[^{}]{0,4000}\}|\[[^\[\]]{0,4000}\]")
_JAR_VALUE = lazy_regex(r"""["'](?!(?:name|domain|path|expires)["'])[\w.-]+["']: ?["']([^"']+)["']""")

# A list of one, an object with a `value`, or a block of YAML, around the value itself.
_WRAPPER = lazy_regex(r"""\[\s*+(?=["'])|\{\s*+["']value["']: ?|[|>]-?\n[ \t]++""")
# Markup and code that name a secret in other ways, each with a text that every match contains.
_IN_TAG = r"\s*+(?P<value>[^<\n]{1,2000}?)\s*+(?:<|\Z)"
_IN_MARKUP = [
    (clue, lazy_regex(pattern))
    for clue, pattern in (
        ("parameter", rf"""parameter(?:=| name=)["']?(?P<name>[\w-]{{1,60}})[^<>]{{0,40}}>{_IN_TAG}"""),
        ("<arg_key>", rf"<arg_key>(?P<name>[\w-]{{1,60}})</arg_key>\s*+<arg_value>{_IN_TAG}"),
        ('["', r'\["(?P<name>[\w-]{1,60})", ?"(?P<value>(?=[^"]{0,200}\d)[^"\n]{8,2000})"\]'),
        ('"password"', r'type="password"[^<>]{0,200}? value="(?P<value>[^"\n]{1,2000})"'),
        ("IDENTIFIED", r"IDENTIFIED (?:WITH \w++ )?BY '(?P<value>[^'\n]{1,2000})'"),
    )
]
_CELL = lazy_regex(r"[^,|\t]++")
_SENTENCE = lazy_regex(
    r"(?:[Pp]assword (?:(?:has been |was )?(?:re)?set to|(?:was )?changed to|to|for [\w@.-]{1,60} is):? "
    r"|密码已?经?被?(?:重置|修改|设置|更改|改|设)[为成][:：]? ?)"
    rf"""[*`"'“]{{0,2}}(?P<value>{_BARE.pattern})"""
)

_WORDS = lazy_regex(
    r"([A-Z]?[a-z]{1,14}|[A-Z]{1,14})([-_ .:#/]([A-Z]?[a-z]{1,14}|[A-Z]{1,14})|[A-Z][a-z]{2,14}|Id|At|By)*+"
)
# A reference to a secret, or a secret that is hidden already.
_STAND_IN = lazy_regex(
    r"\$\{.*|\$[A-Z_]+|\{[\w.]*\}?|\{\{.*|<[\w -]*>|%\(?\w*\)?s|[*xX•●.?-]*|\[[A-Za-z ]*\]"
)
_CODE = lazy_regex(r"[a-z_.]+[(\[][a-z_.]*|(self|args|config|settings)\.[\w.]+")
# What a schema, a form or an error message says of a field.
_NO_VALUE = lazy_regex(
    r"null|none|nil|true|false|undefined|str|string|text|optional|required|missing|hidden|redacted|unset"
    r"|yes|no|ok|n/a|empty|password|passwd|pwd|secret|token|changed|updated|reset|expired|wrong|correct"
    r"|(invalid|incorrect|must|should|cannot|can't|is|too|not|does not)( .*)?|your[-_ ].*"
    r"|.* (required|blank)\.?"
    r"|.* password\.?|password .*|\W*\d{0,2}\W*(密码|错误|不能|必须|必填|至少|不正确|请)\W*\d{0,2}\W*",
    re.IGNORECASE | re.ASCII,
)

_PASSWORD_VARIABLE = lazy_regex(r"(PASSW(OR)?D|PASSPHRASE|(^|_)(PASS|PIN)|._(PWD|PW)|(DB|PG)PASS)(_?\d+)?$")
_CREDENTIAL_VARIABLE = lazy_regex(
    r"(TOKEN|SECRET|CREDENTIAL|(^|_)(DSN|AUTH|PAT|COOKIE)|(API|ACCESS|SECRET|PRIVATE)_?KEY)S?(_?\d+)?$"
)
# Such as SIGNING_KEY and TOKEN_PROD, but also PARTITION_KEY and TOKEN_STORE.
_POSSIBLE_VARIABLE = lazy_regex(r"_KEY(_?\d+)?$|(TOKEN|SECRET|PASSWORD|API_?KEY)_")
# A word with a few digits, or a few digits alone, after another word.
_NUMBERED = lazy_regex(r"(?<=[a-z_./-])\d{1,4}(?![A-Za-z\d])")
# These say something about a secret, and are not one.
_ABOUT_A_SECRET = lazy_regex(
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


@lru_cache(maxsize=4096)
def secret_kind(name: str) -> Kind | None:
    """The kind of secret that a field of this name holds, if any."""
    if not _CLUE.search(name.lower()):
        return None
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[- .]", "_", name[-80:]).lower()
    return next((kind for kind, pattern in _KINDS if re.search(pattern, snake)), None)


def _is_words(value: str) -> bool:
    """Whether the value is plain words, such as `order_id`, `userId` or `not-yet-granted`."""
    return _WORDS.fullmatch(value) is not None


class _Label(NamedTuple):
    """A secret's name as found in a text, and what stands around it."""

    kind: Kind
    # Such as `:` or `is`. Empty for a mere space.
    separator: str
    # As in code, in XML or on a command line, so that what follows is surely a value.
    is_assigned: bool
    starts_line: bool
    in_query: bool


def find_by_name(text: str) -> list[Span]:
    # İ is the one letter whose lower case is longer, which would shift the offsets.
    lowered = text.replace("İ", "I").lower()
    return list(_find_named(text, lowered)) if _CLUE.search(lowered) else []


def _find_named(text: str, lowered: str) -> Iterator[Span]:
    end = 0
    for found in _LABEL.finditer(lowered):
        if found.start() >= end and (label := _label_at(text, found)):
            wrapper = _WRAPPER.match(text, found.end()) if label.kind != "cookie" else None
            for start, end in _value_spans(text, wrapper.end() if wrapper else found.end(), label):
                yield start, end
    yield from _in_markup(text)
    if "assword" in text or "密码" in text:
        yield from _in_sentences(text)
        yield from _in_tables(text)


def _in_markup(text: str) -> Iterator[Span]:
    for clue, pattern in _IN_MARKUP:
        for found in pattern.finditer(text) if clue in text else ():
            kind = secret_kind(found.groupdict().get("name") or "password")
            if kind and _is_secret(found["value"], kind):
                yield found.span("value")


def _in_sentences(text: str) -> Iterator[Span]:
    for found in _SENTENCE.finditer(text):
        value = _trim(found["value"])
        if _is_secret(value, "password") and _is_unlike_prose(value, ""):
            yield found.start("value"), found.start("value") + len(value)


def _in_tables(text: str) -> Iterator[Span]:
    """The cells under a heading that names a password, in CSV or Markdown."""
    width, columns = 0, list[int]()
    for line in re.finditer(r"[^\n]++", text):
        cells = list(_CELL.finditer(text, *line.span()))
        if len(cells) != width:
            titles = [cell[0].strip(' "') for cell in cells] if len(cells) > 1 else []
            columns = [
                n for n, title in enumerate(titles) if len(title) < 20 and secret_kind(title) == "password"
            ]
            width = len(cells) if columns else 0
            continue
        for cell in (cells[column] for column in columns):
            value = cell[0].strip(' "`\r')
            if _BARE.fullmatch(value) and _is_secret(value, "password") and _is_unlike_prose(value, ":"):
                yield (start := text.index(value, cell.start())), start + len(value)


def _label_at(text: str, found: re.Match[str]) -> _Label | None:
    before = text[max(0, found.start() - 40) : found.start()]
    lead, separator = before.rstrip(_NAME_CHARACTERS), found["separator"].strip()
    name = before[len(lead) :] + text[found.start() : found.start("separator")]
    in_query = separator == "=" and lead.endswith(("?", "&"))
    is_signature = in_query and (name.lower() == "key" or name.lower().endswith(("sig", "signature")))
    kind = "token" if is_signature else secret_kind(name)
    if kind is None or not lead.endswith(_OPENINGS.get(separator, "")):
        return None
    starts_line = not lead.rpartition("\n")[2].strip(" -")
    return _Label(kind, separator, separator in ("=", ">") or name.startswith("--"), starts_line, in_query)


def _value_spans(text: str, at: int, label: _Label) -> Iterator[Span]:
    kind, separator, is_assigned, starts_line, in_query = label
    if kind == "authorization":
        if (found := _SCHEME.match(text, at) or _NO_SCHEME.match(text, at)) and not _is_words(found[1]):
            yield found.span(1)
    elif kind == "cookie" and (found := _COOKIE_LINE.match(text, at) or _JAR.match(text, at)):
        cookies = (pattern.finditer(text, *found.span()) for pattern in (_COOKIE, _JAR_VALUE))
        yield from (each.span(1) for of_one in cookies for each in of_one if _is_secret(each[1], "cookie"))
    elif found := _QUOTED.match(text, at):
        if (separator or is_assigned) and _is_secret(found[found.lastindex or 0], kind):
            yield found.span(found.lastindex or 0)
    elif found := _BARE.match(text, at):
        value = _trim(found[0].partition("&")[0] if in_query else found[0])
        ends_line = text[at + len(value) : at + len(value) + 1] in ("", "\n", "\r")
        # In a sentence, the word after "password:" is most likely just the next word.
        is_setting = is_assigned or (separator == ":" and starts_line and ends_line)
        if (
            _is_secret(value, kind)
            and not _CODE.fullmatch(value)
            and (is_setting or _is_unlike_prose(value, separator))
        ):
            yield at, at + len(value)


def _trim(value: str) -> str:
    """Cut off any further parameters of a form, and trailing punctuation."""
    return re.split(r"&(?=\w+=)", value, maxsplit=1)[0].rstrip(".:?)]}*")


def _is_unlike_prose(value: str, separator: str) -> bool:
    if len(value) < 3 or _is_words(value.rstrip("!")) or value.startswith(("http", "{", "[", "(")):
        return False
    if re.fullmatch(r"\d{1,2}[-+]\w*|\d{4}-\d\d-\d\d.*|\w+'\w+", value):
        return False
    # After a mere space, the value must also have a digit.
    return bool(separator) or (len(value) >= 4 and any(map(str.isdigit, value)))


def _is_secret(value: str, kind: Kind) -> bool:
    if _STAND_IN.fullmatch(value) or _NO_VALUE.fullmatch(unescape(unescape(value[:400]))):
        return False
    if kind == "pin":
        return value.isdecimal() and 3 <= len(value) <= 8
    if re.fullmatch(r"~?(/[a-z][\w.-]*){2,}/?|https?://[^@]*", value):
        return False
    if kind == "password" or " " in value:
        return kind == "password"
    return len(value) >= (6 if kind == "key" else 8) and not (kind == "token" and _is_words(value))


def is_secret_variable(name: str, value: str) -> bool:
    name = name.upper()
    if _ABOUT_A_SECRET.search(name) or value.lower() in DEFAULT_PASSWORDS or _is_path(value):
        return False
    if _PASSWORD_VARIABLE.search(name):
        return len(value) >= 4
    if DUMMY_KEY.fullmatch(value):
        return False
    if _CREDENTIAL_VARIABLE.search(name):
        return True
    return bool(_POSSIBLE_VARIABLE.search(name)) and not _is_words(_NUMBERED.sub("x", value))


def find_secret_option(words: Sequence[str]) -> str | None:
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
