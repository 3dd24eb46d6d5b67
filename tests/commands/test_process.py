"""The command as a process: exit codes, output streams, signals, and what a fault leaves on disk."""

import os
import resource
import signal
import threading

import pytest

from evalkit import ToolLoop, UsageError
from evalkit.store import list_runs, open_run
from tests.support.model_server import STALL, failure
from tests.support.project import case

NOISY = """
    import os, threading, time

    print("importing")

    def agent(input):
        os.write(1, b"below Python\\n")
        if input == "block":
            threading.Thread(target=time.sleep, args=(999,), daemon=False).start()
            time.sleep(999)
        while input == "chatter":
            print("on and on")
            time.sleep(0.001)
        return f"ok {input}"
"""
ASKS = """
    def agent(input, ctx):
        prompt = open("prompt.md").read()
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": input}]
        return ctx.client.chat.completions.create(model="m", messages=messages).choices[0].message.content
"""


def test_json_is_all_of_standard_output_and_blocked_agents_do_not_hold_the_process(project):
    project.write("bot.py", NOISY)
    project.cases(case("a", "杭州"), case("b", "block"), case("c", "chatter"), case("d"))
    done = project.run("run", "--agent", "bot:agent", "--timeout", 2, "--json")
    assert (done.code, done.json["verdict"], done.json["pass_rate"], done.json["trials"]) == (
        1,
        "fail",
        0.5,
        4,
    )
    assert done.json["cases"][0] == {
        "id": "a",
        "passed": 1,
        "failed": 0,
        "errors": 0,
        "change": None,
        "dimensions": {"completion": "pass"},
        "metrics": {},
    }
    assert (project.root / done.json["report"]).is_file()
    assert "4/4 trials: 2 passed, 2 failed" in done.stderr


def test_what_cannot_be_decided_has_its_own_exit_code_and_a_report(project):
    project.write("bot.py", NOISY)
    project.cases(case("杭州", expect={"forbid": ["refund"]}))
    done = project.run("run", "--agent", "bot.py:agent")
    *_, verdict_and_cases, report = done.stdout.rstrip().rsplit("\n", 2)
    assert (done.code, "杭州" in verdict_and_cases) == (3, True)
    assert (project.root / report.removeprefix("Report: ")).is_file()


def test_bad_input_is_listed_whole_with_no_traceback(project):
    project.write("bot.py", "import no_such_module")
    project.write("cases/a.jsonl", '{"id": "a", "input": 1, "expect": {"anser": 1}}\n{"id": "b",\n')
    done = project.run("run", "--agent", "bot:agent", "--json")
    assert (done.code, done.stdout) == (2, "")
    assert all(
        said in done.stderr for said in ("no_such_module", "bot.py:1", "a.jsonl:1", "'answer'", "a.jsonl:2")
    )
    assert "Traceback" not in done.stderr


def test_an_unknown_option_is_bad_usage(project):
    assert project.run("run", "--trails", "2").code == 2


@pytest.mark.parametrize(
    ("cases", "options", "said"),
    [
        ([], {}, "no case"),
        ([case("a")], {"tags": ["none"]}, "selects no case"),
        ([case("a")], {"trials": 0}, "--trials"),
        ([case("a"), case("a")], {}, "duplicate id"),
        ([case("a", expect={"answer": {"$regex": "("}})], {}, "regex"),
        ([case("a")], {"baseline": "absent"}, "does not exist"),
        ([case("a")], {"resume": True}, "no unfinished run"),
        ([case("a")], {"base_url": "localhost:11434"}, "http://"),
    ],
)
def test_bad_usage_stops_before_any_model_call(project, model, cases, options, said):
    project.use(model)
    agent = ToolLoop(project.write("prompt.md", "Be brief."))
    with pytest.raises(UsageError, match=said):
        project.evaluate(agent, project.cases(*cases), model="m", **options)
    assert (model.requests, list_runs(project.root / "reports/runs")) == ([], [])


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_resume_repeats_only_what_was_in_flight(project, model, monkeypatch, stop, code):
    stalled = threading.Semaphore(0)

    def script(request):
        if request["messages"][-1]["content"] in "abc":
            return "ok"
        stalled.release()
        return STALL

    project.use(model)
    model.answer(script)
    project.write("bot.py", ASKS)
    project.write("prompt.md", "Be brief.")
    project.cases(*(case(name, name) for name in "abcdef"))
    with project.start("run", "--agent", "bot.py:agent", "--concurrency", 2) as process:
        assert stalled.acquire(timeout=120) and stalled.acquire(timeout=120)
        process.send_signal(stop)
        assert process.wait(timeout=120) == code
    (folder,) = list_runs(project.root / "reports/runs")
    with (folder / "results.jsonl").open("a") as results:
        results.write('{"case": "d", "tri')

    monkeypatch.chdir(project.root)
    model.answer(["ok"])
    with pytest.raises(UsageError, match="`model` was None and is now other"):
        project.evaluate(resume=True, model="other")
    project.write("prompt.md", "Be rude.")
    with pytest.raises(UsageError, match=r"the agent has changed, in prompt\.md"):
        project.evaluate(resume=True)
    project.write("prompt.md", "Be brief.")
    model.answer(["ok"])
    before = len(model.requests)
    resumed = project.evaluate(resume=True)
    asked = [request["messages"] for request in model.requests[before:]]
    assert (resumed.verdict, resumed.folder) == ("pass", folder)
    assert sorted(user["content"] for system, user in asked if system["content"] == "Be brief.") == [
        "d",
        "e",
        "f",
    ]


def test_a_full_disk_loses_no_finished_result_and_is_not_green(project):
    project.write("bot.py", "def agent(input):\n    return 'ok' + '.' * 9000")
    project.cases(*(case(f"c{n}") for n in range(20)))

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    done = project.run("run", "--agent", "bot.py:agent", "--json", preexec_fn=little_room)
    assert (done.code, done.json["trials"]) == (3, 4), done.stderr
    assert len(open_run(project.root / done.json["run"]).run.results) == 4
    assert project.evaluate(resume=True).to_dict()["trials"] == 20


def test_two_runs_in_one_folder_keep_apart(project):
    both_started, runs = threading.Barrier(2, timeout=60), {}

    def run(answer):
        def agent(_):
            both_started.wait()
            return answer

        runs[answer] = project.evaluate(agent, [case("a")])

    threads = [threading.Thread(target=run, args=(answer,)) for answer in ("ok", "no")]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert {answer: open_run(each.folder).decision.verdict for answer, each in runs.items()} == {
        "ok": "pass",
        "no": "fail",
    }


def test_an_agent_that_closes_the_standard_streams_still_gets_its_verdict(project):
    project.write("bot.py", "import sys\nagent = lambda _: sys.stdout.close() or sys.stderr.close() or 'no'")
    project.cases(case("a"))
    done = project.run("run", "--agent", "bot:agent", "--json")
    assert (done.code, done.json["verdict"]) == (1, "fail")


def test_ctrl_c_is_not_blamed_on_an_agent_whose_program_it_ended(project):
    project.write(
        "bot.py",
        """
        import subprocess

        def agent(input):
            subprocess.run(["sh", "-c", "sleep 0.5; echo started >&2; exec sleep 999"], check=True)
        """,
    )
    project.cases(case("a"))
    with project.start("run", "--agent", "bot:agent", start_new_session=True) as process:
        assert "started\n" in iter(process.stderr.readline, "")
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(timeout=120) == 130
    (folder,) = list_runs(project.root / "reports/runs")
    assert not list(open_run(folder).run.results)


def test_resuming_forecasts_what_is_left_and_names_an_imported_file_that_changed(project, model):
    project.use(model)
    model.answer(["ok", failure(402)])
    project.write("bot.py", "from asks import agent as ask\nagent = lambda input, ctx: ask(input, ctx)")
    asks = project.write("asks.py", ASKS)
    project.write("prompt.md", "Be brief.")
    project.cases(*map(case, "abcd"))
    assert project.run("run", "--agent", "bot:agent", "--concurrency", 1).code == 3
    assert project.run("run", "--resume", "--dry-run", "--json").json["trials"] == 3
    asks.write_text(asks.read_text().replace('"m"', '"other"'))
    refused = project.run("run", "--resume")
    assert (refused.code, "the agent has changed, in asks.py" in refused.stderr) == (2, True)
