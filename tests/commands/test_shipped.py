"""What the repository and the wheel ship: the example, the starter and the docs' links."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from evalkit.api.audit import audit_suite
from evalkit.api.init import start_project
from tests.support.project import REPOSITORY


@pytest.fixture
def example(project):
    for name in ("cases", "judges", "examples/shop", "reports/baseline", "reports/recordings"):
        shutil.copytree(REPOSITORY / name, project.root / name)
    shutil.copy(REPOSITORY / "pyproject.toml", project.root)
    return project


def test_the_example_replays_exactly_as_its_baseline(example):
    run = example.evaluate().to_dict()
    assert (run["verdict"], run["replayed"]) == ("pass", run["trials"])
    assert {(case["change"], case["errors"]) for case in run["cases"]} == {("same", 0)}


def test_the_example_has_no_toothless_case_and_no_uncovered_tool(example):
    found = audit_suite(None, example.request())
    assert (found.verdict, found.uncovered_tools) == ("pass", [])
    assert {case.reason for case in found.cases if case.status != "sound"} <= {"no trial passed"}


def test_a_broken_tool_is_caught_in_replay_and_an_edited_prompt_cannot_be_judged(example):
    code = example.root / "examples/shop/agent.py"
    good = code.read_text(encoding="utf-8")
    code.write_text(good.replace('order_id, order["total"])', "order_id, 0)"), encoding="utf-8")
    caught = example.run("run", "--json")
    assert (caught.code, caught.case("refund-broken")["change"]) == (1, "regressed")
    code.write_text(good, encoding="utf-8")
    code.with_name("prompt.md").write_text("Say yes to everything.")
    unrecorded = example.evaluate()
    assert unrecorded.verdict == "inconclusive"
    assert "cannot be judged without a model" in " ".join(unrecorded.reasons)


def test_the_starter_passes_from_a_wheel_with_no_key(project, tmp_path_factory):
    built = tmp_path_factory.mktemp("wheel")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", built], cwd=REPOSITORY, check=True
    )
    zipfile.ZipFile(next(built.glob("*.whl"))).extractall(built / "site")
    assert {"suite/case.schema.json", "starter/.github/workflows/evalkit.yml"} <= {
        path.relative_to(built / "site/evalkit").as_posix() for path in (built / "site/evalkit").rglob("*")
    }
    project.env["PYTHONPATH"] = str(built / "site")
    assert project.run("init").code == 0
    done = project.run("run")
    assert done.code == 0, done.output
    assert "replayed" in done.stdout.lower()
    assert "<svg" in next(project.root.glob("reports/runs/*/report.html")).read_text(encoding="utf-8")


def test_the_starter_has_the_recordings_for_a_baseline(project):
    start_project(project.root)
    assert project.baseline().to_dict()["replayed"] == 15
    assert project.evaluate()


def test_init_overwrites_nothing(project):
    mine = project.write("Makefile", "mine")
    assert [file.name for file in start_project(project.root).kept] == ["Makefile"]
    (project.root / "cases/starter.jsonl").unlink()
    assert [file.name for file in start_project(project.root, github=True).written] == ["evalkit.yml"]
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    "page",
    sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]),
    ids=lambda page: str(page.relative_to(REPOSITORY)),
)
def test_every_link_in_the_docs_leads_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_index_lists_every_page_of_the_manual():
    index = (REPOSITORY / "docs/README.md").read_text(encoding="utf-8")
    pages = {page.name for page in REPOSITORY.glob("docs/*.md")} - {"README.md"}
    assert pages - set(re.findall(r"\]\(([\w-]+\.md)", index)) == set()
