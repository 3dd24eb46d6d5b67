from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.matching.matchers import matches
from evalkit.matching.values import ANSWER
from evalkit.text.amounts import amounts_in, possible_amounts_in


def amounts(text):
    return [float(amount) for amount in amounts_in(text)]


@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (0.75, ["Add 3/4 cup.", "¾", "加¾杯", "³⁄₄", r"$\frac{3}{4}$", r"\(\dfrac34\)", "３／４", "**3**/4"]),
        (
            0.75,
            [
                "四分之三",
                "three-quarters",
                "three quarters of it",
                r"\boxed{0.75}",
                "on 3/4 inch pipes",
                "3 / 4",
            ],
        ),
        (1.5, ["1 1/2 cups", "1½", "1 ½", r"$1\frac{1}{2}$", "1-1/2 in", "一又二分之一", "1又1/2", "3/2"]),
        (1.5, ["one and a half days", "一个半小时", "一年半", "一块五", "1,50 €"]),
        (-0.75, ["-3/4", r"$-\frac{3}{4}$", r"\frac{-3}{4}", "−¾", "–0.75"]),
        (12500, ["$12{,}500$", r"$12\,500$", r"12,\!500", "12\u2009500", "12\u202f500", "12\u00a0500"]),
        (
            12500,
            ["**12**,500", "1**2**,500", "12,\u200b500", "１２，５００", "共12，500元", "12'500", "12 500 €"],
        ),
        (12500, ["1.25e4", "1.25 × 10^4", r"$1.25 \times 10^{4}$", "1.25×10⁴", "1.25x10<sup>4</sup>"]),
        (12500, ["1.25万", "1.25 万", "**1.25**万", "一万二千五百", "1万2500", "12.5k", r"\$12,500"]),
        (12500, [r"\approx12500", r"12500\,\text{kg}", "`12500`", "_12500_", "12.500,00", "total—12500"]),
        (0.001, ["1e-3", "10^{-3}", "10⁻³"]),
        (120_000, ["1,20,000", "120 000", "120，000"]),
        (350_000_000, ["3.5亿", "三亿五千万", "350 million"]),
        (15, ["15%", r"15\%", "百分之十五", "15 percent", "15²", "15 m^2", "15 m²"]),
        (
            2,
            [
                "[2]",
                "【2】",
                "(2)",
                "2.",
                "2)",
                "**2.**",
                "②",
                "二",
                "答案是二。",
                "The answer is [2].",
                "【2】天",
            ],
        ),
        (2, ["2. That is all.", "# 2", "## 2 days left", "Choose option 2.", "2个月", "2日内", "1) 2 left"]),
        (1, ["1.", "One.", "The answer is one.", "一"]),
        (
            12,
            [
                "(12)!",
                "12. That is how many.",
                "I have (12) items.",
                "It is\n12.\nThanks",
                "12kg",
                "Seat 12B",
            ],
        ),
        (2026, ["2026", "In 2026.", "2026年"]),
    ],
)
def test_a_number_is_read_whole(value, texts):
    assert {text: amounts(text) for text in texts} == {text: [value] for text in texts}


LABELS = [
    *("[2]", "[1, 3]", "[1-3]", "[1][2]", "[^2]", "【2】", "【4:0†source】", "²", "<sup>2</sup>", "［２］"),
    *("[[2]](https://a.example/3)", "[2](#note)", "[Source 2]", "(ref. 2)", "[citation:2]", "[来源2]"),
    *("2026-03-08", "2026/3/8", "3/8/2026", "8.3.2026", "2026-03", "03/08", "on 3/8", "2026-03-08T14:30:00Z"),
    *("March 8, 2026", "8 March", "Mar. 8th", "March 8–10", "March 2026", "**March 8**", "2026‑03‑08"),
    *("2026年3月8日", "2026 年 3 月 8 日", "3月8号", "三月八日", "**3**月**8**日", "2026年3月"),
    *("14:30", "2:30 PM", "3pm", "9-11am", "3 o'clock", "下午3点", "3点15分", "１４：３０", "UTC+8", "24/7"),
    *("v2.1", "1.2.3", "version 2.1", "版本2.1", "A-1002", "A‑1002", "#1002", "订单号：1002", "1Z999AA1"),
    *("550e8400-e29b-41d4-a716-446655440000", "400-123-4567", "(415) 555-0123", "12_a", "10.0.0.1"),
    *("https://a.example/orders/12?page=3", "a.example/12", "/orders/12", "12@a.example", "localhost:8080"),
]


@pytest.mark.parametrize("label", LABELS)
def test_a_citation_a_moment_or_a_code_is_no_amount(label):
    assert amounts(f"You have 57 left {label}.") == amounts(f"{label} 还剩57个") == [57]
    assert possible_amounts_in(f"You have 57 left {label}.") == {57}


@pytest.mark.parametrize(
    "layout",
    [
        "1. Sign in.\n2. Take {}.",
        "1) Sign in\n2) Take {}",
        "(1) Sign in\n(2) Take {}",
        "（1）登录（2）取{}个",
        "1、登录\n2、{}个",
        "步骤：1.登录；2.取{}个。",
        "① 登录 ② 取{}个",
        "**1.** Sign in\n\n  - **2.** {} left",
        "## 1. Sign in\n### 1.2 Take {}",
        "Step 1: Sign in\nStep 2: Take {}",
        "第一步，登录。第2步，取{}个。",
        "1\ufe0f\u20e3 Take {}",
        "First (1) sign in, then (2) take {}.",
        "1. Sign in. 2. Take {}.",
        "1. Take {}.",
        "Then:\n3. Sign in\n4. Take {}",
    ],
)
def test_a_list_marker_is_no_amount(layout):
    text = layout.format(57)
    assert (amounts(text), possible_amounts_in(text)) == ([57], {57})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 2", [1, 2]),
        ("2*3*4", [2, 3, 4]),
        ("3–5 days", [3, 5]),
        ("Apples: 1. Pears: 2. That is all.", [1, 2]),
        ("1、2、3号都有货", [1, 2, 3]),
        ("Rated 4.5/5, or 4/5 stars", [4.5, 5, 4, 5]),
        ("The score was 3:1", [3, 1]),
        ("In 2025/2026", [2025, 2026]),
        ("Buy 2 500 ml bottles", [2, 500]),
        ("共12，345是编号", [12, 345]),
        ("It is [120] or [3.5]", [120, 3.5]),
        ("10元/3个", [10, 3]),
        ("two third-party tools", [2]),
        ("Pay $5 on March 8 and $7 later", [5, 7]),
    ],
)
def test_numbers_that_stand_apart_stay_apart(text, expected):
    assert amounts(text) == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (12500, "About 12 500 people"),
        (59.9, "59,90"),
        (12, "12/20 tests passed"),
        (1, "You have one order."),
        (2, "You have [2] orders."),
        (5, "In March 5 orders came."),
        (3, "我有3点建议"),
        (25, "5²"),
        (7, "Your total:\n7. Thank you."),
    ],
)
def test_a_number_that_may_be_there_passes_neither_way(value, text):
    assert not matches({"$number": value}, text, ANSWER)
    assert not matches({"$not": {"$number": value}}, text, ANSWER)


def test_a_fraction_that_never_ends_is_its_float():
    assert matches({"$number": 1 / 3}, "1/3", ANSWER)


@given(
    st.integers(1000, 10**12),
    st.sampled_from([",", "{,}", "\\,", "\u2009", "\u202f"]),
    st.sampled_from(["{}", "**{}**", "1. It is ${}$ [2].", "3月8日共{}元【1】"]),
)
def test_any_grouped_number_is_read_back(value, separator, layout):
    assert amounts_in(layout.format(f"{value:,}".replace(",", separator))) == [value]


@given(
    st.lists(st.sampled_from([*"0129 .,/^-*[]()\n½²，：万分之又半点月e", r"\frac", "{,}", "10", " one half"]))
)
def test_any_text_gives_finite_amounts(pieces):
    text = "".join(pieces)
    assert set(amounts_in(text)) <= possible_amounts_in(text)
    assert all(map(Decimal.is_finite, possible_amounts_in(text)))
