import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.errors import UsageError
from evalkit.files.disk import read_text, write_atomically
from evalkit.files.json_records import read_json_records
from evalkit.text.jsontext import MAX_NESTING
from tests.support.values import json_values

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(content):
        path = tmp_path / "f.jsonl"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def problems_in(path):
    with pytest.raises(UsageError) as raised:
        list(read_json_records(path))
    return raised.value.problems


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (b'{"a": 1}\n{"a": 2}\n', [1, 2]),
        (BOM + b'{"a": 1}\r\n\r\n  \r\n{"a": 2}', [1, 4]),
        (b'\r{"a": 1}\r{"a": 2}\r', [2, 3]),
        (BOM + b'{"a": 1}\n' + BOM + b'{"a": 2}\n', [1, 2]),
        (b'[{"a": 1}, {"a": 2}]', [1, 1]),
        (b'\n[\n\n {"a": 1},\n {\n"a": 2}\n]\n\n', [4, 5]),
        (b'[{"a": 1},\n{"a": 2}]', [1, 2]),
        (b'{\n  "a": 1\n}\n{\n  "a": 2\n}\n', [1, 4]),
    ],
)
def test_every_layout_gives_the_same_records_with_their_lines(saved, content, lines):
    assert list(read_json_records(saved(content))) == list(zip(lines, [{"a": 1}, {"a": 2}], strict=True))


def test_a_unicode_line_separator_inside_text_does_not_end_the_line(saved):
    assert list(read_json_records(saved('{"a": "x\u2028y\x85"}\n{}'))) == [
        (1, {"a": "x\u2028y\x85"}),
        (2, {}),
    ]


def test_every_broken_line_is_listed_and_the_good_ones_still_come(saved):
    path = saved("""{"a": 1\n{"a": 2}\n{"a": 1, "a": 2}\n{"a": NaN}\n{'a': 1}\n{"a": 1e999}\n{"a": 1},\n""")
    good = []
    with pytest.raises(UsageError) as raised:
        good.extend(read_json_records(path))
    causes = {
        1: "closing bracket",
        3: "duplicate key 'a'",
        4: "NaN",
        5: "double quotes",
        6: "1e999",
        7: "comma",
    }
    assert good == [(2, {"a": 2})]
    for problem, (line, cause) in zip(raised.value.problems, causes.items(), strict=True):
        assert problem.startswith(f"f.jsonl:{line}: ") and cause in problem


@pytest.mark.parametrize(
    ("content", "line"),
    [('[\n{"a": 1},\n]', 3), ('[\n{"a": 1}\n{"a": 2}\n]', 3), ('[\n{"a": 1}\n', 2), ("[\n1\n]\n\nx", 5)],
)
def test_a_broken_array_names_the_line(saved, content, line):
    [problem] = problems_in(saved(content))
    assert problem.startswith(f"f.jsonl:{line}: not valid JSON")


@pytest.mark.parametrize(("encoding", "line"), [("gbk", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_are_refused_with_the_cure(saved, encoding, line):
    path = saved('{"a": 1}\n{"a": "杭州"}\n'.encode(encoding))
    assert problems_in(path) == (f"f.jsonl:{line}: the file is not UTF-8 text; save it as UTF-8",)


def test_nesting_is_allowed_up_to_the_limit(saved):
    def nested(depth):
        return saved("{}\n" + '{"a":' * depth + "1" + "}" * depth)

    assert len(list(read_json_records(nested(MAX_NESTING)))) == 2
    for depth in (MAX_NESTING + 1, 100_000):
        assert problems_in(nested(depth))[0].startswith("f.jsonl:2: nested deeper than the limit")


def test_a_line_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("evalkit.files.disk.MAX_LINE_CHARACTERS", 10)
    [problem] = problems_in(saved('{}\n{"a": 123}\n{"a": 1234}\n'))
    assert problem.startswith("f.jsonl:3: the line is longer than the limit of 10")


def test_a_missing_file_and_a_folder_are_usage_errors(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        read_text(tmp_path / "none")
    with pytest.raises(UsageError, match="cannot be read"):
        read_text(tmp_path)


@given(
    records=st.lists(st.dictionaries(st.text(), json_values, max_size=3), max_size=4),
    layout=st.sampled_from(["lines", "array", "indented"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    bom=st.sampled_from([b"", BOM]),
)
def test_what_json_writes_is_read_back(tmp_path_factory, records, layout, line_end, bom):
    if layout == "lines":
        text = "\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    else:
        text = json.dumps(records, indent=2 if layout == "indented" else None)
    path = tmp_path_factory.getbasetemp() / "records.json"
    path.write_bytes(bom + text.replace("\n", line_end).encode())
    assert [value for _, value in read_json_records(path)] == records


def test_an_atomic_write_keeps_the_mode_the_link_and_the_line_ends(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_atomically(link, "新\r\n")
    assert (real.read_bytes(), real.stat().st_mode & 0o777, link.is_symlink()) == (
        "新\r\n".encode(),
        0o640,
        True,
    )


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "f"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_atomically(path, "new\ud83d")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, "text")
    assert (os.read(reader, 10), pipe.is_fifo()) == (b"text", True)
    os.close(reader)
