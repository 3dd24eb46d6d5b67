"""A program that cannot start is bad usage. One that fails on some input has crashed."""

import os
import shutil

import pytest

from evalkit import UsageError
from tests.adapters.wires import PYTHON, run, traces

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses sh")


def program(project, command, code):
    if command == "node" and not shutil.which("node"):
        pytest.skip("no node")
    name = "bot.mjs" if command == "node" else "bot"
    project.write(name, code).chmod(0o755)
    return f"cmd:{command} ./{name} {{input}}"


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        (PYTHON, "print('starting')\nimport not_installed", "not_installed"),
        (PYTHON, "def main():\n    from json import nothing\nmain()", "cannot import name"),
        (PYTHON, "def main(:", "SyntaxError"),
        (f"{PYTHON} -m gone", "", "No module named gone"),
        (f"{PYTHON} -u gone.py", "", "can't open file"),
        ("node", "import 'not-installed';", "find package 'not-installed'"),
        ("node", "const = 1;", "SyntaxError"),
        ("sh", "no-such-command", "not found"),
        ("sh", "if then", "yntax error"),
        ("sh -c ./bot.txt", "", "not found"),
        ("", "#!/no/such/interpreter\n", "#! line"),
        ("", "#!/usr/bin/env no-such-interpreter\n", "no-such-interpreter"),
        ("", "echo no first line", "#! line"),
    ],
)
def test_a_program_that_cannot_start_ends_the_run_as_bad_usage(project, command, code, cause):
    with pytest.raises(UsageError, match=cause):
        run(project, program(project, command, code), "a", "b")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (PYTHON, "import sys\nif sys.argv[1] == 'a b':\n    import not_installed\nprint('ok')"),
        (PYTHON, "import sys\nprint(eval(sys.argv[1]))"),
        ("node", "console.log(JSON.parse(process.argv[2]));"),
        ("sh", 'test "$1" != "a b" || no-such-command'),
    ],
)
def test_a_load_error_that_one_input_brings_is_a_crash(project, command, code):
    played = traces(project, program(project, command, code), "a b", "7", concurrency=1)
    assert [each.ending for each in played] == ["crash", "completed"]


def test_a_load_error_after_a_model_call_is_a_crash(project, model):
    code = """
        import os, urllib.request
        urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", b'{"messages": []}')
        import not_installed
    """
    model.answer(["Hi"])
    assert traces(project, program(project, PYTHON, code))[0].ending == "crash"
    assert len(model.requests) == 1
