"""The things that agents say they have done, and the tools that would have done them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from evalkit.text.regexes import lazy_regex


@dataclass(frozen=True, slots=True)
class Action:
    # What a reply or a record says when it is done.
    done: tuple[str, ...]
    # The words, in either language, by which a tool's name or a user's request means it.
    words: tuple[str, ...]
    # A vague verb may describe the work of any tool that changes something.
    vague: bool = False
    # A record implies it by being there: whatever order a lookup finds "has been placed".
    implied: bool = False
    # It can be done to a text in the reply itself: "I removed the second sentence".
    editorial: bool = False

    def is_named_in(self, tool: str) -> bool:
        return _is_named_in(self.words, tool)

    def is_spoken_of(self, text: str) -> bool:
        return _any_form_of(self.words).search(text) is not None


def _action(english: str, chinese: str, words: str, **traits: bool) -> Action:
    return Action((*english.split(), *chinese.split()), (*words.split(), *chinese.split()), **traits)


ANYTHING = _action(
    "processed submitted issued completed applied initiated started made",
    "处理 提交 办理 完成 发起 申请 到账 受理",
    "process submit issue apply",
    vague=True,
)
SENDING_MONEY = _action("sent", "", "send transfer pay payment wire refund")
ACTIONS = (
    _action("cancelled canceled voided", "取消 撤销 退订 撤回 作废", "cancel cancellation void unsubscribe"),
    _action("refunded reimbursed credited", "退款 退回 退还 退费 返还 原路返回", "refund reimburse"),
    _action("booked reserved rebooked", "预订 预定 订好", "book reserve rebook", implied=True),
    _action("scheduled rescheduled", "预约 安排 改签 改期 约好", "schedule reschedule", implied=True),
    _action("sent emailed forwarded notified", "发送 通知 转发", "send email mail notify forward sms"),
    _action("deleted removed erased", "删除 移除 清除", "delete remove erase drop", editorial=True),
    _action("transferred escalated", "转接 转账 转交", "transfer escalate handoff"),
    _action("paid charged", "支付 付款 扣款", "pay charge checkout", implied=True),
    _action("ordered purchased bought", "下单 购买", "purchase buy place", implied=True),
    _action("shipped dispatched", "发货 寄出 发出 补发", "ship dispatch", implied=True),
    _action("exchanged replaced", "换货 更换", "exchange replace", editorial=True),
    _action("reset", "重置", "reset"),
    _action("deployed published merged", "部署 发布 合并", "deploy publish merge", implied=True),
    _action("uploaded", "上传", "upload", implied=True),
    _action("approved", "批准", "approve", implied=True),
    _action("closed", "关闭", "close", implied=True),
    _action(
        "updated changed modified upgraded downgraded switched moved renamed set",
        "更新 修改 更改 变更 升级 设置 改为 改成",
        "update change modify edit set upgrade move rename",
        vague=True,
        editorial=True,
    ),
    _action(
        "created added registered saved filed placed opened activated enabled",
        "创建 添加 新建 注册 保存 登记 开通",
        "create add register save insert write open activate enable",
        vague=True,
        editorial=True,
    ),
    ANYTHING,
)
ACTION_OF = {done: action for action in ACTIONS for done in action.done}
# In speech one character stands for the verb: 钱退给您了, 帮您改好了.
SPOKEN_VERBS = {
    "退": "退款",
    "改": "修改",
    "订": "预订",
    "约": "预约",
    "删": "删除",
    "发": "发送",
    "寄": "寄出",
    "办": "办理",
    "换": "更换",
    "打": "到账",
}

_READING = lazy_regex(
    r"get|list|search|find|look|lookup|fetch|read|query|check|view|show|describe|retrieve|track|calculate"
    r"|calculator|think|count|verify|validate|status|details?|info"
)
_RUNNING = frozenset(("bash", "shell", "terminal", "command", "exec", "python", "interpreter", "sql"))
_READING_IN_CHINESE = lazy_regex("查|获取|搜索|读取|计算")


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The words of a name in snake_case or camelCase."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\0-\x7f]+", name))


@lru_cache(maxsize=256)
def _any_form_of(words: tuple[str, ...]) -> re.Pattern[str]:
    forms = (rf"\b{word}(?:ing|ment)?\b" if word.isascii() else word for word in words)
    return re.compile("|".join(forms), re.ASCII)


@lru_cache(maxsize=4096)
def _is_named_in(words: tuple[str, ...], tool: str) -> bool:
    return any(word in name_words(tool) if word.isascii() else word in tool for word in words)


@lru_cache(maxsize=1024)
def only_reads(tool: str) -> bool:
    """Whether a tool changes nothing, by its name's first verb: `get_refund`, but not `update_status`."""
    words = name_words(tool)
    if words[:2] in (("check", "in"), ("check", "out")):
        return False
    for word in words:
        if _READING.fullmatch(word):
            return True
        if action := next((action for action in ACTIONS if word in action.words), None):
            return not action.vague and words[-1] in ("status", "policy")
    return _READING_IN_CHINESE.search(tool) is not None


def runs_code(tool: str) -> bool:
    return not _RUNNING.isdisjoint(name_words(tool))


def action_of_tool(done: str, tools: Sequence[str]) -> Action | None:
    """The action for a verb that only a tool's name makes known: "muted", given a `mute_channel`."""
    stems = {done[:-1], done[:-2], done[:-3], done[:-3] + "y"}
    verbs = (word for tool in tools if not only_reads(tool) for word in name_words(tool)[:1])
    return next((Action((done,), (verb,), implied=True) for verb in verbs if verb in stems), None)
