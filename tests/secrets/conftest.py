import pytest

from evalkit import Evaluation
from evalkit.api.score import score_traces


@pytest.fixture
def written(project):
    """All that the project's files hold, below one folder."""
    return lambda folder="reports": "".join(
        path.read_text() for path in (project.root / folder).rglob("*") if path.is_file()
    )


@pytest.fixture
def score(project):
    """Score the latest run, or a folder, again."""

    def score(cases, source=None, **options):
        source = source or min((project.root / "reports/runs").iterdir())
        return Evaluation(score_traces([str(source)], project.request(None, cases, **options)))

    return score
