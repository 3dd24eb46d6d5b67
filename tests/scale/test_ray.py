"""Ray may probe the network as it starts, so its tests run where there is only loopback."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.isolation import isolating_prefix
from evalkit.errors import UsageError
from tests.support.project import REPOSITORY, case


def test_on_a_cluster_of_two_nodes():
    prefix = isolating_prefix()
    if prefix is None or find_spec("ray") is None:
        give_up = pytest.fail if os.environ.get("EVALKIT_TEST_SKIP_NOTHING") else pytest.skip
        give_up("needs Ray, and a network namespace from `unshare`")
    tests = Path(__file__).with_name("on_two_nodes.py")
    command = [*prefix, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_without_the_extra_nothing_runs(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UsageError, match=r"pip install 'evalkit-agents\[ray\]'"):
        project.evaluate(lambda input: "ok", [case("a")], executor="ray")
    assert not (project.root / "reports").exists()
