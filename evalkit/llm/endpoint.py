"""Where a model is, and the key to it."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from evalkit.core.settings import ModelSettings, Settings

OPENAI = "https://api.openai.com/v1"
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Clients insist on a key, though local servers and replays need none.
NO_KEY = "unset"
_ACCOUNT = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    key_variable: str
    key: str = field(repr=False)
    # The user has set an address or a key. Without either, `record` mode can only replay.
    is_set: bool

    @classmethod
    def of(cls, settings: Settings, own: ModelSettings | None = None) -> "Endpoint":
        """The agent's endpoint, or that of another model, whose unset parts follow the agent's."""
        agents_url = settings.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        url = (own and own.base_url) or agents_url
        variable = (own and own.api_key_env) or settings.api_key_env
        key = os.environ.get(variable, "").strip()
        has_key = key not in ("", NO_KEY)
        return cls((url or OPENAI).rstrip("/"), variable, key or NO_KEY, is_set=bool(url or has_key))

    @cached_property
    def headers(self) -> dict[str, str]:
        """For a request of JSON, with the account that OpenAI's own client would name."""
        account = {name: value for name, variable in _ACCOUNT.items() if (value := os.environ.get(variable))}
        return {"authorization": f"Bearer {self.key}", "content-type": "application/json", **account}

    def problems(self) -> list[str]:
        """What stands in the way of a live call."""
        address = urlsplit(self.base_url)
        if address.scheme not in ("http", "https") or not address.hostname:
            return [f"the model's base URL, {self.base_url!r}, must start with http:// or https://"]
        if self.key == NO_KEY and address.hostname not in THIS_MACHINE:
            return [
                f"{self.key_variable} is not set, and a live run needs a key for {address.hostname}. Set it "
                "(to any word, if the server takes none), point OPENAI_BASE_URL at a local model, "
                "or use --mode replay"
            ]
        if not (self.key.isascii() and self.key.isprintable()):
            return [f"{self.key_variable} holds a character that no key has: copy the key again"]
        return []
