"""A document, and those that a JSON value lists."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from evalkit.text.jsontext import as_text
from evalkit.text.regexes import lazy_regex

# Keys are compared in lower case, without `_`, `-` or spaces.
_TEXT_KEY = lazy_regex(
    "(?:page|chunk|doc|raw)?(?:text|content)|snippet|passage|chunk|excerpt|body|document|内容|正文"
)
NAME_KEY = lazy_regex(
    "(?:doc(?:ument)?|chunk|source|node|file|article|passage)?(?:id|name)|source|title|ur[li]|link|(?:file)?path"
    "|file|来源|标题|文[件档]名称?"
)
NUMBER_KEY = lazy_regex("index|n|no|num|number|ref|citation|编号|序号")
_DOCUMENTS_KEY = lazy_regex(
    "(?:retrieved|retrieval|source|input|relevant|reference|context)?"
    "(?:doc(?:ument)?s?|passages?|chunks|contexts|snippets|excerpts|articles?)"
    "|retrieved(?:ids)?|retrieval(?:context|results)|retrievedcontext|sourcenodes|searchresults|knowledge(?:base)?"
    "|(?:参考)?(?:资料|文档)|已知信息|知识库|检索结果"
)
# These also hold other things, such as the page that the user is on.
_UNSURE_KEY = lazy_regex("context|sources|references|evidence|上下文|背景")
_INNER_KEYS = ("metadata", "meta", "node", "document", "payload", "_source", "entity")
_SENTENCE = lazy_regex(
    r"(?:\S++ ){4}\S*[.!?]|(?:\S++ ){12}|[\u4e00-\u9fff][^。\n]{7,200}+。|[\u4e00-\u9fff]{12}"
)
_OF_THE_USER = lazy_regex(
    r"\W*(?:you(?:'re| are)\b|(?:the )?(?:user|customer) (?:is|has|was)\b|你是|用户(?:是|正在|已|多|主要))",
    re.I,
)


class Document(NamedTuple):
    """A text that the agent was given to answer from. An empty one stands for a search that found nothing."""

    text: str
    # The number that it was shown with, by which a reply may cite it.
    number: str | None = None
    # Its ids, titles, files and addresses.
    names: tuple[str, ...] = ()


def plain_key(key: object) -> str:
    return str(key).lower().replace("_", "").replace("-", "").replace(" ", "")


def read_value(text: str) -> Any:
    """The object or list that the text spells, in JSON or as Python prints it. Otherwise None."""
    text = text.strip()
    if text[:1] + text[-1:] not in ("{}", "[]"):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
        return json.loads(json.dumps(value))
    return None


def is_instruction(text: str) -> bool:
    """Whether it tells the model who it is or whom it serves, and so is nothing to answer from."""
    return _OF_THE_USER.match(text) is not None


def documents_under_keys(value: Any, depth: int = 3, *, sure: bool = False) -> list[Document]:
    """The documents of an object such as `{"question": …, "documents": […]}`.

    `sure` leaves out keys such as `sources`, under which a model may have written what it liked.
    """
    found: list[Document] = []
    for key, inner in value.items() if isinstance(value, dict) and depth else ():
        name = plain_key(key)
        may_be = _UNSURE_KEY.fullmatch(name) and (name == "context" or not sure) and _is_prose(inner)
        if may_be or (_DOCUMENTS_KEY.fullmatch(name) and isinstance(inner, str | list | dict)):
            found += as_documents(inner)
        else:
            found += documents_under_keys(inner, depth - 1, sure=sure)
    return found


def documents_among(value: Any, depth: int = 3) -> list[Document]:
    """The first list, at any depth, of records that each have a text."""
    if isinstance(value, list) and value and all(map(_text_of, value)):
        return as_documents(value)
    inner = value.values() if isinstance(value, dict) and depth else ()
    return next(filter(None, (documents_among(each, depth - 1) for each in inner)), [])


def as_documents(value: Any) -> list[Document]:
    """Read a value that is known to be documents: one, a list of them, or an object of texts by their ids."""
    if isinstance(value, list):
        # Chroma gives a list for each query.
        items = value[0] if len(value) == 1 and isinstance(value[0], list) else value
        return list(map(_document, items)) or [Document("")]
    if isinstance(value, dict) and not _text_of(value) and value and all(map(_is_prose, value.values())):
        return [Document(as_text(text), None, (name,)) for name, text in value.items()]
    return [_document(value or "")]


def _document(item: Any) -> Document:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[1], float):
        item = item[0]  # with its score
    fields = [(key, str(value)) for key, value in _fields(item) if type(value) in (str, int)]
    numbers = (value for key, value in fields if NUMBER_KEY.fullmatch(key) and value.isdecimal())
    names = tuple(value for key, value in fields if NAME_KEY.fullmatch(key) and value)
    return Document(as_text(item), next(numbers, None), names)


def _fields(item: Any, depth: int = 2) -> list[tuple[str, Any]]:
    """A record's own fields, and those of its metadata."""
    if not isinstance(item, dict):
        return []
    inner = [field for key in _INNER_KEYS if depth for field in _fields(item.get(key), depth - 1)]
    return [(plain_key(key), value) for key, value in item.items()] + inner


def _text_of(item: Any) -> str:
    return next(
        (text for key, text in _fields(item) if isinstance(text, str) and _TEXT_KEY.fullmatch(key)), ""
    )


def _is_prose(value: Any) -> bool:
    texts = (
        item if isinstance(item, str) else _text_of(item)
        for item in (value if isinstance(value, list) else [value])
    )
    return any(_SENTENCE.search(text, 0, 2000) and not is_instruction(text) for text in texts)
