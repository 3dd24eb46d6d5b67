"""A model that evalkit itself talks to: a judge or a simulated user."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from evalkit.core.jsontext import to_json
from evalkit.core.message import Message
from evalkit.core.settings import ModelSettings
from evalkit.llm.endpoint import Endpoint
from evalkit.llm.request import ModelRequest

if TYPE_CHECKING:
    from evalkit.llm.gateway import Gateway


class ChatModel:
    def __init__(self, gateway: "Gateway", own: ModelSettings, role: str) -> None:
        self.name = own.model or gateway.settings.model or ""
        self._gateway = gateway
        self._params = own.params
        self._role = role
        self._endpoint = Endpoint.of(gateway.settings, own)

    def problems(self) -> list[str]:
        how = "set `model` under [user]" if self._role == "user" else "give --judge-model"
        who = "simulated user" if self._role == "user" else self._role
        unnamed = [] if self.name else [f"the {who} has no model: {how}"]
        return unnamed + self._gateway.problems(self._endpoint)

    async def complete(
        self,
        messages: list[dict[str, Any]],
        *,
        trial: int,
        recorded_as: Any = None,
        keep: Callable[[Message], bool] | None = None,
        **fields: Any,
    ) -> Message:
        """`recorded_as` stands for `fields` in the recording's key, where they vary with the endpoint."""
        asked = {"model": self.name, "messages": messages, **self._params}
        body = fields | asked
        request = ModelRequest(
            protocol="chat",
            url=self._endpoint.add_query(f"{self._endpoint.base_url}/chat/completions"),
            headers=self._endpoint.headers,
            body=body,
            content=to_json(body).encode(),
            role=self._role.replace(" ", "-"),
            trial=trial,
            identity=[asked, fields if recorded_as is None else recorded_as],
            endpoint_is_set=self._endpoint.is_set,
            keep=keep,
        )
        return (await self._gateway.send(request)).message
