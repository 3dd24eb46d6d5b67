import pytest

from evalkit.text.dates import Day, dates_in, times_in, weekdays_in


def days(text):
    return [day for date in dates_in(text) for day in date.readings]


@pytest.mark.parametrize(
    "text",
    [
        "2024-05-20",
        "2024-05-20T10:00:00",
        "2024/5/20",
        "5/20/24",
        "20.05.2024",
        "May 20th, 2024",
        "the 20th of May 2024",
        "20-May-2024",
        "于2024年5月20日送达",
        "二〇二四年五月二十号",
    ],
)
def test_spellings_of_one_date(text):
    assert days(text) == [Day(2024, 5, 20)]


def test_parts_that_are_left_out_or_open():
    assert days("Sept. 3 and January 2022") == [Day(None, 9, 3), Day(2022, 1, None)]
    assert days("03/04/2024") == [Day(2024, 3, 4), Day(2024, 4, 3)]


@pytest.mark.parametrize("text", ["May 26-27", "May 26th or 27th", "26-27 May", "5月26日至27日"])
def test_a_range_gives_both_ends(text):
    assert days(text) == [Day(None, 5, 26), Day(None, 5, 27)]


@pytest.mark.parametrize(
    "text", ["these 2 may fail", "3个月", "2024-13-45", "version 1.2.34", "A-2024-05-20"]
)
def test_what_is_no_date(text):
    assert days(text) == []


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("5:30 PM", [17.5]),
        ("5.30pm", [17.5]),
        ("12 a.m.", [0]),
        ("T17:30:00", [17.5]),
        ("05:30", [5.5]),
        ("5:30", [5.5, 17.5]),
        ("下午五点半", [17.5]),
        ("上午9点15分", [9.25]),
        ("快一点", []),
        ("5 amps at 31:70", []),
    ],
)
def test_times(text, hours):
    assert [minute / 60 for time in times_in(text) for minute in time.readings] == hours


def test_weekdays():
    assert [day for day, _ in weekdays_in("Mondays, 周五 and 星期天, but not 每周一次")] == [0, 4, 6]
