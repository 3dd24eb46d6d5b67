import shlex

import pytest

from evalkit.api.failures import find_back
from evalkit.api.history import find_trial, prune_runs, read_history
from evalkit.api.report import open_view, write_reports
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.report.history import print_history
from evalkit.secrets import Redactor
from evalkit.store import RunWriter, list_runs
from tests.report.runs import printed, regression, result, store, store_baseline, trace, trials
from tests.support.project import breaks, case


@pytest.fixture
def settings(tmp_path):
    return Settings(root=tmp_path)


def test_report_writes_every_format_again(project):
    regression(project.root)
    project.write("summary.md", "An earlier step's summary.\n")
    project.env["GITHUB_STEP_SUMMARY"] = "summary.md"

    done = project.run("report", "--json", "--markdown", "o/r.md", "--junit", "o/r.xml", "--csv", "o/r.csv")

    assert (done.code, done.json["verdict"]) == (0, "fail")
    for path in (done.json["report"], "o/r.md", "o/r.xml", "o/r.csv"):
        assert "退款" in (project.root / path).read_text(encoding="utf-8")
    summary, comment = (
        (project.root / name).read_text(encoding="utf-8") for name in ("summary.md", "o/r.md")
    )
    assert summary == "An earlier step's summary.\n" + comment


def test_the_commands_that_a_report_gives_do_work(project):
    project.write("bot.py", "def agent(input):\n    return '杭州'")
    project.cases(
        *({"id": name, "input": "?", "expect": {"answer": "北京"}} for name in ("-it's 退款", "other")),
        name="my cases.jsonl",
    )
    project.run("run", "my cases.jsonl", "--agent", "bot:agent")
    view = open_view(Settings(root=project.root))

    again = project.run(*shlex.split(view.rerun_command("-it's 退款"))[1:], "--json")
    shown = project.run(*shlex.split(view.show_start)[1:], "--case=-it's 退款", "--trial", "0", "--full")

    assert [case["id"] for case in again.json["cases"]] == ["-it's 退款"]
    assert (shown.code, "│ 杭州" in shown.stdout) == (0, True)


def test_a_baseline_that_has_since_changed_is_not_shown(settings):
    regression(settings.root)
    assert open_view(settings).baseline is not None

    store_baseline(settings.root, trials("steady", "f"))

    assert open_view(settings).baseline is None
    assert "baseline has changed" in open_view(settings).decision.notes[0]


def test_an_unfinished_run_is_inconclusive(settings):
    store(settings.root, [result("a")], finish=False)

    assert open_view(settings).decision.verdict == "inconclusive"


def test_a_file_that_cannot_be_written_is_named(settings):
    view = store(settings.root, [result("a")])
    view.report_path = None

    with pytest.raises(UsageError, match="reports: cannot be written"):
        write_reports(view, csv=settings.root / "reports")


def test_show_finds_the_trial_that_went_wrong_in_the_latest_run_that_has_the_case(settings):
    store(settings.root, trials("refund", "ppfp"), traces=lambda each: trace(f"answer {each.trial}"))
    store(settings.root, trials("other", "p"))

    assert find_trial(settings, "refund").trace.answer == "answer 2"
    assert find_trial(settings, "refund", trial=0).trace.answer == "answer 0"
    with pytest.raises(UsageError, match="its trials are 0, 1, 2, 3"):
        find_trial(settings, "refund", trial=9)
    with pytest.raises(UsageError, match="did you mean 'other'"):
        find_trial(settings, "othr")


def test_history_sets_each_change_beside_its_effect(project):
    store(project.root, [result("a"), result("b")], commit="aaa111", model="large")
    store(project.root, [result("b", "fail")], commit="aaa111", model="large", filtered=True)
    store(project.root, [result("a"), result("b", "fail")], commit="bbb222", model="small")
    store(project.root, [result("a")], finish=False)

    lines = [" ".join(line.split()[1:]) for line in project.run("history").stdout.splitlines()]

    assert lines[2:6] == [
        "aaa111 pass 2 100% 100% large",
        "aaa111 fail 1 (part) 0% 0% large",
        "bbb222 fail 2 50% (-50) 50% (-50) small",
        "unfinished 1 100% 100%",
    ]
    assert [line for line in lines if line.startswith("model: ") and "large" in line and "small" in line]


def test_flaky_cases_are_those_that_waver_while_nothing_changes(settings):
    for wavers, broke in zip("pfpf", "ppff", strict=True):
        store(settings.root, [*trials("wavers", wavers), *trials("broke", broke), *trials("errs", "pe")])
    for model, outcome in zip("xyx", "pfp", strict=True):
        store(settings.root, trials("follows the model", outcome), model=model)
    for _ in range(3):
        store(
            settings.root,
            [result("replayed", "pass", 0, recording="a"), result("replayed", "fail", 1, recording="b")],
        )

    history = read_history(settings, 20)

    assert [(case.id, case.passed, case.trials) for case in history.flaky] == [
        ("wavers", 2, 4),
        ("replayed", 1, 2),
    ]
    assert "wavers 2 of 4 3" in " ".join(printed(print_history, history).split())


def test_history_names_a_damaged_run_and_lists_the_rest(settings):
    (store(settings.root, [result("a")]).stored.folder / "results.jsonl").write_text("{\n")
    store(settings.root, [result("a")])

    history = read_history(settings, 20)

    assert len(history.runs) == 1
    assert "results.jsonl:1" in history.problems[0]


def test_pruning_keeps_the_latest_runs_and_one_that_is_going(settings):
    going, old, latest = (store(settings.root, [result("a")], finish=False).stored.folder for _ in range(3))

    with RunWriter.resume(going, Redactor()):
        assert prune_runs(settings, 1) == [old]

    assert list_runs(settings.runs_folder) == [going, latest]
    with pytest.raises(UsageError, match="at least 1"):
        prune_runs(settings, 0)


def test_a_fixed_failure_is_back_only_if_the_latest_run_failed_it(project, settings):
    project.cases(*(case(name, name, failure={"status": "fixed"}) for name in ("holds", "breaks")))
    assert find_back(settings) == set()

    project.evaluate(breaks("breaks"))

    assert find_back(settings) == {"breaks"}
