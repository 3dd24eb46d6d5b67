"""What an agent prints goes to its trial's log."""

import asyncio
import sys
import threading

from evalkit.core.masked import MaskedTrace
from evalkit.store import open_run
from evalkit.text.terminal import LOG_SIZE
from tests.support.project import case

KEY = "sk-proj-" + "a1B2c3D4" * 6
NAMES = ("一", "two", "three")


def test_prints_and_logging_go_to_the_trial_and_not_to_the_terminal(project):
    project.write(
        "bot.py",
        """
        import logging, sys, threading
        from concurrent.futures import ThreadPoolExecutor

        logging.basicConfig(level="INFO", format="%(message)s")
        together, pool = threading.Barrier(3), ThreadPoolExecutor(1)

        def agent(input):
            print("\\x1b[1mout", input)
            together.wait(60)
            print("err", input, file=sys.stderr)
            logging.info("logged %s", input)
            (thread := threading.Thread(target=print, args=("thread", input))).start()
            thread.join()
            pool.submit(print, "pool", input).result()
            return "ok"
        """,
    )
    project.cases(*(case(name, name) for name in NAMES))
    done = project.run("run", "--agent", "bot:agent", "--concurrency", 3)
    assert done.code == 0, done.output
    assert "logged" not in done.output
    stored = open_run(next(project.root.glob("reports/runs/2*")))
    for name in NAMES:
        lines = [f"{word} {name}" for word in ("out", "err", "logged", "thread", "pool")]
        assert stored.trace(name, 0).printed.splitlines() == lines


def test_tasks_that_take_turns_keep_their_logs_apart(project, capsys):
    together = asyncio.Barrier(3)

    async def step(input):
        print("before", input)
        await together.wait()
        await asyncio.to_thread(print, "after", input)

    async def agent(input):
        await asyncio.create_task(step(input))
        return "ok"

    run = project.evaluate(agent, [case(name, name) for name in NAMES], concurrency=3)
    assert [run.trace(name).printed for name in NAMES] == [f"before {n}\nafter {n}" for n in NAMES]
    print("the caller's own")
    assert capsys.readouterr().out == "the caller's own\n"
    assert "write" not in vars(sys.stdout)


def test_the_log_of_a_crash_and_of_a_timeout_is_kept(project):
    def agent(input):
        print("began \ud800")
        return threading.Event().wait(2) if input == "hang" else 1 / 0

    run = project.evaluate(agent, [case("hang", "hang"), case("crash")], timeout=1)
    found = [(run.trace(name).ending, run.trace(name).printed) for name in ("hang", "crash")]
    assert found == [("timeout", "began �"), ("crash", "began �")]


def test_a_long_log_is_masked_before_its_middle_is_cut(project):
    def agent(input):
        print("first")
        for _ in range(5000):
            print(KEY)
        print("last")
        return "ok"

    trace = project.evaluate(agent, [case("a")]).trace("a")
    assert trace.printed.startswith("first\n[redacted]") and trace.printed.endswith("last")
    assert len(trace.printed) <= LOG_SIZE and "left out" in trace.printed
    assert not isinstance(trace, MaskedTrace)
    assert not any(b"a1B2" in file.read_bytes() for file in project.root.rglob("*") if file.is_file())


def test_a_secret_known_from_the_input_is_masked_in_the_log(project):
    def agent(input):
        print("trying", input["password"])
        return "ok"

    run = project.evaluate(agent, [case("a", {"password": "tr0ub4dor&3x"})])
    assert run.trace("a").printed == "trying [redacted]"


def test_a_programs_standard_error_is_its_log(project):
    run = project.evaluate("""cmd:sh -c 'echo "查 $1" >&2; echo ok' sh {input}""", [case("a", "A-1")])
    assert (run.trace("a").answer, run.trace("a").printed) == ("ok", "查 A-1")
