from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.text.numbers import numbers_in, to_half_width, values_in


def values(text):
    return [float(number.value) for number in numbers_in(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("120", [120]),
        ("-12", [-12]),
        ("3.12", [3.12]),
        ("(12)!", [12]),
        ("共12元", [12]),
        ("１２．５元", [12.5]),
        ("It costs 12.", [12]),
        ("$1,234.50 or 1,2,3", [1234.5, 1, 2, 3]),
        ("共12，345是编号", [12, 345]),
        ("４，３６０元, 12{,}500, 12\\,500 and 12\u202f500", [4360, 12500, 12500, 12500]),
        ("-$12, −3 and - 4", [-12, -3, 4]),
        ("3-5 days, 12元-15元, 10%-20%", [3, 5, 12, 15, 10, 20]),
        ("USD12, 12kg, .5 and 1e3", [12, 12, 0.5, 1000]),
        ("$1.5M, 2 million, 5k, a 5m rope in seat 12B", [1.5e6, 2e6, 5000, 5, 12]),
        ("1.2万 3万5 1亿2000万 5千克", [12000, 35000, 120_000_000, 5]),
        ("十二 三百五 一万零五 三千五百万 两个 负三度", [12, 350, 10005, 35_000_000, 2, -3]),
        ("三点五 百分之十二 二〇二四年 壹佰元", [3.5, 12, 2024, 100]),
        ("twenty-one, two hundred and five, two three-night stays", [21, 205, 2, 3]),
    ],
)
def test_numbers_are_read_whole(text, expected):
    assert values(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A-12",
        "HAT012",
        "PM2.5 in v1.12",
        "user_12",
        "2024-05-12",
        "10:12",
        "1.2.12",
        "十分感谢",
        "万一",
        "看一下",
        "the one",
        "often",
    ],
)
def test_digits_and_numerals_that_state_no_number(text):
    assert values(text) == []


def test_a_number_knows_its_place_and_precision():
    text = "共１.２万，找零59.90元"
    assert [(text[slice(*number.span)], number.unit) for number in numbers_in(text)] == [
        ("１.２万", 1000),
        ("59.90", Decimal("0.01")),
    ]


def test_the_values_of_a_record():
    assert values_in('{"id": "A-7", "total": -59.9, "sizes":[120,350], "note": "两个 2 million"}') >= {
        59.9,
        120,
        350,
        2,
        2e6,
    }
    assert values_in('{"id": "A-7", "day": "2024-05-12"}') == set()
    assert values_in('{"total": "$12{,}500$"}') == {12500}


@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from(["共{}元", "({:,})", "It is {}."]))
def test_any_written_number_is_read_back(value, pattern):
    assert [number.value for number in numbers_in(pattern.format(value))] == [value]


@given(st.text("0123456789.,-e 万千百十零一二两点分之负$kone hundredtwo１"))
def test_any_text_gives_spans_in_order(text):
    edges = [edge for number in numbers_in(text) for edge in number.span]
    assert edges == sorted(edges)
    assert len(to_half_width(text)) == len(text)
