"""`--executor ray` on a real cluster. test_ray.py runs this file, inside a network namespace."""

import os
import secrets
import shutil
import signal
import socket
import tempfile
import time
from itertools import count
from pathlib import Path

import pytest

from benchmarks.isolation import is_isolated
from evalkit.errors import UsageError
from tests.support.model_server import failure
from tests.support.project import case, outcomes

KEY = "key-7f3a9c51e2d84b06"

ASKS_THE_MODEL = """
    def agent(input, ctx):
        reply = ctx.client.chat.completions.create(model="m", messages=[{"role": "user", "content": input}])
        return reply.choices[0].message.content
"""


@pytest.fixture(scope="module")
def ray_files():
    # Not under pytest's folder, whose path is too long for a socket.
    folder = Path(tempfile.mkdtemp(prefix="ray"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def on_ray(ray_files):
    assert is_isolated(), "run these through test_ray.py"
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_TMPDIR=str(ray_files), RAY_worker_niceness="0")
    # With a token of its own, Ray writes none into the home folder.
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    os.environ["NODE_ONLY_TOKEN"] = "node-5c1d7e90ab34"
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        node = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
        cluster.add_node(**node, include_dashboard=False)
        cluster.add_node(**node)
        del os.environ["NODE_ONLY_TOKEN"]
        yield {"executor": "ray", "ray_address": cluster.address}
    finally:
        cluster.shutdown()


def answers(evaluation):
    return {name: evaluation.trace(name).answer for name in outcomes(evaluation)}


def test_results_gate_and_reruns_are_those_of_a_local_run(project, on_ray):
    def agent(broken):
        return lambda input, ctx: 1 / 0 if ctx.case_id in broken else "ok 好"

    project.cases(*(case(f"c{number}") for number in range(6)))
    project.baseline(agent([]))
    here, there = project.evaluate(agent(["c2"])), project.evaluate(agent(["c2"]), **on_ray)
    assert (there.verdict, outcomes(there)["c2"][:3]) == ("fail", "FFF")
    paths = {"run": None, "report": None}
    assert there.to_dict() | paths == here.to_dict() | paths
    assert there.trace("c0").messages == here.trace("c0").messages


def test_a_worker_killed_halfway_loses_no_trial(project, model, on_ray, ray_files):
    """Through the real command, with code that only the project has and a key that only `.env` has."""
    project.write("shop/words.py", "OK = 'ok'")
    project.write(".env", f"OPENAI_BASE_URL={model.url}\nOPENAI_API_KEY={KEY}")
    for unshipped in (".git/config", ".venv/pyvenv.cfg", "env/pyvenv.cfg", "reports/runs/old/report.html"):
        project.write(unshipped, "")
    project.write(
        "agent.py",
        """
        import os, pathlib, ray
        from shop.words import OK

        def agent(input, ctx):
            said = f"{os.getpid()} {ray.get_runtime_context().get_node_id()}"
            ctx.client.chat.completions.create(model="m", messages=[{"role": "user", "content": said}])
            files = sorted(str(path) for path in pathlib.Path().rglob("*") if path.is_file())
            secrets = [os.environ["OPENAI_API_KEY"], os.environ["NODE_ONLY_TOKEN"]]
            return " ".join([OK, *secrets, *(file for file in files if not file.endswith(".pyc"))])
        """,
    )
    project.cases(*(case(f"c{number}") for number in range(40)))
    nodes, since_both, killed = set(), count(), []

    def reply(request):
        process, node = request["messages"][0]["content"].split()
        nodes.add(node)
        if len(nodes) < 2:
            time.sleep(2)  # Leaves work for the slower node to join in.
        elif next(since_both) == 5:
            os.kill(int(process), signal.SIGKILL)
            killed.append(process)
        return "Hello."

    model.answer(reply)
    project.env["RAY_ADDRESS"] = on_ray["ray_address"]
    done = project.run("run", "--agent", "agent:agent", "--executor", "ray", "--concurrency", 4, "--json")

    assert (done.code, done.json["trials"], len(nodes), len(killed)) == (0, 40, 2, 1), done.output
    assert len(model.requests) > 40
    assert {headers["Authorization"] for headers in model.headers} == {f"Bearer {KEY}"}
    traces = (project.root / done.json["run"] / "traces.jsonl").read_text()
    assert traces.count('"ok [redacted:1] [redacted:2] agent.py cases/suite.jsonl shop/words.py"') == 40
    written = [path for folder in (ray_files, project.root / "reports") for path in folder.rglob("*")]
    assert not [path for path in written if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_trial_that_always_kills_its_worker_is_an_error_and_takes_no_other_with_it(project, on_ray):
    def agent(input, ctx):
        import os
        import time

        time.sleep(0.2)
        return os._exit(1) if ctx.case_id == "fatal" else "ok"

    run = project.evaluate(agent, [case(name) for name in ("fatal", "a", "b", "c")], **on_ray)
    assert (run.verdict, outcomes(run)) == ("inconclusive", {"fatal": "E", "a": "P", "b": "P", "c": "P"})


def test_workers_share_one_rate_cap_and_one_set_of_recordings(project, model, on_ray):
    times, numbers = [], count()

    def reply(_):
        times.append(time.monotonic())
        return f"ok {next(numbers)}"

    model.answer(reply)
    project.use(model)
    project.write("asks.py", ASKS_THE_MODEL)
    # The last cases ask alike, so one reply must stand for them all.
    project.cases(*(case(f"c{number}", f"question {min(number, 20)}") for number in range(24)))
    recorded = project.evaluate("asks.py:agent", mode="record", requests_per_minute=300, **on_ray)
    # Two caps of their own would take half as long. A busy machine can only add to it.
    assert times[-1] - times[4] > 0.2 * (len(times) - 5) * 0.75
    assert len(set(answers(recorded).values())) == 21
    assert len((project.root / "reports/recordings/agent.jsonl").read_text().splitlines()) == 21

    asked = len(model.requests)
    for where in ({}, on_ray):
        assert answers(project.evaluate("asks.py:agent", mode="replay", **where)) == answers(recorded)
    assert len(model.requests) == asked


def test_a_bad_key_stops_the_run(project, model, on_ray):
    model.answer([failure(401, "Incorrect API key")])
    project.use(model)
    project.write("asks.py", ASKS_THE_MODEL)
    run = project.evaluate("asks.py:agent", [case(f"c{n}") for n in range(30)], concurrency=2, **on_ray)
    assert run.verdict == "inconclusive"
    assert "refused the API key" in run.reasons[0]
    assert len(model.requests) <= 2


def test_code_that_was_not_shipped_is_bad_usage_and_no_failure(project, on_ray):
    project.write("unshipped.py", "def agent(input): return 'ok'")
    project.write(".gitignore", "unshipped.py")
    with pytest.raises(UsageError, match=r"on a Ray worker: agent .* does not exist"):
        project.evaluate("unshipped.py:agent", [case("a")], **on_ray)


def test_an_address_with_no_cluster_is_bad_usage(project, on_ray):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(UsageError, match=f"cluster at {address} cannot be used"):
            project.evaluate(lambda input: "ok", [case("a")], executor="ray", ray_address=address)
