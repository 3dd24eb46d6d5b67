"""What `--markdown`, `--junit` and `--csv` leave on disk, and what a command says of a path it cannot use."""

import os
from pathlib import Path

import pytest

from evalkit.api.report import report_run, write_reports
from evalkit.api.run import run_suite
from evalkit.cli.output import guard_named_exports
from evalkit.errors import UsageError
from tests.support.project import case

OPTIONS = ("--markdown", "out/a.md", "--junit=out/a.xml", "--csv", "out/a.csv")


@pytest.fixture
def green(project, monkeypatch):
    """A run that passed, with its three exports in `out`."""
    monkeypatch.chdir(project.root)
    project.write("evalkit.toml", 'agent = "bot.py:agent"\n')
    project.write("bot.py", "agent = lambda input: 'ok'")
    project.cases(case("a"))
    view, out = run_suite(project.request(lambda input: "ok")), project.root / "out"
    view.report_path = None
    write_reports(view, markdown=out / "a.md", junit=out / "a.xml", csv=out / "a.csv")
    return view


def left(project):
    return sorted(file.name for file in (project.root / "out").iterdir())


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (("run", "--trails", "2"), 2),
        (("rnu",), 2),
        (("baseline", "missing.jsonl"), 2),
        (("run", "--dry-run", "--tag", "none"), 2),
        (("report", "no-such-run"), 2),
        (("run", "--agent", "killed.py:agent"), -9),
    ],
)
def test_a_command_with_no_verdict_leaves_no_earlier_export(project, green, command, code):
    project.write("killed.py", "import os\nos.kill(os.getppid(), 9)")
    assert (project.run(*command, *OPTIONS).code, left(project)) == (code, [])


def test_help_leaves_the_exports(project, green):
    assert (project.run("run", *OPTIONS, "--help").code, len(left(project))) == (0, 3)


def test_an_interruption_removes_what_was_just_written(project, green):
    with pytest.raises(KeyboardInterrupt), guard_named_exports(["run", *OPTIONS]):
        write_reports(green, markdown=project.root / "out/a.md")
        raise KeyboardInterrupt
    assert left(project) == []


def test_a_pass_that_cannot_be_written_in_full_leaves_no_green_export(project, green):
    out = project.root / "out"
    (out / "a.csv").unlink()
    view = report_run(green, markdown=out / "a.md", junit=out / "a.xml", csv=project.root / "bot.py/a.csv")
    assert (view.decision.verdict, left(project)) == ("inconclusive", [])
    assert "bot.py is a file, where a folder is needed" in view.decision.reasons[0]


def test_a_link_is_kept_and_other_programs_files_are_not_removed(project, green):
    (project.root / "link.md").symlink_to("out/a.md")
    other = project.write("pytest.xml", '<?xml version="1.0"?>\n<testsuites name="pytest tests"/>')
    with guard_named_exports(["run", "--markdown", "link.md", "--junit", "pytest.xml", "--csv", "out"]):
        assert (project.root / "link.md").is_symlink() and other.exists()
        assert left(project) == ["a.csv", "a.xml"]


@pytest.mark.parametrize("name", ["cases/b.csv", "more/b.csv", "judges/tone.md", "evalkit.toml", "bot.py"])
def test_an_input_is_not_written_over(project, green, name):
    for file in ("cases/b.csv", "more/b.csv", "judges/tone.md"):
        project.write(file, "id,input,answer\nb,Hi,ok\n")
    with (
        pytest.raises(UsageError, match="one of evalkit's inputs"),
        guard_named_exports(["run", "more", "--csv", name]),
    ):
        pass
    assert (project.root / name).exists()


def test_the_job_summary_is_only_added_to_and_once(project, green):
    summary = project.root / "out/a.md"
    earlier = summary.read_text()
    os.environ["GITHUB_STEP_SUMMARY"] = str(summary)
    with guard_named_exports(["run", "--markdown", str(summary)]):
        write_reports(green, markdown=summary)
    assert summary.read_text() == earlier * 2


def test_standard_output_is_written_to_also_where_it_is_a_file(project, green):
    with project.write("log", "").open("w") as log:
        done = project.run("run", "--markdown", "/dev/stdout", stdout=log)
    text = (project.root / "log").read_text()
    assert (done.code, text.startswith("## ✅ evalkit pass"), "\nReport: " in text) == (0, True, True)


def test_a_file_in_a_folders_way_is_named(project):
    project.write("reports/runs", "")
    done = project.run("failures", "add", "--input", "Hi", "--forbid", "refund")
    assert (done.code, done.stderr) == (2, "reports/runs: is a file, where a folder is needed\n")


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_output_to_a_full_disk_is_a_message(project):
    with Path("/dev/full").open("w") as full:
        done = project.run("history", stdout=full)
    assert (done.code, done.stderr) == (2, "a file could not be read or written: No space left on device\n")
