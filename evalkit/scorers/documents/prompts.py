"""Finds the documents in a prompt: in tags, under a heading, numbered, or beside words that point at them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from evalkit.scorers.documents.document import (
    NAME_KEY,
    NUMBER_KEY,
    Document,
    as_documents,
    documents_among,
    documents_under_keys,
    is_instruction,
    plain_key,
    read_value,
)
from evalkit.text.regexes import lazy_regex

# What one document is called, what several are, and words that may mean documents or something else.
ONE = (
    "doc(?:ument)?|passage|source|chunk|excerpt|snippet|article|reference|(?:search[ _-])?result|webpage"
    "|context|(?:参考)?(?:文档|资料|文献)|片段|段落|来源|材料|知识|参考"
)
_SEVERAL = (
    "doc(?:ument)?s?|passages?|sources|chunks|excerpts?|snippets|articles?|contexts"
    "|search[ _-]?results|knowledge(?:[ _-]?base)?|reference[ _-](?:material|text)s?|retrieved[ _-]\\w+|faqs?"
    "|参考(?:资料|文档|内容|信息|材料|文献|知识|文本)|已知(?:信息|内容)|知识库(?:内容)?"
    "|(?:检索|搜索)(?:结果|内容|到的\\w\\w)|资料|文档(?:内容|片段)?|原文"
)
_UNSURE = (
    "context|source|references?|information|info|data|text|content|facts|notes|evidence|background|policy|manual"
    "|documentation|transcript|report|records?|json|上下文|背景(?:信息|知识)?"
    "|信息|内容|材料|文本|文章|新闻|报道|数据|知识|政策|片段"
)
_NOUN = rf"(?:(?<![a-z])(?:{_SEVERAL}|{_UNSURE})(?![a-z]))"

_TAG = lazy_regex(r"<(/?)([^\W\d][\w-]{0,30}+)((?: [^<>]{0,500}+)?)>")
_ONE_TAG = lazy_regex(rf"(?:{ONE})[_-]?(\d*)", re.I)
_SURE = lazy_regex(rf"(?:\w+[_-])?(?:{_SEVERAL})", re.I)
_ANY = lazy_regex(rf"(?:\w+[_-])?(?:{_SEVERAL}|{_UNSURE})", re.I)
_FIELD = lazy_regex(
    r"""(?<![\w-])(\w{1,20}+)["']? ?[=:] ?["']([^"'\n]{1,300})["']|(?<= )(\w{1,20}+)=([\w./-]+)"""
    r"|<(\w{1,20})>([^<]{1,300})</"
    r"|(?:^[├└─*-]*+|[(\[（|]) ?(\w{1,20}+)\** ?[:：]\** ?([^\n)\]）|]{1,300})"
    r"|【(\w{1,20})】[:：]?([^\n【]{1,300})",
    re.MULTILINE,
)
_HEADING = lazy_regex(
    rf"""^[ \t]*+(?: (?:\#++\ ?|\*\*|[-=]{{2,}}+\ ?|[【\[]) (?:[a-z]++\ ){{0,2}}? (?:相关)?
              (?P<title>{_NOUN}) [:：]? (?:[】\]][:：]?|[ *=\-:：]*+$)
          | \** (?:[a-z]++\ ){{0,2}}? (?:相关)? (?P<label>{_NOUN}) (?:如下|\ from\ [a-z\ ]{{1,30}}+)?
              \** [:：] \**
          | (?:start|begin)\ (?:of\ )? (?P<block>context) (?:\ block)? [ \r]*+$ )
        | (?<=[.。?？]) \ ? (?P<inline>context|documents|参考资料|已知信息) [:：]""".replace(
        "[ _-]", "[\\ _-]"
    ),
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_USE = (
    r"\b(?:answer\w*|based|us(?:e|ing)|according|rely|refer|given|summari[sz]e|cite|from)\b"
    r"|根据|基于|依据|参考|结合|使用|利用|总结|阅读"
)
# "Answer from the context", but not "answer with accurate information".
_POINTS = (
    r"\b(?:the|these|this|our|provided|following|given|retrieved|only|from|on|to|use|using)(?: \S++){0,2} "
)
_INSTRUCTION = lazy_regex(
    rf"(?={_USE})[^.。\n]{{0,60}}?(?:{_POINTS}[<\"'`*]*+|(?<=[^a-z ])(?<!用户提供的)(?<!用户的) ?){_NOUN}",
    re.I,
)
_RETRIEVED = lazy_regex(r"(?i)(?:relevant|start|begin) (?:of )?context")
# Under a heading such as `Sources:`, these tell the model what to do or what it knows.
_TO_THE_MODEL = lazy_regex(r"(?i)\W*(?:(?:always |please |only )?cite\b|you know\b|你(?:熟悉|精通))")
_BELOW = lazy_regex(
    rf"(?:{_USE}|\bread\b)[^.。\n]{{0,60}}?(?:(?:following|below|these|this|以下|下面|下列|如下)[^.。\n]{{0,30}}?{_NOUN}"
    rf"|{_NOUN}(?: \w+)? below)|context information is below"
    rf"|(?:here (?:is|are)|below (?:is|are)|以下是|下面是)[^.。\n]{{0,30}}?"
    rf"(?:{_SEVERAL}|context|(?:policy|manual|documentation)(?=:))(?![a-z])",
    re.IGNORECASE,
)
_OF_THE_REPLY = lazy_regex(
    r"(?i)(?:following|json|text) (?:format|schema|template|structure|rules|steps|style|guidelines|tone"
    r"|voice|persona|instructions)|格式|要求|规则"
)
_ABOVE = lazy_regex(
    rf"(?:{_USE})[^.。\n]{{0,40}}?(?:(?:above |以上|上述|上面的?){_NOUN}|{_NOUN} above)", re.I
)
_QUESTION = lazy_regex(
    r"^[ \t#*【\[<]*+(?:(?:user(?:'s)? )?(?:question|query)|q|(?:用户的?)?(?:问题|提问))[*】\]>]*+ ?"
    r"(?:[:：]|$|(?<=[】>]))",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSING = lazy_regex(
    r"^[ \t#*【]*+(?:(?:instructions?|rules|guidelines|task|(?:回答)?要求|规则|任务)[*】]*+ ?(?:[:：]|$)"
    r"|given the (?:context|information)|请(?:根据|基于|依据|回答))",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBERED = lazy_regex(
    rf"(?:^[ \t#*=-]*+|(?<=[.。:：] )|(?<=[。：]))"
    rf"(?:[\[【]{{1,2}}(?:(?:{ONE}|citation|id)[ :：_]{{0,2}})?(\d{{1,3}})(?: begin)?[\]】]{{1,2}}"
    rf"(?=[ :：]*+\n?[^\s\[.。])|(?:{ONE}) ?[#\[]?(\d{{1,3}})\]?(?=\** ?[:：(（\n]|[ =-]*+$))",
    re.IGNORECASE | re.MULTILINE,
)
_LISTED = lazy_regex(r"^[ \t]*+\(?(\d{1,3})(?:[.)] |[、）]|\.(?=[^\0-\x7f]))", re.MULTILINE)
# `[returns] …`, `【文档名】退货.pdf` or `returns.md: …`
_NAMED = lazy_regex(
    r"^[ \t*#-]*+(?:【(?:文[档件]名称?|来源)】[:：]?([^\n【]{1,120})"
    r"|(?!【(?:正文|内容|标题)】)[\[【]([^\n\[\]【】]{1,120})[\]】](?!\()"
    r"|([\w./-]{1,120}\.(?:md|txt|pdf|html?|docx?)(?:#[\w=-]++)?)(?::|\r?$))",
    re.MULTILINE,
)
_OF_RULES = lazy_regex(r"(?:rules?|instructions?|steps?|guidelines|options|规则|要求|步骤)\W*\Z", re.I)
_BREAK = lazy_regex(r"\n(?:[ \t\r]*+\n|[-=]{3,}+\r?\n)++")
_FENCED = lazy_regex(r"\s*+```\w*+\s*+([^`]*+)```")
_WRAPPING = lazy_regex(r"\A(?:\s|[-=\"']{3,}+)++")
# A bullet, or one of LangChain's documents as Python prints it.
_ITEM = lazy_regex(r"^[-*•] |(?:\A\[|, )Document\(", re.MULTILINE)


@lru_cache(maxsize=32)
def asks_to_use_documents(text: str) -> bool:
    return _INSTRUCTION.search(text) is not None


# Trials share their prompts.
@lru_cache(maxsize=32)
def documents_in_prompt(text: str, instructed: bool) -> tuple[Document, ...]:
    """`instructed`: the model is told to answer from something, so that `Context:` heads a document."""
    if (value := read_value(text)) is not None:
        return tuple(documents_under_keys(value) or (documents_among(value) if instructed else ()))
    instructed = instructed or _QUESTION.search(text) is not None
    found = _tagged(text, instructed)
    if not any(document.text for document in found):
        found = _numbered(text) or _under_headings(text, instructed) or found or _pointed_at(text)
    return tuple(found)


def question_in(text: str) -> str:
    """The user's own words, where a template has labelled them. Otherwise all of the text."""
    labels = list(_QUESTION.finditer(text))
    return _BREAK.split(text[labels[-1].end() :].lstrip(), 1)[0] if labels else text


def split_documents(text: str, depth: int = 3) -> list[Document]:
    """Part a text that is known to be documents."""
    fenced = _FENCED.match(text)
    text = fenced[1] if fenced else _WRAPPING.sub("", text)
    if (value := read_value(text)) is not None:
        return documents_under_keys(value) or documents_among(value) or as_documents(value)
    if marked := (_tagged(text, False, depth - 1) if depth else []) or _numbered(text):
        return marked
    if _LISTED.match(text):
        return _split_at(list(_LISTED.finditer(text)), text)
    if _NAMED.match(text):
        return _split_at(list(_NAMED.finditer(text)), text)
    parts = [part for part in _BREAK.split(text) if any(map(str.isalnum, part))] or [""]
    if len(parts) == 1 and _ITEM.match(text):
        parts = _ITEM.split(text)[1:]
    return list(map(_document, parts))


def _tagged(text: str, instructed: bool, depth: int = 3) -> list[Document]:
    """The outermost tags that hold documents."""
    found: list[Document] = []
    end = 0
    for opening, closing in sorted(_elements(text), key=lambda pair: pair[0].start()):
        if opening.start() < end:
            continue
        name, attributes, inner = opening[2], opening[3], text[opening.end() : closing.start()]
        one = _ONE_TAG.fullmatch(name)
        is_sure = _SURE.fullmatch(name) or (one and (attributes or one[1]))
        if not (is_sure or (instructed and not is_instruction(inner))):
            continue
        if not inner.strip() and text.startswith((" tag", " xml", " XML", " 标", "标"), closing.end()):
            continue  # only spoken of
        end = closing.end()
        if one and (attributes or one[1] or name.lower() not in ("context", "参考资料", "资料", "知识")):
            found.append(_document(inner, one[1] or None, attributes))
        else:
            found += split_documents(inner, depth)
    return found


def _elements(text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """Each closing tag with the last opening one before it, so that a tag which is only spoken of is left."""
    opened: dict[str, re.Match[str]] = {}
    for tag in _TAG.finditer(text):
        if tag[1] and tag[2] in opened:
            yield opened.pop(tag[2]), tag
        elif not tag[1] and (_ANY.fullmatch(tag[2]) or _ONE_TAG.fullmatch(tag[2])):
            opened[tag[2]] = tag


def _numbered(text: str) -> list[Document]:
    marks: list[re.Match[str]] = []
    for mark in _NUMBERED.finditer(text):
        # Within a line, `[2]` is a footnote unless it is the next number of passages that run on.
        runs_on = (
            bool(marks)
            and _number(mark) == _number(marks[-1]) + 1
            and text.find("\n", marks[-1].end(), mark.start()) < 0
        )
        before = text[max(0, mark.start() - 40) : mark.start()]
        if before[-1:] in ("", "\n") or runs_on or (not marks and before.rstrip()[-1:] in ":："):
            if not marks and _OF_RULES.search(before):
                return []
            marks.append(mark)
    return _split_at(marks, text)


def _number(mark: re.Match[str]) -> int:
    return int(mark[mark.lastindex or 0])


def _split_at(marks: list[re.Match[str]], text: str) -> list[Document]:
    found = []
    for mark, following in pairwise([*marks, None]):
        assert mark is not None
        body = text[mark.end() : following.start()] if following else _until_question(text[mark.end() :])
        label, body = mark[mark.lastindex or 0], body.lstrip(":： ")
        if label.isdecimal():
            found.append(_document(body, label))
        else:
            document = _document(body, None, mark[0])
            found.append(document._replace(names=(*document.names, label.strip())))
    return found


def _under_headings(text: str, instructed: bool) -> list[Document]:
    for heading in _HEADING.finditer(text):
        opening = text[heading.end() : heading.end() + 100]
        may_be = (instructed or _RETRIEVED.search(heading[0])) and not is_instruction(opening)
        if (may_be or _SURE.fullmatch(heading[heading.lastindex or 0])) and not _TO_THE_MODEL.match(opening):
            return split_documents(_until_question(text[heading.end() :]))
    return []


def _pointed_at(text: str) -> list[Document]:
    """What "use the following context" or "the text above" means, where nothing else marks it."""
    pointers = (
        each
        for each in _BELOW.finditer(text)
        if not _OF_THE_REPLY.search(text, each.start(), each.end() + 12)
    )
    if below := next(pointers, None):
        rest = text[below.end() :]
        # The instruction may go on to the end of its paragraph.
        start = re.match(r"[^.。\n]{0,60}?[:：]", rest) or _BREAK.search(rest) or re.search(r"\n", rest)
        body = _until_question(rest[start.end() :]) if start else ""
    else:
        above = _ABOVE.search(text)
        body = text[: above.start()].rpartition("\n")[0] if above else ""
    return split_documents(body) if len(body.strip()) >= 20 and not is_instruction(body) else []


def _until_question(text: str) -> str:
    """The text up to the user's question or further instructions. A list of questions is a document."""
    questions = list(_QUESTION.finditer(text))
    ends = [*questions[-1:], _CLOSING.search(text)]
    if questions and re.search(
        r"^[ *#]*+(?:a|answer|答案?)[:：] ?\S", text[questions[-1].end() :], re.I | re.M
    ):
        del ends[0]
    return text[: min((end.start() for end in ends if end), default=len(text))]


def _document(text: str, number: str | None = None, attributes: str = "") -> Document:
    """Its names are in its tag, or at its start or end: `source="a.md"`, `<title>…`, `Source: a.md`."""
    text = text.strip(" \t\r\n-=\"'")
    edges = f"{attributes}\n{text if len(text) < 800 else text[:500] + chr(10) + text[-300:]}"
    pairs = (list(filter(None, field.groups())) for field in _FIELD.finditer(edges))
    fields = [(plain_key(key), value.strip()) for key, value in pairs]
    numbers = (
        value for key, value in fields if value.isdecimal() and (key == "id" or NUMBER_KEY.fullmatch(key))
    )
    names = tuple(value for key, value in fields if NAME_KEY.fullmatch(key) and value)
    return Document(text, number or next(numbers, None), names)
