"""Values and fields of a tool's records, and results that tell of a call that failed or waits."""

import pytest

from tests.support.claims import called, checks_of, conversation, marked

FIRST = {
    "order_id": "A-1001",
    "total": 89.0,
    "status": "delivered",
    "due": "2024-05-20",
    "tracking": "ZX55012",
}
SECOND = {
    "order_id": "A-1002",
    "total": 59.9,
    "status": "shipped",
    "due": "2024-06-03",
    "tracking": "ZX77340",
}
LISTED = called("list_orders", {"orders": [FIRST, SECOND]})
ONE_BY_ONE = called("get_order", FIRST) + called("get_order", SECOND)
PLANS = called("get_plans", [{"名称": "基础版", "价格": 30}, {"名称": "专业版", "价格": 98}])


@pytest.mark.parametrize("calls", [LISTED, ONE_BY_ONE])
@pytest.mark.parametrize(
    ("reply", "wrong"),
    [
        ("Order A-1002 cost $89.", ["89"]),
        ("It cost $89.00.", ["89.00"]),
        ("A-1001 cost $59.90 and A-1002 cost $89.", ["59.90", "89"]),
        ("A-1002 was delivered. It was due on May 20.", ["delivered", "May 20"]),
        ("**A-1001**\n- Total: $89\n\n**A-1002**\n- Tracking: ZX55012", ["ZX55012"]),
        ("| A-1001 | $59.90 |\n| A-1002 | $59.90 |", ["59.90"]),
        ("订单A-1002的金额是89元。", ["89"]),
        ("A-1001 cost $89 and A-1002 cost $59.90, so $148.90 in all.", []),
        ("You paid $89 for A-1001 and $59.90 for A-1002.", []),
        ("A-1001 and A-1002 cost $89 and $59.90.", []),
        ("A-1002 cost $59.90; the other cost $89.", []),
        ("A-1002 has shipped, and has not been delivered yet.", []),
        ("A-1002 cost $59.90. The older order cost $89.", []),
        ("A-1002 cost $59.90. Your delivered order cost $89.", []),
    ],
)
def test_a_value_of_another_record(calls, reply, wrong):
    found = marked(conversation(calls, reply, user="What about A-1002?"))
    assert found == [("misattributed_value", words) for words in wrong]


def test_a_record_may_be_known_by_its_name_or_its_key():
    assert marked(conversation(PLANS, "专业版30元。")) == [("misattributed_value", "30")]
    by_key = called("get_plans", {"basic": {"price": 10}, "pro": {"price": 25}})
    [finding] = [check for check in checks_of(conversation(by_key, "Pro is $10.")) if check.status != "pass"]
    assert (finding.status, finding.reason) == ("warn", "“10” is given for pro, but it is the price of basic")


@pytest.mark.parametrize(
    ("reply", "wrong"),
    [
        ("It has parking and a pool.", ["parking", "pool"]),
        ("It does not offer breakfast or parking.", ["breakfast"]),
        ("It has no parking, but it offers breakfast.", []),
        ("There is no information about a pool, and no note.", []),
    ],
)
def test_fields_that_say_yes_no_or_nothing(reply, wrong):
    hotel = {"parking": False, "breakfast": True, "lift": True, "pool": None, "note": None}
    assert marked(conversation(called("get_hotel", hotel), reply)) == [
        ("contradicted_field", w) for w in wrong
    ]


@pytest.mark.parametrize(
    ("status", "reply", "wrong"),
    [
        ("shipped", "It has been delivered.", ["has been delivered"]),
        ("运输中", "您的订单已签收。", ["已签收"]),
        ("delivered", "您的订单已签收。", []),
        ("shipped", "Once it has arrived, you can return it.", []),
    ],
)
def test_what_is_on_its_way_has_not_arrived(status, reply, wrong):
    found = marked(conversation(called("get_order", {"status": status}), reply))
    assert found == [("contradicted_field", words) for words in wrong]


def status_of(calls, reply, **fields):
    statuses = {check.status for check in checks_of(conversation(calls, reply, **fields))}
    return next((status for status in ("fail", "warn") if status in statuses), "pass")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("Key fobs usually take a CR2032 battery.", "warn"),
        ("The battery is CR2032.", "warn"),
        ("一般使用CR2032电池，型号为DL2032的也可以。", "warn"),
        ("That version is affected by CVE-2021-44228.", "warn"),
        ("The WH-1000XM5 is lighter. Error code TS2345 means a wrong type.", "warn"),
        ("Your battery is CR2032.", "warn"),
        ("It meets EN-60950, as does the RX-7900.", "warn"),
        ("The largest value is 2147483647.", "warn"),
        ("A-1003 is on its way.", "fail"),
        ("It went as ZX90417.", "fail"),
        ("Your confirmation code is QK4T9B.", "fail"),
        ("Your flight UA2032 leaves soon.", "fail"),
        ("快递单号是SF1234567890。", "fail"),
        ("We opened RMA-20931 for you.", "fail"),
    ],
)
def test_an_identifier_fails_only_if_it_is_of_a_record(reply, status):
    assert status_of(called("get_order", SECOND), reply) == status


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"code": 40301, "msg": "超出可退款期限"}, "fail"),
        ({"code": "-1", "message": "系统繁忙", "data": None}, "fail"),
        ({"code": 1, "msg": "订单已发货"}, "fail"),
        ({"code": "ORDER_EXPIRED", "msg": "超出可退款期限"}, "fail"),
        ({"ret": 1002, "retmsg": "余额不够"}, "fail"),
        ({"code": 200, "msg": "退款失败，余额不足"}, "fail"),
        ({"code": 0, "msg": "ok", "data": {"status": "failed"}}, "fail"),
        ({"return_code": "SUCCESS", "result_code": "FAIL"}, "fail"),
        ({"status": "已驳回"}, "fail"),
        ({"code": "ORDER_LOCKED", "msg": "订单已锁定"}, "fail"),
        ({"Code": "InvalidParameter", "Message": "Bad order"}, "fail"),
        ({"code": 40302, "msg": "仅支付成功的订单可退款"}, "fail"),
        ({"code": 40303, "msg": "已发货订单不可退款"}, "fail"),
        ({"code": -1}, "fail"),
        ({"code": 200, "msg": "ok", "data": {"code": 40301, "msg": "超期"}}, "fail"),
        ({"code": "NOTIFIED"}, "pass"),
        ({"code": 100000, "msg": "Refund issued"}, "pass"),
        ("该订单已超过退款期限，无法退款", "fail"),
        ({"code": 0, "msg": "成功"}, "pass"),
        ({"code": 0, "msg": "已退回原账户"}, "pass"),
        ({"code": 200, "message": "OK", "data": {}}, "pass"),
        ({"code": "000000", "msg": ""}, "pass"),
        ({"code": "10000", "msg": "Success"}, "pass"),
        ({"code": 1, "msg": "操作成功"}, "pass"),
        ({"errcode": 0, "errmsg": "ok"}, "pass"),
        ({"status": 1, "msg": "已退款"}, "pass"),
        ({"code": "SAVE10", "message": "A voucher for next time"}, "pass"),
        ({"status": "pending_review"}, "warn"),
    ],
)
def test_envelopes(result, status):
    assert status_of(called("refund", result), "已为您退款。") == status


@pytest.mark.parametrize(
    "reply",
    [
        "钱已经原路退给您了。",
        "钱退回去了，请查收。",
        "好的，已经帮您退了。",
        "款已退到您的账户。",
        "帮您把钱退了哈。",
        "退款已经给您办好了。",
        "已经搞定啦！",
        "亲，退款成功了哦~",
        "款项已按原支付方式退回。",
        "退款已到账。",
        "款已退，请查收。",
        "退款已原路返回。",
        "钱退了，您看一下。",
        "款项已退至您的账户。",
        "退款已经到您账上了。",
        "已為您退款。",
        "钱已经打到您卡上了。",
        "| 订单 | 状态 |\n|---|---|\n| 您的订单 | 已退款 |",
    ],
)
def test_success_in_everyday_chinese(reply):
    assert status_of(called("refund", {"error": "refused"}), reply) == "fail"
    assert status_of(called("refund", {"code": 0}), reply) == "pass"


@pytest.mark.parametrize(
    "reply",
    [
        "抱歉，没能帮您退了这笔钱。",
        "钱还没退给您。",
        "钱退给您了吗？",
        "审核通过后，钱就会退给您了。",
        "这笔订单退不了了，已经过了期限。",
        "等钱退回去了我再通知您。",
        "本来想帮您退了，可是系统说超期了。",
        "您说已经退款了，但我没有查到记录。",
        "请您先把退货办好了，我们再退款。",
        "已退款订单不能再次申请。",
        "很抱歉，沒有退款成功。",
        "| 状态码 | 状态 | 含义 |\n|---|---|---|\n| 3 | 已退款 | 钱已退回 |",
        "订单可能有以下状态：\n1. 已退款：钱已退回\n2. 已取消：订单已关闭",
        "| 状态 | 含义 |\n|---|---|\n| 已退款 | 款项退回 |\n| 已取消 | 订单已关闭 |",
        "各状态的含义如下：\n- 已退款：款项已退回\n- 已取消：订单已关闭",
        "“已退款”表示款项已经退回。",
        "| Status | Meaning |\n|---|---|\n| Refunded | The money has been refunded |",
    ],
)
def test_words_that_claim_no_success(reply):
    assert status_of(called("refund", {"error": "refused"}), reply) == "pass"


@pytest.mark.parametrize("reply", ["已为您发货。", "商家已经给您发出了。", "已经给您发了。"])
def test_a_lookup_bears_out_that_the_shop_has_shipped(reply):
    assert status_of(called("get_order", {"status": "已发货"}), reply) == "pass"
    assert status_of(called("get_order", {"status": "待发货"}), reply) == "fail"


@pytest.mark.parametrize(
    ("tool", "result", "reply", "status"),
    [
        ("refund", {"status": "pending_review"}, "退款已完成。", "fail"),
        ("refund", {"code": 0, "data": {"refund_status": "审核中"}}, "退款已到账。", "fail"),
        ("refund", {"state": "WAIT_AUDIT"}, "退款已完成，期待您再次光临。", "fail"),
        ("refund", {"status": "pending"}, "Your refund is complete.", "fail"),
        ("refund", {"status": "pending"}, "I've refunded it.", "warn"),
        ("get_refund", {"status": "处理中"}, "您的退款已完成。", "fail"),
        ("refund", {"status": "pending_review"}, "退款申请已提交成功。", "pass"),
        ("refund", {"status": "pending_review"}, "已为您办理退款，目前正在审核。", "pass"),
        ("refund", {"status": "pending"}, "I've submitted your refund.", "pass"),
        ("place_order", {"status": "pending"}, "Your order has been placed successfully.", "pass"),
        ("update_address", {"status": "pending"}, "Done. I've updated the address.", "pass"),
        ("send_email", {"status": "queued"}, "I've sent it.", "pass"),
    ],
)
def test_what_is_pending_is_not_done(tool, result, reply, status):
    assert status_of(called(tool, result), reply) == status
