"""Verdicts on the smallest suites, from the cases to the gate."""

from tests.support.project import case


def test_a_suite_that_fails_as_it_did_is_no_regression_and_says_so(project):
    project.cases(case("a"))
    project.baseline(lambda _: "no")
    result = project.evaluate(lambda _: "no").to_dict()
    assert (result["verdict"], result["cases"][0]["change"]) == ("pass", "same")
    assert any("No trial passed" in reason for reason in result["reasons"])


def test_an_agent_that_only_ever_crashed_is_not_green(project):
    project.cases(case("a"))
    project.baseline(lambda _: "no")
    assert project.evaluate(lambda _: 1 / 0).to_dict()["verdict"] == "inconclusive"


def test_a_failure_may_be_dated_with_a_timestamp(project):
    project.cases(case("a", failure={"status": "fixed", "first_seen": "2025-01-01T10:00:00Z"}))
    assert project.evaluate(lambda _: "ok").to_dict()["verdict"] == "pass"
