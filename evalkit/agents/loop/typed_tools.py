"""A typed Python function as a tool: its definition for the model, and its arguments checked by pydantic."""

import inspect
from collections.abc import Callable
from typing import Any, Protocol, get_type_hints

from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo

from evalkit.capture.context import context_of
from evalkit.capture.tool_decorator import unwatched
from evalkit.capture.trial import Trial
from evalkit.core.model import WithoutTitles


class Tool(Protocol):
    name: str
    # `name`, `description` and `parameters`.
    definition: dict[str, Any]

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments as `run` takes them. A ValueError says to the model what is wrong."""

    async def run(self, args: dict[str, Any], trial: Trial) -> Any: ...


class FunctionTool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        if not (self.name.isascii() and self.name.isidentifier() and len(self.name) <= 64):
            raise ValueError(f"providers refuse the tool name {self.name!r}: use up to 64 ASCII letters")
        self._function = unwatched(function)
        parameters = dict(inspect.signature(function).parameters)
        self._takes_ctx = parameters.pop("ctx", None) is not None
        hints = get_type_hints(function, include_extras=True)
        # Fields go by their aliases, since pydantic keeps names such as `schema` and `copy` for itself.
        fields: dict[str, Any] = {
            f"argument_{name}": (hints.get(name, Any), _field(parameter))
            for name, parameter in parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }
        self._arguments = create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = self._arguments.model_json_schema(schema_generator=WithoutTitles)
        del schema["title"]
        self.definition = {
            "name": self.name,
            "description": inspect.getdoc(function) or "",
            "parameters": schema,
        }

    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        try:
            checked = self._arguments.model_validate(args)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ValueError(f"bad arguments: {'; '.join(faults)}") from None
        return {name.removeprefix("argument_"): value for name, value in checked}

    async def run(self, args: dict[str, Any], trial: Trial) -> Any:
        context = {"ctx": context_of(trial)} if self._takes_ctx else {}
        return await trial.lane.call(self._function, **args, **context)


def _field(parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.default, FieldInfo):
        raise TypeError(
            f"write {parameter.name!r} as Annotated[type, Field(…)], not with Field as its default"
        )
    return Field(... if parameter.default is parameter.empty else parameter.default, alias=parameter.name)
