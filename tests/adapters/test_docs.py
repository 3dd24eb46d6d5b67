"""Each command of docs/agents.md, on the files that the page gives."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit.traces import read_request
from tests.adapters.wires import KEY, protocol_of, reply
from tests.support.project import REPOSITORY

PAGE = (REPOSITORY / "docs/agents.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', PAGE, re.DOTALL | re.MULTILINE))
COMMANDS = re.findall(r"^evalkit run (.+)$", PAGE, re.MULTILINE)
LOOKUP = "get_order", {"order_id": "A-1002"}


def helpful_model(request):
    if "question" in request:
        steps = [
            {"role": "assistant", "tool_calls": [{"name": LOOKUP[0], "args": LOOKUP[1]}]},
            {"role": "tool", "content": "shipped"},
        ]
        return {"data": {"text": "It has shipped.", "steps": steps}}
    read = read_request(protocol_of(request), request)
    if "shipped" in read.messages[-1].text:
        return reply(request, "It has shipped.")
    offered = read.tools[0]["function"]["name"]
    return reply(request, tool=LOOKUP if offered == LOOKUP[0] else (offered, {}))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_kind_of_agent_gets_to_a_passing_report(project, model, command):
    if "cmd:node" in command and not shutil.which("node"):
        pytest.skip("no node")
    for name, text in FILES.items():
        project.write(name, text)
    for link in re.findall(r"\]\(\.\./(examples/.+?)\)", PAGE):
        shutil.copy(REPOSITORY / link, project.root)
    model.answer(helpful_model)
    os.environ.update(SHOP_TOKEN=KEY, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    words = shlex.split(command.replace("http://localhost:8000", model.url))
    options = {flag.removeprefix("--"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    evaluation = evalkit.evaluate(root=project.root, **options)
    assert evaluation, evaluation.trace("order-status")
    assert evaluation.report.is_file()
