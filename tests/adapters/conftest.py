import os

import pytest

from tests.adapters.wires import KEY, shop


@pytest.fixture
def model(model):
    """Every client that is left to its defaults reaches this one."""
    model.answer(shop)
    os.environ.update(
        OPENAI_BASE_URL=model.url,
        OPENAI_API_KEY=KEY,
        ANTHROPIC_BASE_URL=model.url.removesuffix("/v1"),
        ANTHROPIC_API_KEY=KEY,
    )
    return model
