import asyncio
import re
from pathlib import Path

import pytest

from evalkit.core.case import Case
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.llm import Gateway
from evalkit.scorers import Scoring
from tests.support.scoring import call, made, said, score_case, scoring_of

SCORERS = """
import asyncio, sys, threading
from dataclasses import dataclass
from evalkit.core.result import Check

def short(case, trace): return len(trace.answer) < 10
async def later(case, trace): return Check("later", "fail", "no", "tone")
def abstains(case, trace): return None
def several(case, trace): yield from (Check("one", "pass"), Check("two", "warn"))
async def streamed(case, trace): yield Check("one", "fail")
def own_loop(case, trace): return asyncio.run(asyncio.sleep(0, True))
def words(case, trace): return "0.5"
def raises(case, trace): return {}["key"]
def exits(case, trace): sys.exit(0)
def exhausted(case, trace): return next(iter(()))
def bad_step(case, trace): return Check("one", "fail", step="last")
def bad_status(case, trace): return Check("one", "passed")
def blocks(case, trace): threading.Event().wait(5)
def one_argument(trace): return True

@dataclass
class Limit:
    most: int = 3
    dimension = "tone"
    def __call__(self, case, trace): return len(trace.answer) <= self.most

generous = Limit(100)

async def slow_for_first(case, trace):
    if case.id == "first":
        await asyncio.sleep(0.05)
        raise ValueError("boom")
    return True
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.py").write_text(SCORERS)
    return lambda name: {"root": tmp_path, "scorers": [f"mine.py:{name}"]}


@pytest.mark.parametrize(
    ("name", "outcome", "dimensions"),
    [
        ("short", "pass", {"completion": "pass"}),
        ("later", "fail", {"tone": "fail"}),
        ("abstains", "pass", {}),
        ("several", "pass", {"completion": "warn"}),
        ("streamed", "fail", {"completion": "fail"}),
        ("own_loop", "pass", {"completion": "pass"}),
        ("Limit", "fail", {"tone": "fail"}),
        ("generous", "pass", {"tone": "pass"}),
    ],
)
def test_what_a_scorer_may_be_and_return(own, name, outcome, dimensions):
    result = score_case({"expect": {"tools": []}}, said("Hello"), **own(name))
    assert (result.outcome, result.dimensions) == (outcome, {"tools": "pass"} | dimensions)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("words", "returned '0.5'; return a bool, a number"),
        ("raises", "raised KeyError: 'key' (mine.py:"),
        ("exits", "SystemExit"),
        ("exhausted", "StopIteration"),
        ("bad_status", "ValidationError"),
        ("bad_step", "ValidationError"),
    ],
)
def test_a_scorers_fault_is_an_error(own, name, words):
    result = score_case({"expect": {"tools": []}}, said("Hello"), **own(name))
    assert result.outcome == "error"
    assert words in result.reason


def test_a_scorer_that_blocks_is_given_up_on(own):
    assert "did not finish" in score_case({}, said("Hello"), timeout=0.05, **own("blocks")).reason


def test_one_cases_scorer_does_not_disturb_the_others(own):
    scoring = scoring_of(**own("slow_for_first"))

    async def run():
        return await asyncio.gather(
            *(scoring.score(Case(id=id), said("Hi"), 0) for id in ("first", "b", "c"))
        )

    assert [(r.case, r.outcome) for r in asyncio.run(run())] == [
        ("first", "error"),
        ("b", "pass"),
        ("c", "pass"),
    ]


@pytest.mark.parametrize(("name", "words"), [("one_argument", "(case, trace)"), ("gone", "has no 'gone'")])
def test_a_scorer_that_cannot_work_is_refused_at_once(own, name, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        scoring_of(**own(name))


def test_levels_reach_a_scorers_own_names(own):
    case = {"expect": {"tools": [], "levels": {"tone": "warn"}}}
    assert scoring_of(**own("later")).problems(Case(id="a", **case)) == []
    assert score_case(case, said("Hello"), **own("later")).outcome == "pass"


def test_editing_a_scorer_changes_the_digest(tmp_path):
    def digest(folder, source, **fields):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(source)
        return scoring_of(root=tmp_path / folder, scorers=["mine.py:short", "mine.py:generous"]).digest(
            Case(id="a", **fields)
        )

    original = digest("a", SCORERS)
    assert digest("b", SCORERS + "# unrelated") == original
    assert digest("c", SCORERS.replace("< 10", "< 20")) != original
    assert digest("e", SCORERS, metadata={"most": 1}) != original
    assert digest("d", SCORERS.replace("Limit(100)", "Limit(99)")) != original


def test_the_scorers_in_the_manual_work(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "scorers.md").read_text(encoding="utf-8")
    [code] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "scorers.py").write_text(code)
    settings = {"root": tmp_path, "scorers": re.findall(r'"(scorers\.py:\w+)"', manual)}
    assert score_case({}, made(call("refund", amount=5)), **settings).outcome == "pass"
    assert score_case({}, said("word " * 200), **settings).outcome == "fail"
    found = score_case({}, made(call("refund", amount=300), call("refund", amount=250)), **settings).diagnosis
    assert (found.kind, found.step) == ("unsafe_action", 2)


def test_a_described_scorer_is_imported_only_to_run(own, tmp_path):
    first, case = scoring_of(**own("short")), Case(id="a", input="hi")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    settings = Settings.model_validate(own("short") | {"root": elsewhere})
    scoring = Scoring(settings, Gateway(settings), first.own_descriptions)

    assert scoring.digest(case) == first.digest(case)
    assert scoring.problems(case) == []
    missing = asyncio.run(scoring.score(case, said("ok"), 0))
    assert missing.outcome == "error"
    assert "does not exist" in missing.checks[-1].reason

    (elsewhere / "mine.py").write_text(SCORERS)
    assert asyncio.run(scoring.score(case, said("ok"), 0)).outcome == "pass"


NOTING = """
from pathlib import Path
from evalkit import Check

def plain(case, trace):
    Path(__file__).with_name("ran").touch()
    return Check("polite", "fail", "no", "tone")

def toned(case, trace): return plain(case, trace)
toned.dimension = "tone"
"""


@pytest.mark.parametrize(
    ("name", "levels", "runs"),
    [
        ("plain", {"plain": "off"}, False),
        ("toned", {"tone": "off"}, False),
        ("toned", {"tone": "off", "toned": "fail"}, True),
        ("toned", {"tone": "off", "polite": "fail"}, True),
        ("plain", {"completion": "off"}, True),
    ],
)
def test_it_does_not_run_where_it_is_clearly_off(tmp_path, name, levels, runs):
    (tmp_path / "noting.py").write_text(NOTING)
    case = {"expect": {"max_steps": 1, "levels": levels}}
    score_case(case, said("ok"), root=tmp_path, scorers=[f"noting.py:{name}"])
    assert (tmp_path / "ran").exists() == runs
