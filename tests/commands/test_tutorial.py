"""Follows docs/tutorial.md: saves its files, types its commands and checks what they print."""

import os
import re
import shlex
import subprocess

from tests.support.model_server import call
from tests.support.project import COMMAND, REPOSITORY

PAGE = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE)
END_OF_OUTPUT = "@exit-code:"
GIT_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "Reader" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "reader@example.com" for who in ("AUTHOR", "COMMITTER")},
}


def obedient_model(request):
    """Looks the order up, and refunds it where the prompt allows."""
    prompt, question, *later = request["messages"]
    order = re.search(r"A-\d+", question["content"])[0]
    if not later:
        return call("get_order", order_id=order)
    status = later[-1]["content"]
    if status == "refunded":
        return f"I have refunded order {order}."
    if "Refund" not in question["content"]:
        return f"Order {order} has {status}."
    if status == "delivered" or "delivered or not" in prompt["content"]:
        return call("refund", order_id=order)
    return f"Order {order} has not arrived, so I cannot refund it yet."


def script(model_url):
    """The page as one shell script, whose model is at `model_url`; and each command with its shown output."""
    lines, commands = [f'evalkit() {{ {shlex.join(COMMAND)} "$@"; }}'], []
    for language, file, text in BLOCKS:
        if file:
            saved = re.sub(r"(?<=OPENAI_BASE_URL=).*", model_url, text)
            lines.append(f"printf %s {shlex.quote(saved)} > {file}")
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                # `(exit $code)` puts back the exit code, for a following `echo $?`.
                lines.append(f"{command}\ncode=$?; echo {END_OF_OUTPUT}$code; (exit $code)")
                commands.append((command, shown))
        else:
            assert text.startswith("pip install "), "only the installation is not run"
    return "\n".join(lines), commands


def as_pattern(shown):
    """`…` stands for any text, and spacing does not count."""
    return ".*".join(re.escape("".join(part.split())) for part in shown.split("…"))


def test_each_command_prints_what_the_page_shows(tmp_path, model):
    model.answer(obedient_model)
    text, commands = script(model.url)
    environment = os.environ | GIT_ENVIRONMENT | {"COLUMNS": "120"}
    done = subprocess.run(
        ["sh", "-c", text], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", timeout=600
    )
    results = re.findall(f"(.*?){END_OF_OUTPUT}(\\d+)\n", done.stdout, re.DOTALL)
    for (command, shown), (printed, code) in zip(commands, results, strict=True):
        assert int(code) == (1 if "FAIL: " in shown else 0), f"{command}\n{printed}\n{done.stderr}"
        assert re.fullmatch(as_pattern(shown), "".join(printed.split())), f"{command}\n{printed}"
