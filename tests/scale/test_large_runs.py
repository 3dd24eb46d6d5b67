"""What saves time and memory must change no result."""

from evalkit.report.html import chart_process
from evalkit.store import open_run, writer
from tests.support.project import case

CHART = ("trend_chart", ([("周一", 0.5, "s", ""), ("<b>", 1.0, "s", "")],))


def test_charts_from_the_second_process_are_those_drawn_here(monkeypatch):
    monkeypatch.setattr(chart_process, "_processes", [])
    here = chart_process.draw_chart(*CHART)
    chart_process.start_ahead()
    monkeypatch.delattr(chart_process, "_draw")
    assert [chart_process.draw_chart(*CHART) for _ in range(2)] == [here, here]


def test_charts_are_still_drawn_if_the_second_process_has_died():
    chart_process.start_ahead()
    chart_process._processes[-1].kill()
    assert "周一" in chart_process.draw_chart(*CHART)


def test_a_large_run_keeps_every_check_on_disk_and_a_failures_in_memory(project, monkeypatch):
    monkeypatch.setattr(writer, "_TRIALS_HELD_IN_FULL", 0)
    run = project.evaluate(lambda input: input, [case("good", "ok"), case("bad", "no")])
    good, bad = run._view.run.results
    assert (good.outcome, good.checks) == ("pass", ())
    assert "the answer differs" in bad.checks[0].reason
    assert all(result.checks for result in open_run(run.folder).run.results)
