"""Case to trace."""

from evalkit.agents.base import Agent
from evalkit.agents.fixture import load_fixture
from evalkit.agents.load import load_agent
from evalkit.agents.play import Player, case_problems
from evalkit.capture.session import Session

__all__ = ["Agent", "Player", "Session", "case_problems", "load_agent", "load_fixture"]
