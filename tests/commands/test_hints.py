"""The mistakes of a first day are answered with what to write instead."""

import pytest

from tests.support.project import case


@pytest.mark.parametrize(
    ("agent", "hint"),
    [("first_day/bot.py:reply", "as in first_day.bot:reply"), ("first_day.bot:answer", "it defines reply")],
)
def test_an_agent_that_is_named_wrongly(project, agent, hint):
    project.write("first_day/words.py", "")
    project.write("first_day/bot.py", "from . import words\n\ndef reply(input):\n    return 'ok'\n")
    project.cases(case("a"))
    done = project.run("check", "--agent", agent)
    assert done.code == 2
    assert hint in done.output


def test_an_operator_without_its_dollar(project):
    run = project.evaluate(lambda input: "已退款", [case("a", expect={"answer": {"contains": "退款"}})])
    assert "did you mean `$contains`?" in run.to_dataframe()["reason"][0]
