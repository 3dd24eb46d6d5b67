"""`make demo`, from its recordings."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.project import REPOSITORY


def test_the_demo_goes_red_and_names_the_line_with_no_key(tmp_path):
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    variables = os.environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [REPOSITORY / "examples/demo/run.sh"], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Searching 3 hunks" in done.stderr
    assert "The change at prompt.md:3 breaks order-by-number." in done.stdout
