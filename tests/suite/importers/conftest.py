import json
from dataclasses import dataclass

import pytest

from evalkit.api.import_cases import import_cases
from evalkit.core.case import Expect
from evalkit.core.settings import Settings
from evalkit.errors import UsageError
from evalkit.suite import load_suite
from tests.support.scoring import said, score_case


@dataclass
class Imported:
    cases: list
    notes: str

    def outcome(self, trace, index=0):
        return score_case(self.cases[index], said(trace) if isinstance(trace, str) else trace).outcome


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Saves the content, unless it is None, imports the file, and loads the result."""
    monkeypatch.chdir(tmp_path)

    def imported(name, content, *mapping):
        path, out = tmp_path / name, tmp_path / "out.jsonl"
        if content is not None:
            content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        out.unlink(missing_ok=True)
        [file] = import_cases(Settings(root=tmp_path), [path], out, mapping)
        load_suite([out], Expect())
        notes = [*file.notes, *(note for case in file.cases for note in case.unconverted)]
        cases = list(map(json.loads, out.read_text("utf-8").splitlines()))
        return Imported(cases, "\n".join(f"{where}: {text}" for where, text in notes))

    return imported


@pytest.fixture
def refused(imported, tmp_path):
    def refused(*args):
        with pytest.raises(UsageError) as raised:
            imported(*args)
        assert not (tmp_path / "out.jsonl").exists()
        return str(raised.value)

    return refused
