"""Trials of different code are never joined."""

import functools
import sys

import pytest

from evalkit import UsageError
from evalkit.store import open_run
from tests.support.project import case

LOGIC = "def answer(input):\n    return 'ok'\n"
LATE = "def agent(input):\n    {}\n    return answer(input)\n"
# The agent's name, its own file, and the file that it loads only once it runs.
AGENTS = {
    "late import": ("bot.py:agent", LATE.format("from late_one import answer"), "late_one.py"),
    "in a package": ("bot.py:agent", LATE.format("from late_two.inner import answer"), "late_two/inner.py"),
    "by a name worked out": (
        "bot.py:agent",
        LATE.format("import importlib; answer = importlib.import_module('t' + 'hree').answer"),
        "three.py",
    ),
    "by another process": (f"cmd:{sys.executable} bot.py", "import four\nprint(four.answer(1))", "four.py"),
    "as a module": (f"cmd:{sys.executable} -m bot", "import five\nprint(five.answer(1))", "five.py"),
    "a bare script": ("cmd:sh -c 'echo ok # bin/bot'", "", "bin/bot"),
    "beside the project": (f"cmd:{sys.executable} ../six/bot.py", "", "../six/logic.py"),
    "on a path set late": (
        "bot.py:agent",
        "def agent(input):\n    'sys.path.append(\"../lib\"); import seven'\n    return 'ok'",
        "../lib/seven.py",
    ),
    "a prompt": ("bot.py:agent", "PROMPT = 'rules/shop.md'\nagent = lambda _: 'ok'", "rules/shop.md"),
}


@pytest.fixture(params=AGENTS)
def loaded_late(project, request):
    name, source, late = AGENTS[request.param]
    project.root /= "project"
    project.write("evalkit.toml", f'agent = "{name}"\ntrials = 1')
    project.write("bot.py", source)
    project.write("../six/bot.py", "import logic\nprint('ok')")
    project.cases(case("a"))
    return project.write(late, LOGIC)


@pytest.mark.parametrize("option", ["add", "retry_errors"])
def test_an_edit_to_what_the_agent_loads_is_refused(project, loaded_late, option):
    assert project.baseline()
    loaded_late.write_bytes(LOGIC.replace("\n", "\r\n").encode())
    project.write("README.md", "Edited")
    assert project.baseline(**{option: True})
    loaded_late.write_text(LOGIC.replace("'ok'", "'no'"))
    with pytest.raises(UsageError, match=r"ha(s|ve) changed"):
        project.baseline(**{option: True})


def test_code_outside_the_project_counts_if_it_is_imported(project, tmp_path_factory):
    sys.path.append(str(elsewhere := tmp_path_factory.mktemp("checkout")))
    (elsewhere / "shop_app").mkdir()
    (elsewhere / "shop_app/replies.py").write_text(LOGIC)
    project.write("bot.py", LATE.format("from shop_app.replies import answer"))
    project.cases(case("a"))
    assert project.evaluate("bot.py:agent")
    (elsewhere / "shop_app/replies.py").write_text(LOGIC + "# edited")
    with pytest.raises(UsageError, match=r"shop_app/replies\.py"):
        project.evaluate(retry_errors=True)


def test_other_files_may_change(project):
    project.write("bot.py", "def agent(input):\n    # It appends to calls.txt.\n    return 'ok'")
    project.cases(case("a"))
    project.baseline("bot.py:agent")
    for name in ("tests/test_bot.py", "unrelated.py", "calls.txt", ".venv/input.py", "node_modules/agent.js"):
        project.write(name, "edited = 1")
    assert project.baseline("bot.py:agent", add=True)


def test_a_file_that_was_missing_counts_once_it_is_there(project):
    project.write("bot.py", LATE.format("from missing_so_far import answer"))
    project.cases(case("a"))
    project.evaluate("bot.py:agent")
    project.write("missing_so_far.py", LOGIC)
    with pytest.raises(UsageError, match=r"gained or lost a file: missing_so_far\.py"):
        project.evaluate(retry_errors=True)


def test_a_case_renewed_alone_remembers_its_own_code(project):
    project.write("evalkit.toml", "agent = 'bot.py:agent'")
    project.write("bot.py", "agent = lambda _: 'ok'")
    project.cases(case("a"), case("b"))
    project.baseline()
    project.write("bot.py", "agent = lambda _: 'ok'  # edited")
    project.baseline(ids=["a"])
    assert project.baseline(ids=["a"], add=True)
    with pytest.raises(UsageError, match=r"1 case \(b\)"):
        project.baseline(add=True)


def test_trials_are_not_added_twice(project):
    project.write("bot.py", "agent = lambda _: 'ok'")
    project.cases(case("a"))
    project.baseline("bot.py:agent")
    project.baseline("bot.py:agent", add=True)
    with pytest.raises(UsageError, match="the baseline has changed since that run"):
        project.baseline(add=True, retry_errors=True)


def test_pythons_own_modules_are_no_part_of_an_agent(project):
    run = project.evaluate(functools.partial(lambda word, input: word, "ok"), [case("a")])
    assert open_run(run.folder).setup.sources == {}
