from evalkit.secrets import Redactor
from evalkit.store import write_baseline
from tests.support.stored import finished, no_traces

GOOD = {"id": "a", "input": "hi", "expect": {"tools": ["get_order"]}}


def test_a_good_suite_needs_no_settings_agent_or_key(project):
    project.cases(GOOD, GOOD | {"id": "b", "expect": {"judge": ["Is polite"]}}, name="我的 cases.jsonl")
    done = project.run("check", "我的 cases.jsonl")
    assert (done.code, done.stdout) == (0, "2 cases, no problems.\n")


def test_every_problem_is_listed_even_when_the_agent_will_not_load(project):
    project.cases(GOOD, GOOD, GOOD | {"id": "b", "expect": {"tools": [], "levels": {"lop": "off"}}})
    project.write("cases/more.csv", "id,input,answer\nc,hi,there,x\n")
    done = project.run("check", "--agent", "missing:agent")
    assert done.code == 2 and "Traceback" not in done.output
    for problem in (
        "will not import",
        "more.csv:2: the row has",
        "suite.jsonl:2: duplicate id",
        "suite.jsonl:3: ",
    ):
        assert problem in done.stderr


def test_cases_are_checked_against_the_baselines_tools(project):
    project.cases(GOOD | {"expect": {"forbid": ["get_ordr"]}})
    write_baseline(
        project.root / "reports/baseline", finished(project.root / "runs").run, no_traces, Redactor()
    )
    done = project.run("check")
    assert done.code == 2 and "did you mean 'get_order'" in done.stderr
