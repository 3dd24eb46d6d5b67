"""The base of every type that is read from a file."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
