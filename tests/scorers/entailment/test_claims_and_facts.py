"""Which sentences the model reads, and what it reads them against."""

import json

import pytest

from evalkit.scorers.entailment.claims import claims_in
from evalkit.scorers.entailment.facts import Facts, put_into_words


@pytest.mark.parametrize(
    ("reply", "claims"),
    [
        ("Based on the documents, **delivery** is free [2].", ["delivery is free."]),
        (
            "I'm sorry, but sale items are final. Let me know if you need more help!",
            ["sale items are final."],
        ),
        ("Yes, it is refundable.", ["it is refundable."]),
        ("Please note that gift cards expire.", ["gift cards expire."]),
        ("I can confirm that gift cards expire.", ["gift cards expire."]),
        ("I'm happy to say that gift cards never expire.", ["gift cards never expire."]),
        ("Thanks for waiting, your parcel left Leeds today.", ["your parcel left Leeds today."]),
        ("## Returns\nHere are the steps:\n1. Pack the goods.\nShall I go on?", ["Pack the goods."]),
        ("The documents do not mention gift cards.", []),
        ("The documents do not mention it, but gift cards never expire.", ["gift cards never expire."]),
        ("Run this.\n```python\nprint('the staff are friendly')\n```", []),
        ('{"answer": "Delivery is free.", "sources": ["the shop policy"]}', ["Delivery is free."]),
        ("您好，根据资料，积分年底清零，请及时使用。还有其他问题吗？", ["积分年底清零"]),
        ("请放心，所有商品终身保修。", ["所有商品终身保修。"]),
        ("If you want a refund, please give me your name, email and postcode.", []),
        ("The total price is $105 + $102 = $207.", []),
        ("资料中没有提到发票。", []),
    ],
)
def test_only_statements_are_claims(reply, claims):
    assert [words for _, words in claims_in(reply)] == claims


@pytest.mark.parametrize("part", ["the kettle is blue, ", "水壶是蓝色的，", "水壶"])
def test_a_long_sentence_is_split_and_none_of_it_is_lost(part):
    reply = part * 300
    spans = [span for span, _ in claims_in(reply)]
    assert "".join(reply[start:end] for start, end in spans) == reply.strip()
    assert max(len(reply[start:end].encode()) for start, end in spans) <= 600


def test_a_field_is_put_into_words_with_the_name_of_its_record():
    order = {
        "giftWrap": False,
        "coupon": None,
        "items": [{"name": "kettle", "unit_price": 39.9, "refundable": True}],
        "房间": [{"名称": "大床房", "是否含早餐": False, "有窗": False, "价格": 420}],
    }
    assert list(put_into_words(order)) == [
        "It has no gift wrap.",
        "The coupon is unknown.",
        "The items name is kettle.",
        "The unit price of kettle is 39.9.",
        "kettle is refundable.",
        "房间名称是大床房。",
        "大床房不含早餐。",
        "大床房没有窗。",
        "大床房的价格是420。",
    ]


def test_the_closest_premise_covers_the_claim_from_several_places():
    facts = Facts()
    facts.add([json.dumps([{"name": f"towel {n}", "color": "white"} for n in range(300)])])
    facts.add(["Kettles ship from Leeds. Toasters ship from York. Delivery takes a week."])
    assert (
        facts.premises("Kettles from Leeds take a week.")[0]
        == "Kettles ship from Leeds. Delivery takes a week."
    )


def test_a_claim_in_another_language_is_read_against_all_of_the_evidence():
    facts = Facts()
    facts.add(["".join(f"Shelf {n} holds a good many towels. " for n in range(60)) + "Delivery is free."])
    assert "Delivery is free." in facts.premises("配送是免费的。")[-1]


def test_only_a_whole_statement_counts_as_quoted():
    facts = Facts()
    facts.add(["本店不支持无理由退货。It is false that delivery is free."])
    assert facts.quotes("本店不支持无理由退货")
    assert not facts.quotes("支持无理由退货。") and not facts.quotes("Delivery is free.")
