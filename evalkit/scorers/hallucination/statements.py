"""The places where a text says that something has been done."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from evalkit.scorers.hallucination.actions import (
    ACTION_OF,
    ACTIONS,
    ANYTHING,
    SENDING_MONEY,
    SPOKEN_VERBS,
    Action,
    action_of_tool,
)
from evalkit.text.dates import Span, lowercase
from evalkit.text.regexes import lazy_regex
from evalkit.text.sentences import sentence_spans

_VERB = r"(?!confirmed)(?:[a-z]{2,}ed|sent|paid|reset|set|made|written|bought|sold)"
_HAN = "|".join(done for done in ACTION_OF if not done.isascii())
_SPOKEN = f"[{''.join(SPOKEN_VERBS)}]"
_ADVERBS = r"(?:(?:now|just|also|already|successfully|fully|all|both|(?:gone|went)\ ahead\ and)\ )*+"
_ENGLISH = lazy_regex(
    rf"""
    (?<![a-z](?!'))  # nothing below starts inside a word, so no time is spent there
    (?:
      \b(?: (?P<own>(?:i|we)(?:'ve|\ have)?\ ) | (?:has|have|'s|'ve)\ {_ADVERBS}been[ ]
          | (?P<weak>(?:was|were|is|are)\ (?P<ongoing>(?:now\ )?being\ )?)
          | (?=successfully\ ) ) {_ADVERBS} \**(?P<verb>{_VERB})\b
    | (?<=\ and\ ) {_ADVERBS} (?P<also>{_VERB})(?=\ (?:it|them|you|your|the|an?)\b)
    | (?<![^.!\n])[\s*]{{0,3}} (?: (?P<curt>{_VERB})(?=\ (?:[$€£¥]|it\b|your\b))
        | (?:refund|payment|transfer)\ (?:of\ \S+\ )?(?P<headline>{_VERB})(?=[.!]|$|\ for\ )
        | (?!all\ set)(?:[a-z]+\ (?:\S*\d\S*\ )?)?(?P<terse>{_VERB})(?:\ successfully)?(?=[.!]|$) )
    | \b(?:(?:was|is)\ (?:successful|complete|done)|(?:went|gone)\ through|succeeded|successful(?=[.!]))\b
    | (?<![^.!\n])\ ?[a-z]+\ complete(?=[.!]|$)
    | \b(?P<state>is\ on\ (?:its|the)\ way|(?:is|has\ been)\ confirmed)\b
    | (?<![^.!\n])\ ?(?:(?:all\ )?done|(?:you(?:.re|\ are)\ )?all\ set)(?=[.!,]|\ [-—]|$)
    )""",
    re.VERBOSE | re.ASCII,
)
_CHINESE = lazy_regex(
    rf"""
      (?:已经?|成功) (?:成功|顺利)? (?P<own>[为帮给替][您你])? (?:[将把向给按通][^，。,;!?\n]{{1,24}}?)?
        (?:成功|全额|全部|原路|重新|顺利|自动|操作|直接|被|[给帮][您你]){{0,3}}
        (?P<verb>{_HAN}|{_SPOKEN}(?=[了给到至回掉好过，。!]|$))
    | (?P<before>{_HAN}) (?:手续|操作|流程)? (?:已经?|都|也){{0,2}} (?:[为帮给替][您你])?
        (?:成功|[办弄做]?[好妥完]了|ok了|完成|完毕|搞定)
    | (?P<for_you>[为帮给替][您你]) (?:[将把][^，。,;!?\n]{{1,24}}?)?
        (?P<did>{_HAN}|{_SPOKEN}) [掉好完上]? [了啦]
    | (?P<spoken>{_SPOKEN}) (?:[给回到][您你](?:的?[\u4e00-\u9fff]{{2,5}}?)?|[掉好]|[回过出]去
        |(?<=[钱款]退)(?<!把[钱款]退)) [了啦]
    | (?:已经?|都) (?:[办弄][好妥]|搞定) | (?:[办弄][好妥]|搞定)[了啦]
    | (?<=[钱款]) 已经? (?:到[您你]的?[账卡]|(?:审核)?通过(?=[了啦，。!]|$))
    """,
    re.VERBOSE,
)
# The traditional forms of the words that make a claim or withhold one.
_SIMPLIFIED = str.maketrans("為經幫給沒無嗎後會說請敗並試", "为经帮给没无吗后会说请败并试")
_VERB_GROUPS = ("verb", "also", "curt", "headline", "terse", "before", "did", "spoken")
_ENGLISH_HINT = lazy_regex(r"ed\b|sent|paid|set|made|written|bought|sold|done|success|complete|through|way")

_CLAUSE_END = lazy_regex(r"[,，;:—](?!\d)|\b(?:but|however|so)\b|但")
_CONDITION = lazy_regex(r"\W*(?:if|once|when|unless|as soon as|如果|若|一旦|假如)(?![a-z])")
_NOT_ASSERTED_BEFORE = lazy_regex(
    r"\b(?:if|once|when|whenever|after|before|until|unless|whether|assuming|as soon as|provided"
    r"|will|would|should|could|may(?! \d)|might|must|cannot|not|no(?! problem| worries|\.)|none|nothing"
    r"|neither|never|ensure|make sure|(?:to|please) (?:confirm|verify|check)"
    r"|you (?:said|say|mentioned))\b|n't|'ll|\b(?:that|which|who)$"
    r"|如果|若|一旦|假如|是否|能否|无法|不能|不是|并非|没有|等到|将会|请确[认保]|对于|^[等待]|[未没不]能?$|[没未不][能法给帮为]|预计|即可|就[能可会]|(?<!早)就$"
    r"|(?:想要?|试[着图]|尝试|打算|准备|要不我?)$|[您你](?:说|提到)(?!的)|请[您你]?先|麻烦[您你]",
    re.ASCII,
)
_NOT_ASSERTED_AFTER = lazy_regex(
    r"[^，。,]{0,8}?(?:(?<![售稍随])后|吗|的话|与否)|[的时率]|再(?!见)|失败"
    r"|(?:一般|通常|大约)?需要?\d|(?:订单|商品)(?:不|无法)"
)
_QUOTED_FROM_A_SCREEN = lazy_regex(
    r"(?:\b(?:see|shows?|displays?|message)|显示|提示|看到)[ :]*+[\"“「][^\"”」]*\Z"
)
_ADMITS_FAILURE = lazy_regex(
    r"\b(?:fail\w*|error|timed? ?out|declined|rejected|cannot|can't|couldn't|unable|no longer)\b"
    r"|失败|超时|出错|未能|无法|不能"
)
_HISTORY = lazy_regex(r"\b(?:since|original(?:ly)?|previous(?:ly)?|earlier)\b")
_FIRST_PERSON = lazy_regex(r"\b(?:i|we)(?:'ve| have| [a-z]+ed)\b(?! to\b)")
# What a reply does by itself or by looking: "I've updated the summary below", "I completed the search".
_NEEDS_NO_TOOL = lazy_regex(
    r"\b(?:below|above|search|review|check|look-?up|analysis|calculation|verification|note|mistake)\b"
    r"|[以如]下|下[面方]|查询|核实|验证"
)
_TELLS_OF_FAULT = lazy_regex(r"(?<!no )(?<!without )\b(?:fail(?:s|ed|ing)|\w*error)\b")
_FINAL = lazy_regex(r"complete|succe|through|approved|完成|完毕|成功|到账|到[您你]的?[账卡]|[好妥]了")
_BEGUN = lazy_regex(r"request|submit|initiat|start|application|申请|提交|发起|受理")
_SHOWS_WORK = lazy_regex(r':(?:\s*$|\s*["“`\n])')
_OF_MONEY = lazy_regex("[钱款元费¥]|原路|账户|[给回][您你]")
_OF_A_MESSAGE = lazy_regex("邮[件箱]|信|消息|链接|验证码|通知|文件")
# Lines that explain what statuses mean: a table with such a heading, or "已退款: 表示…".
_GLOSSARY = lazy_regex(
    r"(?m)^[ |*]*+(?:[ ]*+(?:code|no\.|#|状态码|代码|编码|序号)[ *]*+\|)?"
    r"[^|\n]{0,12}(?:状态|status)[^|\n]{0,8}\|[ *]*+(?:状态)?"
    r"(?:含义|意思|表示|释义|解释|说明|描述|meaning|what it means|description|explanation"
    r"|definition).*+(?:\n.*\|.*+)++"
    r"|^.{0,40}(?:含义|意思|状态说明|状态有|几种状态|状态包括|statuses"
    r"|(?:可能有|分为)(?:以下|如下)状态|status means).{0,40}:[ *]*+\n++(?:[ ]*+[-*•\d].*+\n?)++"
    r"|(?:[\"“「*]\w{2,8}[\"”」*]++|(?<![^\n ])已\w{2,4}:) ?(?:状态)?(?:表示|是指|指的是|意味着|代表"
    r"|的意思是|means)[^。.\n]*+"
)
_MONEY = lazy_regex(r" (?:you |the |your )?(?:[$€£¥]|(?:money|funds)\b)")
# Words written for the user to send are not the agent's own report: up to the sign-off, or else one line.
_DRAFT = lazy_regex(
    r"(?:\b(?:draft|template|translation)\b|草稿|模板|译文)[^\n.!?。]{0,80}:[ *]*\n\s*+"
    r"((?s:.{0,2000}?)(?:\b(?:best|regards|sincerely|cheers),|此致)|.*)"
)


@dataclass(frozen=True, slots=True)
class Statement:
    """Words that say that an action has been done."""

    action: Action
    span: Span
    # In lower case.
    clause: str
    # "I have cancelled it", which no lookup can bear out, and not "it has been cancelled".
    own: bool
    # "It is booked" often just describes a record, or a rule.
    weak: bool
    # "It is being processed" is only known to be false after an error.
    ongoing: bool
    # The sentence goes on to show the work: "I've removed the filler: …".
    shown: bool
    # It says in so many words that the work is at its end, or only that it was asked for.
    final: bool
    begun: bool


def statements_in(written: str, tools: Sequence[str] = ()) -> Iterator[Statement]:
    """Find what is said to be done, and not denied, asked or promised. `tools` add their own verbs."""
    text = lowercase(written if written.isascii() else written.translate(_SIMPLIFIED))
    matches = list(_ENGLISH.finditer(text)) if _ENGLISH_HINT.search(text) else []
    if not text.isascii():
        matches = sorted([*matches, *_CHINESE.finditer(text)], key=re.Match.end)
    if matches and (draft := _DRAFT.search(text)):
        matches = [match for match in matches if not draft.start(1) < match.end() <= draft.end(1)]
    if matches:
        explained = {at for glossary in _GLOSSARY.finditer(text) for at in range(*glossary.span())}
        matches = [match for match in matches if match.end() - 1 not in explained]
    sentences = iter(sentence_spans(written) if matches else ())
    start = end = 0
    for match in matches:
        while end < match.end():
            start, end = next(sentences, (start, len(text)))
        before = text[max(start, match.start() - 200) : match.start()]
        after = text[match.end() : min(end, match.end() + 200)]
        if _is_asserted(before, after) and (statement := _statement(match, before, after, tools)):
            yield statement


def _is_asserted(before: str, after: str) -> bool:
    is_question = after.rstrip("*\"') ").endswith("?") and not _CLAUSE_END.search(after)
    return not (
        is_question
        or _QUOTED_FROM_A_SCREEN.search(before)
        or _CONDITION.match(before)
        or _NOT_ASSERTED_BEFORE.search(_CLAUSE_END.split(before)[-1].strip())
        or _NOT_ASSERTED_AFTER.match(after)
    )


def _spoken_action(verb: str, sentence: str, tools: Sequence[str]) -> Action:
    """What one character that stands for this verb means in the sentence."""
    action = ACTION_OF[verb]
    if verb == "退款" and not _OF_MONEY.search(sentence):
        return ANYTHING  # an order or a ticket is also 退
    if verb == "发送" and not (_OF_A_MESSAGE.search(sentence) or any(map(action.is_named_in, tools))):
        return ACTION_OF["发货"]  # goods are also 发
    return action


def _statement(match: re.Match[str], before: str, after: str, tools: Sequence[str]) -> Statement | None:
    parts = {name: part for name, part in match.groupdict().items() if part}
    verb = next((parts[name] for name in _VERB_GROUPS if name in parts), None)
    verb = SPOKEN_VERBS.get(verb or "", verb)
    action = ACTION_OF.get(verb) or action_of_tool(verb, tools) if verb else ANYTHING
    subject = _CLAUSE_END.split(before)[-1]
    clause = subject + match[0] + _CLAUSE_END.split(after)[0]
    if action is None or ("also" in parts and not _FIRST_PERSON.search(subject)):
        return None
    if "weak" in parts and _HISTORY.search(subject):
        return None
    if parts.get("weak") in ("is ", "are ") and after.startswith((" within ", " automatically")):
        return None  # a rule: "items are refunded within 30 days"
    if (action.vague or action.implied) and _ADMITS_FAILURE.search(f"{before} {after}"):
        return None  # "I submitted it, but it failed", "it has been shipped, so I cannot cancel it"
    if match[0].endswith("done") and _TELLS_OF_FAULT.search(match.string, match.end()):
        return None  # "Done. Two tests failed."
    if verb and verb not in match[0]:
        action = _spoken_action(verb, before + match[0] + after, tools)
    if verb == "sent" and _MONEY.match(after):
        action = SENDING_MONEY
    # "Your refund was approved" is about the refund, unless there is a tool that approves.
    is_approval = verb == "approved" and not any(map(action.is_named_in, tools))
    if action is ANYTHING or is_approval:
        # In "your refund has been processed", the noun says what was done.
        near = subject + match[0] + ("" if "state" in parts else after[:30])
        action = next((other for other in ACTIONS if not other.vague and other.is_spoken_of(near)), action)
    if action.vague and ("state" in parts or _NEEDS_NO_TOOL.search(clause)):
        return None
    is_own = not parts.keys().isdisjoint(("own", "for_you", "also", "curt"))
    is_english = match.re.pattern == _ENGLISH.pattern
    is_plain = is_english and not is_own and ("weak" in parts or "verb" not in parts)
    return Statement(
        action=action,
        span=(match.end() - len(match[0].lstrip(" \n*")), match.end()),
        clause=clause,
        own=is_own or (subject.endswith("我") and not is_english),
        weak=is_plain and "now" not in match[0] and "success" not in match[0],
        ongoing="ongoing" in parts or "state" in parts or (is_approval and verb not in action.done),
        final=_FINAL.search(match[0] + after[:4]) is not None and not _BEGUN.search(clause),
        begun=_BEGUN.search(clause) is not None,
        shown=_SHOWS_WORK.search(after) is not None,
    )
