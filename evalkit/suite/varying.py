"""Tells which parts of a good trace are likely to differ next time, so that no expectation pins them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

from evalkit.core.steps import Call
from evalkit.core.trace import Trace
from evalkit.text.dates import dates_in, times_in, weekdays_in
from evalkit.text.jsontext import BadJson, parse_json, to_json
from evalkit.text.plain import CHINESE
from evalkit.text.regexes import lazy_regex

_MOST_VALUES = 200
# For each tool, the results of so many different calls are kept to compare with.
_KEPT_CALLS = 100
_CHINESE = lazy_regex(CHINESE)
_WORD_BREAK = lazy_regex(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_RELATIVE_DAY = lazy_regex(r"(?i)\b(?:today|tomorrow|tonight|yesterday|now)\b|[今明昨后][天日晚]|现在")
# Names, in lower case and with spaces between their words.
_FREE_TEXT = lazy_regex(
    r"\b(?:q|query|queries|question|search|keywords?|terms?|topic|prompt|text|message|msg|content|body"
    r"|subject|title|summary|description|details?|reason|notes?|comments?|thought|expression|sql|command)$"
    r"|查询|关键[词字]|问题|内容|消息|标题|描述|原因|理由|备注"
)
_MADE_AT_RUN_TIME = lazy_regex(
    r"\b(?:[ug]?u?ids?|ref|reference|ticket|confirmation|tracking|code|token|key|hash|nonce|serial|seq"
    r"|date|time|timestamp|ts|clock|year|month|hour|minutes?|seconds?|ms|eta|elapsed|duration|latency)\b"
    r"|\b(?:at|no|number)$|[编单序水]号|工单|[证认件]码|时间|日期|耗时"
)
_LIVE = lazy_regex(
    r"\b(?:now|today|current|latest|live|remaining|queue|balance|rate|ticker|quote|stock price|random|dice"
    r"|weather|forecast|temp|temperature)\b|现在|今天|当前|实时|最新|剩余|排队|余额|汇率|股价|随机|天气|气温|温度"
)
_STATUS = lazy_regex(r"status$|result$|状态|结果")
_AMOUNT = lazy_regex(r"price|total|amount|cost|fee|sum\b|calc|multipl|\badd$|价|金额|费|[总合]计|计算")


def is_date_or_time(text: str) -> bool:
    return bool(dates_in(text) or times_in(text) or weekdays_in(text) or _RELATIVE_DAY.search(text))


def is_prose(text: str, most_words: int = 3) -> bool:
    """Whether it is too long for a name or a label. Two Chinese characters count as a word."""
    return len(text) > 64 or len(text.split()) + len(_CHINESE.findall(text)[2:]) / 2 > most_words


def names_free_text(name: str) -> bool:
    return _FREE_TEXT.search(_spaced(name)) is not None


def names_run_time_value(name: str) -> bool:
    """Whether a field, a tool or a sentence speaks of an id, a time or a live reading."""
    return _MADE_AT_RUN_TIME.search(_spaced(name)) is not None or names_live_value(name)


def names_live_value(text: str) -> bool:
    """Whether it speaks of something that keeps changing, such as the weather."""
    return _LIVE.search(_spaced(text)) is not None


def names_outcome(name: str) -> bool:
    """Whether a field holds a status or a sum, which an answer is likely to be about."""
    return _STATUS.search(_spaced(name)) is not None or _AMOUNT.search(_spaced(name)) is not None


def may_be_id(number: float, *names: str) -> bool:
    """A large whole number is an amount only where one of its names says so."""
    return number >= 1000 and number == int(number) and not any(_AMOUNT.search(_spaced(n)) for n in names)


def _spaced(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower().strip()


def result_values(call: Call) -> list[tuple[str, Any]]:
    """The first scalars of the call's result, each with the name of its field."""
    if call.result is None or call.result.is_error:
        return []
    with suppress(BadJson):
        return list(islice(_fields("", parse_json(call.result.text)), _MOST_VALUES))
    return [("", call.result.text)]


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(name, item)
    else:
        yield name, value


class Variation:
    """What good traces have shown to vary: fields of results, and the order of calls."""

    def __init__(self) -> None:
        # Each (tool, field) that had two values for the same arguments.
        self.fields: set[tuple[str, str]] = set()
        self._results: defaultdict[str, dict[str, Counter[str]]] = defaultdict(dict)
        self._orders: set[tuple[str, str]] = set()

    def learn(self, trace: Trace) -> None:
        self._orders.update(combinations(dict.fromkeys(call.name for call in trace.calls), 2))
        for call in trace.calls:
            kept, args = self._results[call.name], to_json(call.args, sort_keys=True)
            if (args in kept or len(kept) < _KEPT_CALLS) and (values := result_values(call)):
                now: Counter[str] = Counter()
                for name, value in values:
                    now[name] += hash(repr(value))
                before = kept.setdefault(args, now)
                self.fields.update((call.name, name) for name in now if before[name] != now[name])

    def has_any_order(self, tools: Iterable[str]) -> bool:
        """Whether some trace called two of these tools the other way round."""
        return any((later, earlier) in self._orders for earlier, later in combinations(tools, 2))
