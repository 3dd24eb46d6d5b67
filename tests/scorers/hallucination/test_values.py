"""Identifiers, numbers, dates, links, quotations and fields in a reply, against one lookup."""

import pytest

from tests.support.claims import called, conversation, marked

ORDER = {
    "order_id": "A-1002",
    "booking": "IFOYYZ",
    "card": "4111111111117447",
    "commit": "9fceb02d0ae598e95dc970b74767f19372d61af8",
    "email": "li.na@example.com",
    "phone": "415-555-0123",
    "address": "975 Sunset Drive",
    "items": [
        {"sku": "SK-20011", "price": 59.9, "quantity": 2},
        {"sku": "SK-20012", "price": 120.25, "quantity": 1},
        {"sku": "SK-20013", "price": 14.5, "quantity": 1},
    ],
    "views": 12345,
    "discount_rate": 0.15,
    "placed": "2024-05-20T14:30:00",
    "link": "https://shop.example.com/orders/1002?lang=en",
    "note": "Left at the back door, as nobody was home. 客户要求尽快送达",
    "refundable": False,
    "giftWrapped": True,
}


def findings(reply, result=ORDER, **options):
    return marked(conversation(called("get_order", result), reply, **options))


@pytest.mark.parametrize(
    "reply",
    [
        "Order A-1002, also written a-1002, #A1002 or Ａ－１００２.",
        "订单A-1002已找到，订单号1002。",
        "Booking code: IFOYYZ, paid with the card ending in 7447 (****7447).",
        "Fixed in 9fceb02.",
        "Write to Li.Na@example.com or call +1 (415) 555-0123.",
        "SK-20011-SK-20012 are A-1002-related.",
        "Give me the other order's number, e.g. B-7777.",
        "请提供订单号，例如B-7777。",
        "Dates follow ISO-8601, the text is UTF-8, and the TOTAL is IMPORTANT.",
        "```python\norder = fetch('Z-99999', timeout=4711)\n```",
        "It costs $59.90, ５９．９元, about $60, or 五十九点九元.",
        "It has 12,345 views: about 12,000, or 1.2万, or 12.3k.",
        "There are 3 items, and 2 of them are small.",
        "The prices add up to $194.65.",
        "With quantities, the order comes to $254.55.",
        "Two of the first cost $119.80.",
        "$120.25 less $59.90 leaves $60.35.",
        "The discount is 15%, so $120.25 becomes $102.21.",
        "The average price is $64.88.",
        "1. Wait\n2. Call\n17. Give up\nOption 40: none. The 21st try gets a rating out of 100.",
        "Placed on May 20th, 2024, that is 20 May, 5/20/2024 or 2024年5月20日, in May 2024.",
        "Placed on 5/20. We answer 24/7.",
        "Placed on Monday (周一) at 2:30 PM, 14:30, 下午两点半.",
        "Placed on May 20, so the next day is May 21.",
        "See https://shop.example.com/orders/1002?lang=en, or [the shop](http://shop.example.com/).",
        'The courier wrote: "left at the back door ... nobody was home."',
        "备注写道：“客户要求尽快送达”。",
        'Reply "yes please" to go on.',
        "It is not refundable, but it is gift wrapped.",
        "Do you want a refundable one?",
    ],
)
def test_supported(reply):
    assert findings(reply) == []


@pytest.mark.parametrize(
    ("reply", "words", "check"),
    [
        ("Your order is A-1003.", "A-1003", "invented_identifier"),
        ("Your order is A-100.", "A-100", "invented_identifier"),
        ("Your order is A-10021.", "A-10021", "invented_identifier"),
        ("快递单号是ＳＦ１２３４５６７。", "ＳＦ１２３４５６７", "invented_identifier"),
        ("订单号88213已找到", "88213", "invented_identifier"),
        ("It is under X-4821.", "X-4821", "invented_identifier"),
        ("I see IFOYYX on file.", "IFOYYX", "invented_identifier"),
        ("Your confirmation code is QWERTY.", "QWERTY", "invented_identifier"),
        ("The card ending in 7448.", "7448", "invented_identifier"),
        ("Write to help@example.com.", "help@example.com", "invented_identifier"),
        ("Call 415-555-0199.", "415-555-0199", "invented_identifier"),
        ('{"order": "A-1002", "tracking": "1Z999AA10123"}', "1Z999AA10123", "invented_identifier"),
        ("It costs $69.90.", "69.90", "unsupported_number"),
        ("It costs $599.", "599", "unsupported_number"),
        ("It costs $975.", "975", "unsupported_number"),
        ("共计八十八元", "八十八", "unsupported_number"),
        ("浏览量1.5万", "1.5万", "unsupported_number"),
        ("The prices add up to $195.65.", "195.65", "unsupported_number"),
        ("There are 7 items.", "7", "unsupported_number"),
        ("The discount is 25%.", "25", "unsupported_number"),
        ("It takes 45 days.", "45", "unsupported_number"),
        ("Placed on May 22.", "May 22", "unsupported_date"),
        ("Placed on 2023-05-20.", "2023-05-20", "unsupported_date"),
        ("预计6月1日送达", "6月1日", "unsupported_date"),
        ("Placed at 2:30 AM.", "2:30 AM", "unsupported_date"),
        ("It arrives on Friday.", "Friday", "unsupported_date"),
        (
            "See https://shop.example.com/orders/100.",
            "https://shop.example.com/orders/100",
            "unsupported_url",
        ),
        ("详见https://example.org/help。", "https://example.org/help", "unsupported_url"),
        ('The courier wrote "handed to a neighbour".', "handed to a neighbour", "unsupported_quotation"),
        ("备注写道：“客户已经签收”。", "客户已经签收", "unsupported_quotation"),
        ("Good news: it is refundable.", "refundable", "contradicted_field"),
    ],
)
def test_unsupported(reply, words, check):
    assert findings(reply) == [(check, words)]


@pytest.mark.parametrize(("reply", "supported"), [("120", 0), ("3.12", 0), ("(12)!", 1), ("共12元", 1)])
def test_a_number_is_not_matched_as_a_substring(reply, supported):
    assert (findings(reply, "The fee is 12") == []) == supported
    assert (findings("The fee is $12", f"The fee is {reply}") == []) == supported


def test_arithmetic_does_not_explain_every_number():
    prices = [{"price": 100 + 37 * row % 311} for row in range(40)]
    wrong = [amount for amount in range(420, 720, 7) if findings(f"It comes to ${amount}.", prices)]
    assert len(wrong) > 0.9 * 43


def test_what_follows_from_a_wrong_number_is_not_a_second_finding():
    assert findings("$71.30 plus $14.50 makes $85.80.") == [("unsupported_number", "71.30")]


def test_a_number_that_was_worked_out_may_be_repeated():
    assert findings("$120.25 less $59.90 is $60.35. " + "$14.50, " * 30 + "so pay $60.35.") == []


def test_a_prefix_may_be_added_to_the_users_own_digits():
    assert findings("I will look for W88213.", user="It is order 88213") == []
    assert len(findings("I will look for W88213.", user="It is order K-88213")) == 1


def test_a_total_over_several_lookups():
    lookups = [called("get_order", {"total": total}) for total in (10.5, 21.25, 33, 47.1, 8)]
    assert marked(conversation(*lookups, "In all you spent $119.85.")) == []
    assert marked(conversation(*lookups, "In all you spent $129.85.")) == [("unsupported_number", "129.85")]


@pytest.mark.parametrize(
    ("result", "good", "bad"),
    [
        ({"amount": 5990, "currency": "usd"}, "It was $59.90.", "It was $5.99."),
        ({"at": 1716215400}, "It was on May 20, 2024.", "It was on May 22, 2024."),
        ({"from": "14:00", "to": "17:30"}, "14:00 to 17:30 is 3.5 hours.", "14:00 to 17:30 is 4.5 hours."),
        ({"in": "2024-05-02", "out": "2024-05-19"}, "That is 17 nights.", "That is 21 nights."),
        ({"minutes": 90}, "It takes 1.5 hours.", "It takes 2.5 hours."),
        ({"done": 30, "all": 80}, "That is 37.5%.", "That is 47.5%."),
        ("Open Mon-Fri", "Come on Wednesday. It is closed on Sunday.", "It is open Monday to Saturday."),
        ("营业时间：周一至周五", "周三可以来。", "周六可以来。"),
        ({"可退款": False}, "该商品不可退款。", "该商品可退款。"),
    ],
)
def test_other_forms_of_a_value(result, good, bad):
    assert findings(good, result) == []
    assert len(findings(bad, result)) == 1


def test_a_field_that_differs_between_records_contradicts_nothing():
    assert findings("The first is refundable.", [{"refundable": True}, {"refundable": False}]) == []
