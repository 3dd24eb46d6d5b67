"""Whatever is done to a file that people write, it is read or refused with a message that names it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.api.settings import load_settings
from evalkit.errors import UsageError
from evalkit.judge.calibration import read_calibrations
from evalkit.judge.labels import read_labels
from evalkit.judge.rubric import read_rubric

FILES = {
    "evalkit.toml": (
        'cases = ["cases"]\ntrials = 3\n[defaults]\nanswer = {"$regex" = "好"}\n[judge]\nvotes = 3\n',
        lambda path: load_settings(path.parent),
    ),
    "tone.md": (
        "# Tone\n\n<!-- why -->\n## Dimensions\n\n- 礼貌: is polite\n1. Short\n\n## Reference\n\nHi\n",
        read_rubric,
    ),
    "a.labels.jsonl": (
        '{"id": 1, "label": "是", "verdict": false}\n'
        '{"id": 2, "label": 0, "trace": {"messages": [{"role": "user", "content": "Hi"}]}}\n',
        lambda path: read_labels([path]),
    ),
    "calibration.json": (
        '{"version": 1, "judges": {"a": {"rubric": "b", "models": ["c"], "labels": 4, "kappa": 0.5}}}',
        lambda path: read_calibrations(path.parent),
    ),
}
JUNK = st.text("\"'[]{},:=#<>-.\\\n\t 0a", max_size=4).map(str.encode) | st.binary(max_size=2)


@pytest.mark.parametrize("name", FILES)
@given(at=st.integers(0, 130), cut=st.integers(0, 9), junk=JUNK)
def test_a_mangled_file_is_read_or_named(tmp_path_factory, name, at, cut, junk):
    text, read = FILES[name]
    path = tmp_path_factory.mktemp("mangled") / name
    path.write_text(text, encoding="utf-8")
    assert read(path)
    path.write_bytes(text.encode()[:at] + junk + text.encode()[at + cut :])
    try:
        read(path)
    except UsageError as error:
        assert all(name in problem for problem in error.problems)
