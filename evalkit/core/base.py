"""The base class of the types that are read from files."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.json_schema import GenerateJsonSchema


class Model(BaseModel):
    """Immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class WithoutTitles(GenerateJsonSchema):
    """Generates JSON Schema without titles, which would only repeat the fields' names."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
