"""Each side runs its own code. Where it could not, the run must not pass."""

import json
import shutil
import sys
from itertools import product

import pytest

from evalkit.errors import UsageError
from evalkit.git import Repository, check_out
from tests.support.project import changes

PACKAGE = "from shop.words import WORD\n\ndef agent(input):\n    return WORD if input == 'a' else 'ok'\n"
SWALLOWS = """
    def agent(input):
        try:
            return open(__file__.replace("agent.py", "build/index.txt")).read() if input == "a" else "ok"
        except OSError:
            return "Sorry"
"""
# As setuptools installs a package that lies in a folder of another name.
FINDER = """
    import sys
    from importlib.util import spec_from_file_location

    class Finder:
        @staticmethod
        def find_spec(name, path=None, target=None):
            return spec_from_file_location(name, {file!r}) if name == "shop" else None

    sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize(
    ("install", "is_program"),
    [*product(["path", "finder", "copy"], [False, True]), ("link", True), ("copy elsewhere", True)],
)
def test_an_installed_package(repo, tmp_path, monkeypatch, install, is_program):
    site = tmp_path / "site"
    folder = {"finder": "lib", "copy": "python/shop"}.get(install, "src/shop")
    agent = f"cmd:{sys.executable} -m shop" if is_program else "shop:agent"
    repo.write("evalkit.toml", f'agent = "{agent}"\n')
    repo.write(f"{folder}/__init__.py", PACKAGE)
    repo.write(f"{folder}/__main__.py", "from shop import agent\nprint(agent(input()))\n")
    repo.write(f"{folder}/words.py", "WORD = 'ok'\n")
    repo.write("pyproject.toml" if install == "copy elsewhere" else "README.md", "")
    repo.commit()
    repo.write(f"{folder}/words.py", "WORD = 'no'\n")
    # An installed package is found after everything on PYTHONPATH.
    repo.env["PYTHONPATH"] = str(tmp_path / "start")
    added = {"path": repo.root / "src", "link": tmp_path / "link/src"}.get(install, site)
    (tmp_path / "link").symlink_to(repo.root)
    start = f"import sys; sys.path.append({str(added)!r})"
    if install == "finder":
        start = FINDER.format(file=str(repo.root / "lib/__init__.py"))
    elif "copy" in install:
        shutil.copytree(repo.root / folder, site / "shop")
        repo.write(site / "shop-1.dist-info/direct_url.json", json.dumps({"url": repo.root.as_uri()}))
        repo.write(site / "shop-1.dist-info/RECORD", "shop/__init__.py,,\n")
    repo.write(tmp_path / "start/sitecustomize.py", start)
    if install == "copy" or not is_program:
        monkeypatch.syspath_prepend(added)
    assert changes(repo.against(gate="exact")) == {"a": "regressed", "b": "same"}


def test_a_project_in_a_subfolder_with_an_ignored_key_and_its_own_settings(repo):
    inner = type(repo)(repo.root / "apps/shop")
    inner.write("agents.py", "import os\nold = lambda input: os.environ['WORD']\nnew = lambda input: 'no'\n")
    inner.write(".env", "WORD=ok\n")
    inner.write("evalkit.toml", 'agent = "agents.py:old"\ncases = ["../../cases"]\n')
    repo.commit()
    inner.write("evalkit.toml", 'agent = "agents.py:new"\ncases = ["../../cases"]\n')
    assert changes(inner.against(gate="exact")) == {"a": "regressed", "b": "regressed"}


@pytest.mark.parametrize(
    ("file", "text"),
    [(".env", "WORD={}\n"), ("words.py", "import os\nos.environ.setdefault('WORD', '{}')\n")],
)
def test_variables_of_one_side_do_not_reach_the_other(repo, file, text):
    repo.write(".gitignore", "reports\n")
    repo.write("words.py", "")
    repo.write("agent.py", "import os, words\nagent = lambda input: os.environ['WORD']\n")
    repo.write(file, text.format("ok"))
    repo.commit()
    repo.write(file, text.format("no"))
    assert repo.against(gate="exact").verdict == "fail"


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        ("import gone\n", "No module named 'gone'"),
        ("def agent(input):\n    raise KeyError('KEY')\n", "KeyError"),
        ("agent = lambda input: open({prompt!r}).read()\n", "it read the working tree's prompt.txt"),
        (SWALLOWS, "it needs build/index.txt"),
    ],
)
def test_an_old_side_that_cannot_run_leaves_the_verdict_open(repo, old, cause):
    new = (repo.root / "agent.py").read_text()
    repo.write("build/.gitignore", "*")
    repo.write("build/index.txt", "ok")
    repo.write("agent.py", old.format(prompt=str(repo.root / "prompt.txt")))
    repo.commit()
    repo.write("agent.py", new)
    repo.write("prompt.txt", "no")
    found = repo.against()
    assert found.verdict == "inconclusive"
    assert any("cannot run" in reason and cause in reason for reason in found.reasons)


def test_a_program_that_reads_a_new_file_of_the_working_tree_is_noticed(repo):
    rules = f"__import__('pathlib').Path({str(repo.root)!r}).glob('*.md')"
    repo.write("bot.py", f"print(''.join(rule.read_text() for rule in {rules}) or 'ok')\n")
    repo.write("evalkit.toml", f'agent = "cmd:{sys.executable} bot.py"\n')
    repo.commit()
    repo.write("rule.md", "no")
    assert "it read the working tree's rule.md" in repo.against().reasons[0]


def test_the_old_sides_key_is_masked_in_the_reason_why_it_cannot_run(repo):
    repo.write(".gitignore", "reports\n")
    repo.write(".env", "SHOP_API_KEY=an-earlier-value-1234\n")
    new = (repo.root / "agent.py").read_text()
    repo.write("agent.py", "import os\nraise ValueError('refused ' + os.environ['SHOP_API_KEY'])\n")
    repo.commit()
    repo.write(".env", "")
    repo.write("agent.py", new)
    assert "refused [redacted" in repo.against().reasons[0]


@pytest.mark.parametrize("program", ["bot", "dist/bot.py"])
def test_a_program_built_from_the_working_tree_is_not_taken_for_the_old_one(repo, program):
    repo.write(".gitignore", "bot\ndist\nreports\n")
    repo.write("evalkit.toml", f'agent = "cmd:{sys.executable} {program}"\n')
    repo.commit()
    repo.write(program, "print('no')\n")
    found = repo.against()
    assert found.verdict == "inconclusive"
    assert f"git ignores {program}" in found.reasons[0]


def test_a_branch_means_the_merge_base_and_a_tag_itself(repo):
    repo.commit()
    base = repo.git("rev-parse", "HEAD").strip()
    repo.git("branch", "change")
    repo.commit()
    repo.git("tag", "v1")
    tip = repo.git("rev-parse", "HEAD").strip()
    repo.git("checkout", "--quiet", "change")
    repo.commit()
    repository = Repository.find(repo.root / "cases")
    assert [repository.resolve(ref) for ref in ("main", "v1", tip[:8], "HEAD~1")] == [base, tip, tip, base]
    repo.git("merge", "--no-commit", "--no-ff", "main")
    assert repository.resolve("main") == tip
    for ref in ("mian", "--output=x"):
        with pytest.raises(UsageError, match="git knows no branch"):
            repository.resolve(ref)


def test_a_checkout_has_the_commits_submodules_and_workspace_packages(repo, tmp_path):
    prompts = type(repo)(tmp_path / "prompts")
    prompts.write("提示.md", "old")
    prompts.git("init", "--quiet")
    prompts.commit()
    repo.git("submodule", "--quiet", "add", str(prompts.root), "prompts")
    repo.write(".gitignore", "node_modules\n")
    repo.write(".gitattributes", "packages export-ignore\n")
    repo.write("packages/core/index.js", "old")
    repo.write("node_modules/left-pad/index.js", "library")
    (repo.root / "node_modules/@shop").mkdir()
    (repo.root / "node_modules/@shop/core").symlink_to("../../packages/core")
    repo.commit()
    repo.write("prompts/提示.md", "new")
    repo.write("packages/core/index.js", "new")
    with check_out(Repository.find(repo.root), "HEAD") as checkout:
        files = ("prompts/提示.md", "node_modules/@shop/core/index.js", "node_modules/left-pad/index.js")
        assert [(checkout.top / file).read_text() for file in files] == ["old", "old", "library"]
    assert not checkout.top.exists()
    assert (repo.root / "node_modules/left-pad/index.js").exists()
