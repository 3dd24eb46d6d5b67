"""The plugin, in a pytest of its own."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from evalkit.store import list_runs
from tests.support.project import case

AGENT = """
def agent(input):
    with open("asked.txt", "a") as log:
        print(input, file=log)
    return "no" if "bad" in input else "ok"
"""
UNDECIDED = case("unseen", expect={"forbid": ["delete"]})
OPEN = case("known", "bad", failure={"status": "open"})


@pytest.fixture
def tested(project):
    """Runs pytest, and gives its exit code, each test's outcome and its output."""
    project.write("agent.py", AGENT)
    project.write("evalkit.toml", 'agent = "agent.py:agent"\n')

    def tested(*args, **environment):
        command = [sys.executable, "-m", "pytest", "-p", "evalkit", "--junitxml=out.xml", *args]
        environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(
            command, cwd=project.root, env=os.environ | environment, capture_output=True, encoding="utf-8"
        )
        report = project.root / "out.xml"
        tests = ElementTree.parse(report).iter("testcase") if report.exists() else ()
        outcomes = {test.get("name"): next((part.tag for part in test), "pass") for test in tests}
        return done.returncode, outcomes, done.stdout + done.stderr

    return tested


def runs(project):
    return len(list_runs(project.root / "reports" / "runs"))


def test_unless_asked_it_collects_and_imports_nothing(project, tested):
    project.cases(case("broken", "bad"))
    project.write(
        "test_idle.py",
        """
        import sys
        def test_idle():
            loaded = {name for name in sys.modules if name.startswith(("evalkit", "pydantic"))}
            assert loaded == {"evalkit", "evalkit.pytest_plugin"}
        """,
    )
    assert tested()[:2] == (0, {"test_idle": "pass"})


@pytest.mark.parametrize("workers", [(), ("-p", "xdist", "-n", "2")])
def test_each_case_is_a_test_of_one_run(project, tested, workers):
    project.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    project.write("tests/test_own.py", "def test_own(): pass\n")
    project.cases(case("good"), case("退款", "bad"), UNDECIDED, OPEN)
    code, outcomes, output = tested("--evalkit", *workers)
    expected = {"test_own": "pass", "good": "pass", "退款": "failure", "unseen": "error", "known": "skipped"}
    assert (code, outcomes, runs(project)) == (1, expected, 1)
    assert "--case '退款'" in output and "FAIL: Do not merge" in output


def test_only_the_selected_cases_run_and_the_baseline_excuses(project, tested):
    project.cases(case("a", "bad a", tags=["refunds"]), case("b", "b", tags=["refunds"]), case("c", "c"))
    project.baseline(lambda input: "no" if "bad" in input else "ok")
    assert tested("--evalkit", "-k", "refunds")[:2] == (0, {"a": "skipped", "b": "pass"})
    assert sorted((project.root / "asked.txt").read_text().splitlines()) == ["b", "bad a"]


def test_a_run_that_is_not_green_fails_the_session_though_every_case_passes(project, tested):
    project.cases(case("good"))
    code, outcomes, output = tested("--evalkit", "-p", "xdist", "-n", "1", EVALKIT_MODEL="unused")
    assert (code, outcomes) == (1, {"good": "pass", "verdict": "failure"})
    assert "reached no agent" in output


def test_bad_input_is_never_green(project, tested):
    project.cases(case("a"), case("b"))
    code, outcomes, output = tested("--evalkit", EVALKIT_AGENT="agent.py:missing")
    assert (code, outcomes) == (1, {"a": "error", "b": "error"})
    project.cases({"id": "a", "inptu": "Hi"})
    code, _, output = tested("--evalkit")
    assert code == 4 and "suite.jsonl:1" in output


@pytest.fixture
def scattered(project):
    """Cases in every kind of place that pytest's own walk leaves out, or meets twice."""
    project.write("evalkit.toml", 'agent = "agent.py:agent"\ncases = ["cases", ".evals"]\n')
    project.write("pytest.ini", "[pytest]\naddopts = --ignore=cases/old\n")
    project.write("conftest.py", 'collect_ignore = ["cases/ignored"]')
    project.write("cases/build/test_stray.py", "def test_stray(): assert False")
    project.cases(case("plain"))
    project.cases(case("hidden"), name=".evals/a.jsonl")
    project.cases(case("linked"), name=".store/[1].jsonl")
    for folder in ("build", "old", "ignored"):
        project.cases(case(folder), name=f"cases/{folder}/a.jsonl")
    (project.root / "cases/dist").symlink_to("../.store")
    (project.root / "cases/twice.jsonl").symlink_to("suite.jsonl")


@pytest.mark.parametrize(
    ("args", "ids"),
    [
        ((), "build hidden ignored linked old plain"),
        (("-p", "xdist", "-n", "2"), "build hidden ignored linked old plain"),
        (("cases", "--ignore", "cases/ignored", "-k", "not old"), "build linked plain"),
        (("cases/build/a.jsonl::build", ".evals"), "build hidden"),
    ],
)
def test_every_case_runs_once_unless_the_command_selects(project, tested, scattered, args, ids):
    code, outcomes, output = tested("--evalkit", *args)
    assert (code, outcomes) == (0, dict.fromkeys(ids.split(), "pass"))
    assert f"{len(outcomes)} passed" in output


@pytest.mark.parametrize("args", [(), (".",)])
def test_cases_outside_the_project_run_too(project, tested, tmp_path_factory, args):
    outside = project.cases(case("far", "bad"), name=tmp_path_factory.mktemp("shared") / "a.jsonl")
    project.write("test_own.py", "def test_own(): pass")
    code, outcomes, _ = tested("--evalkit", *args, EVALKIT_CASES=str(outside))
    assert (code, outcomes) == (1, {"test_own": "pass", "far": "failure"})


@pytest.mark.parametrize("agent", ["agent.py:agent", "agent.py:missing"])
def test_a_mark_from_outside_cannot_make_the_session_green(project, tested, agent):
    project.cases(case("a", "bad"))
    project.write("conftest.py", "def pytest_itemcollected(item):\n    item.add_marker('xfail')")
    assert tested("--evalkit", EVALKIT_AGENT=agent)[:2] == (1, {"a": "skipped", "verdict": "failure"})
