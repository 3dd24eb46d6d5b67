"""Small files that would take without end, and large ones that must still load."""

import os

import pytest

from evalkit.api.settings import load_settings
from evalkit.core.case import Expect
from evalkit.errors import UsageError
from evalkit.suite import load_suite, make_suite
from tests.support.project import case

# The last stands for about 600,000 values.
LADDER = "&l0 [1, 1, 1, 1, 1, 1, 1, 1, 1], " + ", ".join(f"&l{n + 1} [{f'*l{n}, ' * 9}]" for n in range(5))


def yaml_case(name, metadata):
    return f"{{id: {name}, input: x, expect: {{answer: x}}, metadata: {metadata}}}\n"


@pytest.mark.parametrize("between", ["- ", "---\n"])
@pytest.mark.parametrize(
    ("anchors", "use"),
    [
        (f"[{LADDER}]", "*l5"),
        (f"&m {{a: [{LADDER}]}}", "{<<: *m}"),
        ("&s " + "好" * 9_000, f"[{'*s,' * 500}]"),
    ],
    ids=["lists", "merges", "text"],
)
def test_aliases_are_counted_over_the_whole_file(refusal, anchors, use, between):
    cases = [yaml_case("first", anchors), *(yaml_case(f"c{n}", use) for n in range(100))]
    [found] = refusal("c.yaml", "".join(between + each for each in cases))
    assert "aliases make the suite larger than its limit" in found


def test_aliases_are_counted_over_all_files(project):
    for name in "ab":
        project.write(f"{name}.yaml", yaml_case(name, f"[{LADDER}]"))
    with pytest.raises(UsageError, match=r"^\S*b.yaml:1: aliases make the suite larger"):
        load_suite([project.root], Expect())


def test_many_cases_may_share_a_large_anchor(load):
    cases = [yaml_case("first", "&s " + "x" * 50_000), *(yaml_case(f"c{n}", "*s") for n in range(1_000))]
    assert len(load("c.yaml", "".join(f"- {each}" for each in cases)).cases[1_000].metadata) == 50_000


def test_the_first_merge_and_then_the_own_key_wins(load):
    [only] = load("c.yaml", yaml_case("a", "{<<: [{a: 1, b: 1}, {c: 2, a: 2}], b: 3}")).cases
    assert list(only.metadata.items()) == [("c", 2), ("a", 1), ("b", 3)]


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("c.yaml", yaml_case("a", f"[&a {'[' * 60}{']' * 60}, {'[' * 60}*a{']' * 60}]"), "1: nested deeper"),
        ("c.yaml", 'id: "\\UFFFFFFFF"', "1: not valid YAML"),
        ("c.csv", f"id,input,metadata{'.a' * 5_000}\na,b,c\n", "1: a column's name is nested deeper"),
        ("c.csv", f"id,input,metadata{'.a' * 60}\na,b,{'[' * 60}{']' * 60}\n", "2: nested deeper"),
    ],
    ids=range(4),
)
def test_a_case_file_past_a_limit_is_refused(refusal, name, text, problem):
    [found] = refusal(name, text)
    assert found.startswith(f"{name}:{problem}")


def test_a_case_in_code_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(UsageError, match=r"cases\[0\]: nested deeper"):
        make_suite([case("a", endless)], Expect())


def test_links_back_to_a_folder_are_followed_once(project):
    project.cases(case("a"))
    for name in ("here", "again"):
        (project.root / "cases" / name).symlink_to(".")
    assert len(load_suite([project.root / "cases"], Expect()).cases) == 1


def test_a_folder_that_cannot_be_listed_is_not_passed_over(project, monkeypatch):
    project.cases(case("a"))
    locked = project.cases(case("b"), name="cases/locked/b.jsonl").parent
    scandir = os.scandir

    def scandir_as_a_user(folder):
        """Permissions do not bind root, who runs the tests in a container."""
        if str(folder) == str(locked):
            raise PermissionError(13, "Permission denied", folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", scandir_as_a_user)
    with pytest.raises(UsageError, match="locked: cannot be read: Permission denied"):
        load_suite([project.root / "cases"], Expect())


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("evalkit.toml", "trials = 1\n" + "a." * 50_000 + "a = 1", "2: nested deeper"),
        ("evalkit.toml", "[" + '"a" . ' * 50_000 + "a]", "1: nested deeper"),
        ("evalkit.toml", "params = {seed = 0x" + "f" * 5_000 + "}", "4300 digits"),
        (".env", "V0=xx\n" + "".join(f"V{n + 1}=${{V{n}}}${{V{n}:-x}}\n" for n in range(50)), "longer than"),
    ],
    ids=range(4),
)
def test_settings_past_a_limit_are_refused(project, name, text, problem):
    project.write(name, text)
    with pytest.raises(UsageError, match=f"{name}:.*{problem}"):
        load_settings(project.root)


def test_a_dotenv_value_may_name_another(project):
    project.write(".env", "FAMILY=qwen\nEVALKIT_MODEL=${FAMILY}-max\n")
    assert load_settings(project.root).model == "qwen-max"
