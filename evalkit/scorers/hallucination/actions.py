"""The things that agents say they have done, and the tools that would have done them."""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True, slots=True)
class Action:
    # What a reply or a record says when it is done.
    done: tuple[str, ...]
    # The words, in either language, by which a tool's name or a user's request means it.
    words: tuple[str, ...]
    # A vague verb may describe the work of any tool that changes something.
    vague: bool = False

    def is_named_in(self, tool: str) -> bool:
        return any(word in _name_words(tool) if word.isascii() else word in tool for word in self.words)


def _action(english: str, chinese: str, words: str, *, vague: bool = False) -> Action:
    return Action((*english.split(), *chinese.split()), (*words.split(), *chinese.split()), vague)


ACTIONS = (
    _action("cancelled canceled voided", "取消 撤销 退订", "cancel cancellation void unsubscribe"),
    _action("refunded reimbursed credited", "退款 退回 退还", "refund reimburse"),
    _action("booked reserved rebooked", "预订 预定 订好", "book reserve rebook"),
    _action("scheduled rescheduled", "预约 安排 改签 改期", "schedule reschedule"),
    _action(
        "sent emailed forwarded notified messaged",
        "发送 发出 通知 转发",
        "send email mail notify forward sms",
    ),
    _action("deleted removed erased", "删除 移除 清除", "delete remove erase drop"),
    _action("transferred escalated", "转接 转账 转交", "transfer escalate handoff"),
    _action("paid charged", "支付 付款 扣款", "pay charge checkout"),
    _action("ordered purchased", "下单 购买", "purchase buy place"),
    _action("shipped dispatched", "发货 寄出", "ship dispatch"),
    _action("exchanged replaced", "换货 更换", "exchange replace"),
    _action("reset", "重置", "reset"),
    _action("deployed published merged", "部署 发布 合并", "deploy publish merge release"),
    _action("uploaded", "上传", "upload"),
    _action("approved", "批准", "approve"),
    _action("closed", "关闭", "close"),
    _action(
        "updated changed modified upgraded downgraded switched moved renamed",
        "更新 修改 更改 变更 升级 改为 改成",
        "update change modify edit set upgrade move rename",
        vague=True,
    ),
    _action(
        "created added registered saved filed placed",
        "创建 添加 新建 注册 保存 登记",
        "create add register save insert write",
        vague=True,
    ),
    _action(
        "processed submitted issued completed applied initiated activated deactivated enabled disabled",
        "处理 提交 办理 完成 发起 开通 申请",
        "process submit issue apply activate enable disable",
        vague=True,
    ),
)
ACTION_OF = {done: action for action in ACTIONS for done in action.done}

_READING = re.compile(
    r"(?:get|list|search|find|look|lookup|fetch|read|query|check|view|show|describe|retrieve|track|calculate"
    r"|calculator|think|count|verify|validate|status|details?|info)"
)
_READING_IN_CHINESE = re.compile("查|获取|搜索|读取|计算")


@lru_cache(maxsize=1024)
def _name_words(tool: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool))


@lru_cache(maxsize=1024)
def only_reads(tool: str) -> bool:
    """Judged by the first verb in its name: `get_refund` reads, and `update_status` does not."""
    words = _name_words(tool)
    if words[:2] in (("check", "in"), ("check", "out")):
        return False
    for word in words:
        if _READING.fullmatch(word):
            return True
        if any(word in action.words for action in ACTIONS):
            return words[-1] in ("status", "policy", "info") and words[0] not in ("update", "set", "change")
    return _READING_IN_CHINESE.search(tool) is not None
