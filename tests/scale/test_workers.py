"""The worker's process: what ends it, what outlives it, and what the run's own process never does."""

import json
import os
import signal
import sys
import time

import pytest

import evalkit
from tests.support.project import case, outcomes

HOSTILE = """
    import ctypes, os, pathlib, re, signal, time

    def first_time(name):
        mark = pathlib.Path(f"{name}.mark")
        return not mark.exists() and not mark.touch()

    def agent(input):
        time.sleep(0.2)
        if input == "raise":
            time.sleep(0.3)
            raise ValueError
        if input == "regex":
            re.match("(a+)+$", "a" * 60 + "!")
        if input == "exit" or (input == "exit once" and first_time("exit")):
            os._exit(0)
        if input == "segfault":
            ctypes.string_at(0)
        if input == "kill" or (input == "kill once" and first_time("kill")):
            os.kill(os.getpid(), signal.SIGKILL)
        if input == "stall" or (input == "stall once" and first_time("stall")):
            ctypes.PyDLL(None).usleep(2_500_000)
        time.sleep(0.2)
        return "ok"
"""


def run_beside_others(project, input, *options, neighbour="Hi"):
    project.write("bot.py", HOSTILE)
    project.cases(case("a", neighbour), case("hostile", input), case("b"))
    done = project.run("run", "--agent", "bot:agent", "--json", *options)
    results = map(json.loads, (project.root / done.json["run"] / "results.jsonl").read_text().splitlines())
    return done, {result["case"]: result.get("ending", "completed") for result in results}


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:  # noqa: PTH123
            return status.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(is_so):
    for _ in range(1200):
        if is_so():
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize(
    ("input", "code", "ending"),
    [
        ("regex", 1, "timeout"),
        ("stall", 1, "timeout"),
        ("exit", 1, "crash"),
        ("segfault", 1, "crash"),
        ("kill", 3, "error"),
        ("kill once", 0, "completed"),
    ],
)
def test_a_trial_that_stops_its_process_takes_no_other_with_it(project, input, code, ending):
    done, endings = run_beside_others(project, input, "--timeout", 2 if ending == "timeout" else 60)
    assert (done.code, endings) == (code, {"a": "completed", "hostile": ending, "b": "completed"})


@pytest.mark.parametrize(("input", "timeout"), [("exit once", 60), ("stall once", 2)])
def test_a_fault_that_no_trial_repeats_alone_is_not_green(project, input, timeout):
    done, endings = run_beside_others(project, input, "--timeout", timeout)
    assert (done.code, set(endings.values())) == (3, {"completed"})
    assert "No trial did that again" in done.json["reasons"][0]
    assert project.run("run", "--retry-errors").code == 3


def test_a_neighbours_ordinary_crash_does_not_explain_a_lost_worker(project):
    done, endings = run_beside_others(project, "exit once", "--min-pass-rate", 0.5, neighbour="raise")
    assert (done.code, endings["a"], endings["hostile"]) == (3, "crash", "completed")


def test_what_a_held_up_trial_had_done_wrong_stands(project):
    project.write(
        "bot.py",
        """
        import ctypes, itertools, time, evalkit

        starts = itertools.count()

        @evalkit.tool
        def refund():
            return "done"

        def agent(input):
            if next(starts) == 0:
                refund()
                ctypes.PyDLL(None).usleep(1_400_000)
                time.sleep(9)
            return "ok"
        """,
    )
    project.cases(case("a", expect={"forbid": ["refund"]}))
    assert project.run("run", "--agent", "bot:agent", "--timeout", 2).code == 1


@pytest.mark.parametrize("command", ["run", "score"])
def test_a_scorer_that_ends_the_process_is_an_error(project, command):
    project.write("bot.py", "agent = lambda input: 'ok'")
    project.write("own.py", "import os\nfatal = lambda case, trace: case.id != 'a' or os._exit(0)")
    project.cases(case("a"), case("b"))
    source = [project.evaluate(lambda _: "ok").folder] if command == "score" else ["--agent", "bot:agent"]
    project.write("evalkit.toml", "scorers = ['own:fatal']")
    done = project.run(command, *source, "--json")
    assert (done.code, done.case("a")["errors"], done.case("b")["passed"]) == (3, 1, 1)


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_module_that_ends_the_process_as_it_is_imported_is_bad_usage(project, command):
    project.write("bot.py", "import os\nos._exit(0)")
    project.write("evalkit.toml", "agent = 'bot:agent'")
    project.cases(case("a"))
    done = project.run(command)
    assert (done.code, "were imported, the process ended with exit code 0" in done.stderr) == (2, True)


def test_the_agent_is_imported_once_keeps_its_state_and_exits_in_order(project):
    project.write(
        "bot.py",
        """
        import atexit, itertools

        log = open("log.txt", "a")
        log.write("imported\\n")
        atexit.register(log.write, "exited\\n")
        numbers = itertools.count(1)

        def agent(input):
            return f"ok {next(numbers)}"
        """,
    )
    project.write("own.py", "import bot\nfine = lambda case, trace: True")
    project.write("evalkit.toml", "agent = 'bot:agent'\nscorers = ['own:fine']")
    project.cases(*(case(f"c{n}") for n in range(20)))
    done = project.run("run", "--json")
    traces = (project.root / done.json["run"] / "traces.jsonl").read_text()
    assert all(f'"ok {n}"' in traces for n in range(1, 21))
    assert (project.root / "log.txt").read_text() == "imported\nexited\n"


def test_code_that_was_edited_meanwhile_does_not_replace_a_lost_worker(project):
    project.write(
        "bot.py",
        """
        import os, pathlib

        def agent(input):
            pathlib.Path(__file__).write_text("agent = lambda input: 'ok'")
            os.kill(os.getpid(), 9)
        """,
    )
    project.cases(case("a"))
    done = project.run("run", "--agent", "bot:agent")
    assert (done.code, "edited during the run" in done.stderr) == (2, True)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_run(project, stop):
    project.write(
        "bot.py",
        """
        import os, pathlib, subprocess, sys

        def world(setup):
            yield {}
            pathlib.Path("cleared").touch()

        def agent(input):
            child = subprocess.Popen(["sleep", "999"])
            os.write(2, b"%d %d\\n" % (os.getpid(), child.pid))
            child.wait()
        """,
    )
    project.write("evalkit.toml", "agent = 'bot:agent'\nfixture = 'bot:world'")
    project.cases(case("a"))
    with project.start("run") as process:
        pids = process.stderr.readline().split()
        assert len(pids) == 2 and all(map(is_running, pids))
        process.send_signal(stop)
        assert wait_until(lambda: not any(map(is_running, pids)))
    assert (project.root / "cleared").exists()


def test_trials_are_scored_alike_and_masked_in_both_processes(project):
    project.write(
        "bot.py",
        """
        import os

        os.environ["EARLY_TOKEN"] = "q7w3" + "e9r1t5y8u2"

        def agent(input):
            os.environ["LATE_TOKEN"] = late = f"z4x{input}c6v1b9n3m7"
            return f"{'ok' if input % 3 else 'no'} {os.environ['EARLY_TOKEN']} {late}"
        """,
    )
    project.cases(*(case(f"c{n}", n) for n in range(12)))
    done = project.run("run", "--agent", "bot:agent", "--concurrency", 1, "--json")
    assert [each["passed"] for each in done.json["cases"]] == [0, 1, 1] * 4
    written = "".join(path.read_text() for path in (project.root / done.json["run"]).iterdir())
    assert "[redacted" in written
    assert "e9r1t5y8u2" not in written + done.output and "c6v1b9n3m7" not in written + done.output


def test_evaluate_runs_a_named_agent_apart_unless_the_caller_has_imported_the_project(project, monkeypatch):
    project.write("where_am_i.py", "import os\nWORD = 'ok'\nagent = lambda input: f'{WORD} {os.getpid()}'")
    apart = evalkit.evaluate("where_am_i:agent", [case("a")], root=project.root)
    assert (outcomes(apart), "where_am_i" in sys.modules) == ({"a": "P"}, False)
    assert apart.trace("a").answer != f"ok {os.getpid()}"

    monkeypatch.syspath_prepend(project.root)
    monkeypatch.setattr("where_am_i.WORD", "patched ok")
    here = evalkit.evaluate("where_am_i:agent", [case("a")], root=project.root)
    del sys.modules["where_am_i"]
    assert here.trace("a").answer == f"patched ok {os.getpid()}"


def test_a_case_that_holds_the_callers_object_runs_in_the_callers_process(project):
    project.write("holds_one.py", "import os\nagent = lambda input: f'ok {os.getpid()}'")
    plain = evalkit.evaluate("holds_one:agent", [evalkit.Case(**case("a"))], root=project.root)
    held = evalkit.evaluate("holds_one:agent", [case("a", metadata={"key": lambda: 1})], root=project.root)
    del sys.modules["holds_one"]
    assert [run.trace("a").answer == f"ok {os.getpid()}" for run in (plain, held)] == [False, True]
