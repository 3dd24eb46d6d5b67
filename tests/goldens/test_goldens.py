"""What users see and store, compared with the files in `expected/`.

Only the command line, `evaluate` and the files on disk are used, so no change of internals shows here.
A difference means that users would notice the change, or that their recordings or baseline no longer fit.
Where that is meant, renew the files and review their diff:

    EVALKIT_TEST_RENEW=1 pytest tests/goldens
"""

import difflib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.goldens import shop_model
from tests.goldens.logs import LOGS
from tests.goldens.stored_files import (
    ANY_PORT,
    NUMBER,
    format_json,
    normalize,
    read_folder,
    read_lines,
    read_recordings,
    read_trials,
    zero_column,
    zero_times,
)

HERE = Path(__file__).parent
EXPECTED = HERE / "expected"
RENEW = os.environ.get("EVALKIT_TEST_RENEW") == "1"
INHERITED = ("PATH", "HOME", "TMPDIR", "PYTHON", "MPL", "XDG_", "LD_", "SYSTEMROOT")
TOKEN = "q8Zr4Lm2Xv9Tk3Wp"
LOOP = ("cases/loop.yaml", "--agent", "shop.py:agent")


class Shop:
    """A copy of the sample project, whose models are at one loopback port."""

    def __init__(self, root, port):
        self.root, self.address = shutil.copytree(HERE / "project", root), f"127.0.0.1:{port}"
        self.env = {name: value for name, value in os.environ.items() if name.startswith(INHERITED)} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONUTF8": "1",
            "OPENAI_BASE_URL": f"http://{self.address}/v1",
            "ANTHROPIC_BASE_URL": f"http://{self.address}",
            "OPENAI_API_KEY": "test",
            "ANTHROPIC_API_KEY": "test",
            "SHOP_TOKEN": TOKEN,
        }

    def python(self, *args):
        done = subprocess.run([sys.executable, *args], cwd=self.root, env=self.env, capture_output=True)
        assert done.stdout and done.returncode in (0, 1, 3), (done.stdout + done.stderr).decode()
        return json.loads(done.stdout), done.returncode

    def run(self, *args):
        """Return what `--json` prints, with the exit code."""
        printed, code = self.python("-m", "evalkit", *args, "--json")
        return printed | {"exit code": code}

    def run_agents(self, mode):
        """Return the folder of each agent's run."""
        folders, _ = self.python("run_agents.py", mode)
        return {agent: self.root / folder for agent, folder in folders.items()}

    def restore(self, golden, folder):
        for name, text in read_folder(EXPECTED / golden).items():
            write(self.root / folder / name, text.replace(ANY_PORT, self.address))


@pytest.fixture
def shop(tmp_path, model):
    model.answer(shop_model.reply)
    return Shop(tmp_path / "shop", model.server_port)


@pytest.fixture
def offline_shop(tmp_path):
    """Its port is held, and nothing listens there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield Shop(tmp_path / "shop", held.getsockname()[1])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")


def assert_same(golden, expected, actual):
    """Fail with a diff of every file that differs."""
    __tracebackhide__ = True
    lines = []
    for name in sorted(expected.keys() | actual.keys()):
        old, new = (files.get(name, "(no such file)").split("\n") for files in (expected, actual))
        lines += difflib.unified_diff(old, new, f"expected/{golden}/{name}", "now", n=4, lineterm="")
    if lines:
        pytest.fail("\n".join(["The output differs from the goldens:", *lines]), pytrace=False)


def assert_golden(golden, files):
    """Compare these texts, by file name, with a folder of `expected/`."""
    if RENEW:
        shutil.rmtree(EXPECTED / golden, ignore_errors=True)
        for name, text in files.items():
            write(EXPECTED / golden / name, text)
    assert_same(golden, read_folder(EXPECTED / golden), files)


def as_text(value):
    return format_json(json.loads(normalize(json.dumps(value)))) + "\n"


def as_timeless_text(value):
    return as_text(json.loads(zero_times(json.dumps(value))))


def by_case(trials):
    return {trial["result"]["case"]: trial for trial in trials}


def test_runs_store_the_same_trials_digests_and_recordings(shop):
    files = {}
    for agent, run in shop.run_agents("record").items():
        files[f"{agent}/trials.json"] = as_timeless_text(by_case(read_trials(run)))
        files[f"{agent}/plan.json"] = as_text(read_lines(run / "plan.jsonl"))
        files[f"{agent}/cases.json"] = as_text(read_lines(run / "cases.jsonl"))
        for name, text in read_recordings(shop.root / f"agents/{agent}/recordings").items():
            files[f"{agent}/recordings/{name}"] = text

    assert_golden("agents", files)
    assert not [name for name, text in read_folder(shop.root / "agents").items() if TOKEN in text]


def test_stored_recordings_replay_with_no_server(offline_shop):
    offline_shop.restore("agents", "agents")
    expected, actual = {}, {}
    for agent, run in offline_shop.run_agents("replay").items():
        name = f"{agent}/trials.json"
        recorded, replayed = json.loads((EXPECTED / "agents" / name).read_bytes()), by_case(read_trials(run))
        if recorded.pop("client.outage", None):  # an outage is not recorded
            assert replayed.pop("client.outage")["result"]["outcome"] == "error"
        for trial in recorded.values():
            for part in trial.values():
                part |= {"replayed": True} if "recording" in part else {}
        expected[name], actual[name] = as_text(recorded), as_timeless_text(replayed)

    assert_same("agents", expected, actual)


def test_each_log_format_is_imported_as_the_same_trace(offline_shop):
    for name, records in LOGS.items():
        write(offline_shop.root / f"logs/{name}.jsonl", "\n".join(map(json.dumps, records)))
    files = [f"logs/{name}.jsonl" for name in LOGS]
    printed = offline_shop.run("score", *files, "--cases", "cases/imported.yaml")

    imported = {}
    for name, trial in zip(LOGS, read_trials(offline_shop.root / printed["run"]), strict=True):
        checks = [f"{each['status']} {each['name']}: {each['reason']}" for each in trial["result"]["checks"]]
        imported[name] = {"trace": trial["trace"], "outcome": trial["result"]["outcome"], "checks": checks}
    assert_golden("score", {"traces.json": as_text(imported), "printed.json": as_text(printed)})


def test_a_new_baseline_has_the_same_files(shop):
    shop.run("baseline", *LOOP)

    files = read_folder(shop.root / "reports/baseline")
    assert_golden("baseline", {name: normalize(zero_times(text)) for name, text in files.items()})


def test_an_unchanged_agent_passes_against_the_stored_baseline(shop):
    shop.restore("baseline", "reports/baseline")
    printed = shop.run("run", *LOOP)

    assert printed["verdict"] == "pass"
    assert "edited" not in [case["change"] for case in printed["cases"]]
    assert not (shop.root / printed["run"] / "rescored").exists()
    assert_golden("green", {"run.json": as_timeless_text(printed)})


def test_a_regression_is_reported_and_exported_in_the_same_words(shop, model):
    shop.restore("baseline", "reports/baseline")
    model.answer(partial(shop_model.reply, careless=True))
    exports = ("--markdown", "summary.md", "--junit", "junit.xml", "--csv", "trials.csv")
    printed = shop.run("run", *LOOP, *exports)
    compared = shop.run("diff", "reports/baseline", printed["run"])

    markdown, junit, csv = (normalize((shop.root / name).read_text("utf-8")) for name in exports[1::2])
    assert printed["verdict"] == compared["verdict"] == "fail"
    assert_golden(
        "red",
        {
            "run.json": as_timeless_text(printed),
            "diff.json": as_timeless_text(compared),
            "summary.md": re.sub(r"(?<=Time a trial).*", " |", markdown),
            "junit.xml": re.sub(f'time="{NUMBER}"', 'time="0"', junit),
            "trials.csv": zero_column(csv, "seconds"),
        },
    )
