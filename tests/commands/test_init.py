"""`evalkit init` in a project that is there already."""

import subprocess

import pytest

from evalkit.api.init import start_project
from evalkit.api.settings import load_settings
from evalkit.errors import UsageError

NEEDED = {"evalkit.toml", "cases/first.jsonl", "reports/.gitignore", ".gitignore"}


def files(project):
    return {path.relative_to(project.root).as_posix() for path in project.root.rglob("*") if path.is_file()}


def test_an_agent_of_ones_own_runs_straight_after_init(project):
    project.write("客服.py", "def answer(input): return 'Orders.'")
    assert project.run("init", "--agent", "客服.py:answer").code == 0
    assert files(project) == {"客服.py", *NEEDED}
    assert project.evaluate().verdict == "pass"


@pytest.mark.parametrize("own", ["package.json", "src/bot.py"])
def test_an_existing_project_gets_no_starter(project, own):
    project.write(own, "")
    assert start_project(project.root).needs_agent
    assert files(project) == {own, *NEEDED}
    assert load_settings(project.root).agent is None


def test_a_project_with_cases_gets_no_first_case(project):
    project.write("cases/mine.csv", "")
    agent = """cmd:node "C:\\my bot.js" '{input}'"""
    start_project(project.root, agent=agent)
    assert "cases/first.jsonl" not in files(project)
    assert load_settings(project.root).agent == agent


@pytest.mark.parametrize(
    ("before", "added"),
    [
        (b"", b".env\n"),
        (b"dist", b"\n.env\n"),
        ("# 构建\r\n.env/\r\n".encode("gbk"), b".env\r\n"),
        (b"# .env\n.env.local\n .env\n", b".env\n"),
        (b".*\n!.env\n", b".env\n"),
        (b"\xef\xbb\xbf/.env \r\n", b""),
        (b"*.env", b""),
    ],
)
def test_git_ignores_the_keys_and_the_other_rules_stay(project, before, added):
    (project.root / ".gitignore").write_bytes(before)
    for _ in range(2):
        start_project(project.root, agent=None)
    assert (project.root / ".gitignore").read_bytes() == before + added
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    assert (
        subprocess.run(["git", "check-ignore", "-q", ".env"], cwd=project.root, check=False).returncode == 0
    )


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("bot", "module:object"),
        ("", "module:object"),
        ("bot.py:answer", "does not exist"),
        ("cmd:bot --api-key 8f3a9c1d77be {input}", "secret"),
        ("http://me:hunter2x9@127.0.0.1/chat", "secret"),
    ],
)
def test_a_bad_agent_is_refused_and_nothing_is_written(project, agent, cause):
    with pytest.raises(UsageError, match=cause):
        start_project(project.root, agent=agent)
    assert not files(project)


def test_an_agent_is_not_dropped_in_silence_where_there_are_settings(project):
    project.write("evalkit.toml", "agent = 'old:agent'")
    with pytest.raises(UsageError, match="already has"):
        start_project(project.root, agent="new:agent")
