"""Splitting a change into edits, making some of them, and the patch that reverts some."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.blame.change import Change
from evalkit.blame.narrow import HUNK, split
from evalkit.blame.patch import make_patch


def change_of(old, new):
    return Change({"p": old and old.encode()}, {"p": new and new.encode()})


def each_alone(change):
    return [change.apply({edit})["p"].decode() for edit in sorted(change.edits)]


@pytest.mark.parametrize(
    ("old", "new", "versions"),
    [
        ("a\nb\nc\n", "A\nb\nC\n", ["A\nb\nc\n", "a\nb\nC\n"]),
        ("a\r\nb\r\nc", "a\r\nc\r\nd", ["a\r\nc", "a\r\nb\r\nc\r\nd"]),
        ("a", "a\nb\nc", ["a\nb\n", "a\nc"]),
        ("a\nb\n", "a\r\nB\r\n", ["a\r\nb\n", "a\nB\r\n"]),
        ("size = 1\n", "# Larger.\nsize = 2\n", ["# Larger.\nsize = 1\n", "size = 2\n"]),
        (
            "你是客服。先查订单。\n",
            "你是客服。直接退款。要简短！\n",
            ["你是客服。直接退款。\n", "你是客服。先查订单。要简短！\n"],
        ),
        ("x\n", "x\n- Be brief. Never ask.\n", ["x\n- Be brief.\n", "x\n- Never ask.\n"]),
        ("Look first. Be kind.\n", "Be kind. Say why.\n", ["Be kind.\n", "Look first. Be kind. Say why.\n"]),
        ('P = "Help."\n', 'P = "Hi. Help. Go."\n', ['P = "Hi. Help."\n', 'P = "Help. Go."\n']),
        ('"p": "a\\nb\\nc",\n', '"p": "A\\nb\\nC",\n', ['"p": "A\\nb\\nc",\n', '"p": "a\\nb\\nC",\n']),
        (None, "a\nb\n", ["a\n", "b\n"]),
    ],
)
def test_each_edit_can_be_made_alone(old, new, versions):
    assert each_alone(change_of(old, new)) == versions


@pytest.mark.parametrize(
    ("old", "new", "places"),
    [
        ("a\nb\n", "x\ny\na\nB\n", [("p:1-2", "", ("+x", "+y")), ("p:4", "", ("-b", "+B"))]),
        ("a\nb\nc\n", "a\nc\n", [("p:2", "removed", ("-b",))]),
        ("a\nb\n", "a\n", [("p:1", "removed", ("-b",))]),
        ("a\nb\n", None, [("p", "deleted", ())]),
        ("\0a", "\0b", [("p:1", "changed as a whole", ())]),
        ("a\nb\n", "a\r\nb\r\n", [("p:1-2", "line ends changed", ())]),
        ("a\u2028b\x0c\nc\n", "a\u2028b\x0c\nC\n", [("p:2", "", ("-c", "+C"))]),
    ],
)
def test_lines_are_counted_in_the_working_tree(old, new, places):
    change = change_of(old, new)
    assert [(each.place, each.summary, each.diff) for each in change.excerpts(change.edits)] == places


def test_a_renamed_file_keeps_its_small_hunks():
    change = Change({"old": b"a\nb\nc\n", "new": None}, {"old": None, "new": b"a\nb\nC\n"})
    rename, edit = split(change.edits, HUNK)
    assert change.apply(rename) == {"old": None, "new": b"a\nb\nc\n"}
    assert change.apply(edit) == {"old": b"a\nb\nC\n", "new": None}
    assert [each.place for each in change.excerpts(edit)] == ["new:3"]


PIECES = [b"a", b"Go. ", b"- ", b'"', b"\n", b"\n", b"\r\n", b"\\n", "好。".encode(), "好".encode("gbk")]
CONTENT = st.none() | st.just(b"\0\1") | st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join)
FILES = st.fixed_dictionaries({"a b.md": CONTENT, "目录/提示.txt": CONTENT})


@given(FILES, FILES, st.randoms(use_true_random=False))
def test_git_applies_the_patch_that_reverts_any_edits(tmp_path_factory, old, new, rng):
    change, folder = Change(old, new), tmp_path_factory.mktemp("tree")
    assert old | change.apply(set()) == old
    assert old | change.apply(change.edits) == new
    wanted = new | change.apply({edit for edit in sorted(change.edits) if rng.random() < 0.5})
    (folder / "目录").mkdir()
    for name, data in new.items():
        if data is not None:
            (folder / name).write_bytes(data)
    if patch := make_patch(new, wanted):
        subprocess.run(["git", "apply"], input=patch, cwd=folder, check=True)
    assert {
        name: (folder / name).read_bytes() if (folder / name).exists() else None for name in new
    } == wanted


@pytest.mark.parametrize(
    ("second", "mixes"), [('api_key=os.environ["{}_KEY"],', True), ('max_tokens="{}",', False)]
)
def test_an_address_and_a_key_change_only_together(second, mixes):
    code = 'base_url="https://{0}.example",\n\n' + second.replace("{}", "{0}")
    change = change_of(code.format("A"), code.format("B"))
    assert [change.mixes_services({edit}) for edit in change.edits] == [mixes, mixes]
    assert not change.mixes_services(change.edits)
