"""The retrieval example, and the guide that is written around it."""

import re
import shutil
import textwrap

from tests.support.claims import conversation, marked
from tests.support.project import REPOSITORY, outcomes

GUIDE = (REPOSITORY / "docs/retrieval.md").read_text(encoding="utf-8")
EXAMPLE = REPOSITORY / "examples/retrieval"


def test_the_example_runs_from_its_recordings(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))
    evaluation = project.evaluate()
    assert outcomes(evaluation) == {
        "return-window": "F",
        "express": "P",
        "claim": "P",
        "not-in-the-pages": "P",
    }
    for case in evaluation.to_dict()["cases"]:
        assert case["dimensions"]["hallucination"] == ("warn" if case["id"] == "not-in-the-pages" else "pass")
        assert case["metrics"] == {"retrieval_recall": 1, "retrieval_precision": 0.5}


def test_the_guide_shows_the_example_and_true_findings():
    code = textwrap.dedent(re.search(r"```python\n(.*?)\n *```", GUIDE, re.DOTALL)[1])
    assert code in (EXAMPLE / "agent.py").read_text(encoding="utf-8")
    section = GUIDE.partition("## Check the answer")[2]
    documents = "\n".join(re.findall(r"`(\[\d\] .*?)`", section))
    rows = re.findall(r"^\| (.*?) \| `(\w+)`", section, re.MULTILINE)
    assert len(rows) == 5
    for answer, check in rows:
        assert [name for name, _ in marked(conversation(answer, user=documents))] == [check]
