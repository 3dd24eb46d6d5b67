import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model_server import ModelServer
from tests.support.project import Project

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")

OUTSIDE_SETTINGS = (
    "OPENAI_",
    "AZURE_",
    "ANTHROPIC_",
    "EVALKIT_",
    "GITHUB_",
    "LANGCHAIN_",
    "LANGSMITH_",
    "RAY_ADDRESS",
)
TELEMETRY_OFF = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}


@pytest.fixture(autouse=True)
def isolated_environment():
    """No test sees a developer's keys or settings, or leaves its own behind."""
    before, import_path = dict(os.environ), list(sys.path)
    for name in before:
        if name.startswith(OUTSIDE_SETTINGS) and not name.startswith("EVALKIT_TEST_"):
            del os.environ[name]
    os.environ.update(TELEMETRY_OFF)
    yield
    os.environ.clear()
    os.environ.update(before)
    sys.path[:] = import_path


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
