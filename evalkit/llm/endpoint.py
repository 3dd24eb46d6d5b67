"""Where a model is, and the key to it."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from evalkit.core.secrets import Redactor
from evalkit.core.settings import ModelSettings, Settings

OPENAI = "https://api.openai.com/v1"
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Clients insist on a key, though local servers and replays need none.
NO_KEY = "unset"
USUAL_KEY = "OPENAI_API_KEY"
ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


def usual_url() -> str:
    """Where OpenAI's own client goes if it is told nothing."""
    return (os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI).rstrip("/")


def is_same_endpoint(one: str, other: str) -> bool:
    """The path counts too, since one gateway may serve several providers."""

    def spell(url: str) -> str:
        bare = re.sub(r"(?<=://)[^/]*@|(?<=[^:]):(80|443)(?=/|$)", "", url.partition("?")[0].lower())
        return bare.replace("://localhost", "://127.0.0.1").rstrip("/").removesuffix("/v1")

    return spell(one) == spell(other)


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    # Empty where no key was set for this address.
    key_variable: str
    key: str = field(repr=False)
    # The user has set an address or a key. Without either, `record` mode can only replay.
    is_set: bool

    @classmethod
    def of(cls, settings: Settings, own: ModelSettings | None = None) -> "Endpoint":
        """The agent's endpoint, or that of another model. A key goes only where it was set for."""
        agents_url = settings.base_url or os.environ.get("OPENAI_BASE_URL", "").strip()
        url = (own and own.base_url) or agents_url
        if own and own.api_key_env is not None:
            variable = own.api_key_env
        elif is_same_endpoint(url or OPENAI, agents_url or OPENAI):
            variable = settings.api_key_env
        else:
            is_free = settings.api_key_env != USUAL_KEY
            variable = USUAL_KEY if is_free and is_same_endpoint(url, usual_url()) else ""
        key = os.environ.get(variable, "").strip()
        has_key = key not in ("", NO_KEY)
        return cls((url or OPENAI).rstrip("/"), variable, key or NO_KEY, is_set=bool(url or has_key))

    @cached_property
    def account(self) -> dict[str, str]:
        """The headers of OPENAI_ORG_ID and OPENAI_PROJECT_ID, which belong with OPENAI_API_KEY."""
        if self.key_variable != USUAL_KEY and not is_same_endpoint(self.base_url, usual_url()):
            return {}
        return {name: value for name, each in ACCOUNT_HEADERS.items() if (value := os.environ.get(each))}

    @cached_property
    def headers(self) -> dict[str, str]:
        """For a request of JSON."""
        return {"authorization": f"Bearer {self.key}", "content-type": "application/json", **self.account}

    @property
    def key_advice(self) -> str:
        return (
            f"no key is set for {urlsplit(self.base_url).hostname}, and another endpoint's is never sent "
            "there. Name the variable that holds its key: `api_key_env` beside its `base_url`, "
            "or --api-key-env"
        )

    def problems(self) -> list[str]:
        """What stands in the way of a live call."""
        address = urlsplit(self.base_url)
        if address.scheme not in ("http", "https") or not address.hostname:
            return [
                f"the model's base URL, {Redactor().text(self.base_url)!r}, must start with http:// or https://"
            ]
        if self.key == NO_KEY and address.hostname not in THIS_MACHINE:
            if not self.key_variable:
                return [self.key_advice]
            return [
                f"{self.key_variable} is not set, and a live run needs a key for {address.hostname}. Set it "
                "(to any word, if the server takes none), point OPENAI_BASE_URL at a local model, "
                "or use --mode replay"
            ]
        if not (self.key.isascii() and self.key.isprintable()):
            return [f"{self.key_variable} holds a character that no key has: copy the key again"]
        return []
