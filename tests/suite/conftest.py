import pytest

from evalkit.core.case import Expect
from evalkit.errors import UsageError
from evalkit.suite import load_suite


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves one case file exactly as given, and loads it."""
    monkeypatch.chdir(tmp_path)

    def load(name, text, **defaults):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_suite([tmp_path / name], Expect(**defaults))

    return load


@pytest.fixture
def refusal(load):
    def refusal(*args, **defaults):
        with pytest.raises(UsageError) as raised:
            load(*args, **defaults)
        return list(raised.value.problems)

    return refusal
