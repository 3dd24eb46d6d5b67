"""The base of every type that is read from a file."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import GenerateJsonSchema


class Model(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class WithoutTitles(GenerateJsonSchema):
    """For a model's JSON Schema, in which a title would only repeat the field's name."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
