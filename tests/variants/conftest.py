import os

import pytest

from tests.report.conftest import browser, visit  # noqa: F401 - fixtures


@pytest.fixture
def shop(project, model, monkeypatch):
    """A project on the built-in loop, which is also the current folder."""
    project.write("evalkit.toml", 'agent = "agent.py:agent"\nmodel = "good"\nretries = 0\n')
    project.write("agent.py", 'from evalkit import ToolLoop\nagent = ToolLoop("prompt.md")\n')
    project.write("prompt.md", "Be brief.\n")
    project.use(model)
    os.environ.update(project.env)
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture
def no_run_reports(monkeypatch):
    """Each variant's own report draws charts, which takes most of a test's time."""
    monkeypatch.setattr("evalkit.api.pipeline.variants.write_html", lambda view, path: None)
