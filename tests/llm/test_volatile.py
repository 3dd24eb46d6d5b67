"""What a replay overlooks: the clock's reading in a prompt, and text that is declared volatile."""

import itertools
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit import UsageError
from evalkit.llm.volatile import find_current, find_mentions
from tests.support.judging import verdicts
from tests.support.project import case, outcomes

THURSDAY = datetime(2031, 3, 6, 21, 47, 9, 123456, UTC)
LATER = datetime(2031, 11, 23, 4, 5, 58, 7, UTC)
SHANGHAI = timezone(timedelta(hours=8))
SPELLINGS = [
    "{0:%Y-%m-%d}",
    "{0:%Y%m%d}",
    "{0:%m/%d/%Y} or {0:%d.%m.%y}",
    "{0}",
    "{0:%Y-%m-%dT%H:%M:%SZ}",
    "{0:%A, %B %d, %Y at %I:%M %p}",
    "{0:%a %b} {0.day}th",
    "{0:%d %B %Y} ({0:%A})",
    "{0:%c}",
    "Date: {0:%d-%b-%Y}\nTime: {0:%H:%M}",
    "今天是{0.year}年{0.month}月{0.day}日{0:%H时%M分%S秒}。",
]


class Clock:
    def __init__(self):
        self.now = THURSDAY


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time", lambda: clock.now.timestamp())
    # How long the tests have run must not widen what counts as now.
    monkeypatch.setattr("evalkit.llm.volatile._STARTED", time.monotonic())
    return clock


@pytest.fixture
def run(project, model):
    """Runs an agent that sends its input after a system prompt, or after the messages given."""
    project.use(model)
    model.answer(["ok"])

    def run(mode, prompt, cases=None, **options):
        def agent(input, ctx):
            before = [{"role": "system", "content": prompt}] if isinstance(prompt, str) else prompt
            messages = [*before, {"role": "user", "content": input}]
            return ctx.client.chat.completions.create(model="m", messages=messages).choices[0].message.content

        return "".join(outcomes(project.evaluate(agent, cases or [case("a")], mode=mode, **options)).values())

    return run


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_replay_survives_the_date_and_the_time(run, clock, spelling):
    assert run("record", spelling.format(clock.now)) == "P"
    clock.now = LATER
    assert run("replay", spelling.format(clock.now)) == "P"


@pytest.mark.parametrize(
    ("text", "current"),
    [
        ("二〇三一年三月六日（星期四）", ["二〇三一年三月六日", "星期四"]),
        ("当前时间：2031年3月7日 周五 上午5:47", ["2031年3月7日", "周五", "上午5:47"]),
        ("Today is Thursday. Closed on Thursday.", ["Thursday"]),
        ("Due 2031-03-06 17:00", ["2031-03-06"]),
        ("Ends 2031-03-09, began 2030-03-06, open from 9:00", []),
    ],
)
def test_only_what_agrees_with_the_clock_is_current(clock, text, current):
    assert [each.text for each in find_current(text, find_mentions(text))] == current


@given(
    st.lists(
        st.sampled_from([*"019十二〇年月日时分:-/ 周", "2031", "May ", "pm", "now ", "Sun"]), max_size=30
    )
)
def test_any_text_can_be_read(pieces):
    mentions = find_mentions(text := "".join(pieces))
    assert all(text[each.start : each.end] == each.text for each in find_current(text, mentions))


def test_the_agent_may_keep_the_time_of_another_zone(run, clock):
    for mode in ("record", "replay"):
        assert run(mode, f"Now it is {clock.now.astimezone(SHANGHAI):%Y-%m-%d %H:%M}.") == "P"
        clock.now = LATER


@pytest.mark.parametrize("fixed", [THURSDAY, LATER, datetime(2024, 5, 15, tzinfo=UTC)])
def test_a_fixed_date_replays_on_any_day_until_it_is_edited(run, clock, fixed):
    prompt = "Today is {:%F}. The sale ends on {:%F}."
    run("record", prompt.format(clock.now, fixed))
    clock.now = LATER
    assert run("replay", prompt.format(clock.now, fixed)) == "P"
    assert run("replay", prompt.format(clock.now, fixed + timedelta(days=3))) == "E"


def test_a_date_in_the_case_or_in_a_tools_result_matters(run, clock):
    for mode, outcome in (("record", "P"), ("replay", "E")):
        assert run(mode, "Be brief.", [case("a", f"Book {clock.now:%F}")]) == outcome
        result = {"type": "tool_result", "tool_use_id": "1", "content": f"{clock.now:%F}"}
        assert run(mode, [{"role": "tool", "tool_call_id": "1", "content": f"{clock.now:%F}"}]) == outcome
        assert run(mode, [{"role": "user", "content": [result]}]) == outcome
        clock.now = LATER


def test_the_judge_is_replayed_too_unless_the_answer_has_changed(project, model, clock):
    def agent(input, ctx):
        messages = [{"role": "system", "content": f"Keep a transcript.\nDate: {clock.now:%F}"}]
        reply = ctx.client.chat.completions.create(model="m", messages=messages).choices[0].message.content
        return f"{reply} {clock.now:%F}" if input == "dated" else reply

    project.use(model)
    model.answer(lambda request: verdicts("yes") if request["model"] == "j" else "Until 2031-03-06")
    cases = [case(name, name, expect={"judge": ["Is polite"]}) for name in ("plain", "dated")]
    assert project.evaluate(agent, cases, mode="record", judge_model="j")
    clock.now = LATER
    replayed = project.evaluate(agent, cases, mode="replay", judge_model="j")
    assert outcomes(replayed) == {"plain": "P", "dated": "E"}


def test_volatile_text_is_overlooked_only_where_it_is_declared(run):
    volatile = {"volatile": r"session-\d+"}
    run("record", "Old session-1.")
    run("record", "This is session-1.", **volatile)
    assert run("replay", "Old session-1.", **volatile) == "P"
    assert run("replay", "This is session-234.", **volatile) == "P"
    assert run("replay", "This is session-234.") == "E"
    assert run("replay", "That is session-1.", **volatile) == "E"


def test_cases_that_differ_in_volatile_text_keep_their_own_replies(run, model):
    model.answer(lambda request: "ok" if request["messages"][-1]["content"] == "7" else "no")
    for mode in ("record", "replay"):
        assert run(mode, "Hi", [case("a", "7"), case("b", "8")], volatile=[r"\d+"]) == "PF"


def test_requests_of_one_trial_that_differ_in_volatile_text_keep_their_own_replies(project, model):
    numbers = itertools.count()

    def agent(input, ctx):
        asked = ([{"role": "user", "content": f"Toss {next(numbers)}"}] for _ in range(2))
        replies = (ctx.client.chat.completions.create(model="m", messages=each) for each in asked)
        return " ".join(reply.choices[0].message.content for reply in replies)

    project.use(model)
    model.answer(["heads", "tails"])
    for mode in ("record", "replay"):
        assert project.evaluate(
            agent, [case("a", expect={"answer": "heads tails"})], mode=mode, volatile=r"\d+"
        )


def test_dates_and_volatile_text_work_beside_secrets(project, run, clock):
    prompt = "Today is {:%B %d}. Session s-{}. password: {}"
    assert run("record", prompt.format(clock.now, 1, "Zq81-hunter"), volatile=r"s-\d+") == "P"
    clock.now = LATER
    assert run("replay", prompt.format(clock.now, 2345, "Kk42-gather"), volatile=r"s-\d+") == "P"
    assert "hunter" not in (project.root / "reports/recordings/agent.jsonl").read_text()


@pytest.mark.parametrize("pattern", ["(", "x*", "(a{1000}){1000}"])
def test_an_unusable_pattern_is_refused(run, pattern):
    with pytest.raises(UsageError, match="volatile"):
        run("record", "Hi", volatile=[pattern])


def test_a_pattern_that_runs_too_long_is_an_error(run):
    assert run("record", "a" * 60 + "!", volatile=["(a|aa)+$"]) == "E"
