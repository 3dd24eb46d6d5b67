"""Calls an agent of each kind."""

from evalkit.agents.base import Agent
from evalkit.agents.fixture import load_fixture
from evalkit.agents.load import load_agent

__all__ = ["Agent", "load_agent", "load_fixture"]
