"""A model's address, and the key and headers that may be sent there."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import urlsplit

from evalkit.core.settings import ModelSettings, Settings
from evalkit.secrets import Redactor
from evalkit.secrets.placeholders import unnumber
from evalkit.text.jsontext import digest

OPENAI = "https://api.openai.com/v1"
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Clients insist on a key, though local servers and replays need none.
NO_KEY = "unset"
USUAL_KEY = "OPENAI_API_KEY"
ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}

_DEFAULT_HOSTS = {"api.openai.com": "OPENAI_BASE_URL", "api.anthropic.com": "ANTHROPIC_BASE_URL"}
_OPERATION = re.compile(r"(/v1)?/(chat/completions|responses|messages)$")
_PLAIN_SEGMENT = re.compile(r"[a-z-]{0,20}|v\d\w{0,6}")


def usual_url() -> str:
    """The base URL that OpenAI's own client uses by default."""
    return (os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI).rstrip("/")


def account_headers() -> dict[str, str]:
    """The headers that OpenAI's client takes from the environment. They go only where its key does."""
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    custom = {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
    return {name: value for name, each in ACCOUNT_HEADERS.items() if (value := os.environ.get(each))} | custom


def is_same_endpoint(one: str, other: str) -> bool:
    """Compare two base URLs. The path counts too, since one host may serve several providers."""
    return _normalize(one).removesuffix("/v1") == _normalize(other).removesuffix("/v1")


def endpoint_name(url: str, redactor: Redactor) -> str:
    """A request's host and path as a recording stores them: no login, no query, and ids as digests."""
    host, *path = (
        _OPERATION.sub("", _normalize(unnumber(redactor.mask_text(url)))).split("://")[-1].split("/")
    )
    return "/".join([host, *(each if _PLAIN_SEGMENT.fullmatch(each) else digest(each)[:8] for each in path)])


def is_default_address(url: str, settings: Settings) -> bool:
    """Whether a request goes to its client's own vendor only because no address is set."""
    variable = _DEFAULT_HOSTS.get(urlsplit(url).hostname or "")
    return bool(variable and not os.environ.get(variable, "").strip() and not settings.base_url)


def _normalize(url: str) -> str:
    bare = re.sub(r"(?<=://)[^/]*@|(?<=[^:]):(80|443)(?=/|$)", "", url.partition("?")[0].lower())
    return bare.replace("://localhost", "://127.0.0.1").rstrip("/")


@dataclass(frozen=True)
class Endpoint:
    # Without its query, so that a path can follow.
    base_url: str
    # Empty where no key was set for this address.
    key_variable: str
    key: str = field(repr=False)
    # The user has set an address or a key. Without either, `record` mode can only replay.
    is_set: bool
    # Such as Azure's `api-version=…`.
    query: str = field(default="", repr=False)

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
        base_url, _, query = (url or OPENAI).partition("?")
        return cls(base_url.rstrip("/"), variable, key or NO_KEY, bool(url or has_key), query)

    def add_query(self, url: str) -> str:
        """Add the endpoint's query parameters to a URL under it, unless the URL has them."""
        path, _, query = url.partition("?")
        if not (self.query and f"{path}/".startswith(f"{self.base_url}/")):
            return url
        own = query.split("&") if query else []
        names = {pair.partition("=")[0] for pair in own}
        further = [pair for pair in self.query.split("&") if pair.partition("=")[0] not in names]
        return f"{path}?{'&'.join(own + further)}"

    @cached_property
    def account(self) -> dict[str, str]:
        """The `account_headers`, if they may be sent to this endpoint."""
        if self.key_variable != USUAL_KEY and not is_same_endpoint(self.base_url, usual_url()):
            return {}
        return account_headers()

    @cached_property
    def headers(self) -> dict[str, str]:
        """The headers of a JSON request to this endpoint."""
        return {"authorization": f"Bearer {self.key}", "content-type": "application/json", **self.account}

    @cached_property
    def problems(self) -> list[str]:
        """What would stop a live call."""
        address = urlsplit(self.base_url)
        if address.scheme not in ("http", "https") or not address.hostname:
            return [
                f"the model's base URL, {Redactor().mask_text(self.base_url)!r}, must start with http:// or https://"
            ]
        if self.key == NO_KEY and address.hostname not in THIS_MACHINE:
            if not self.key_variable:
                return [
                    f"no key is set for {address.hostname}, and another endpoint's is never sent there. Name "
                    "the variable that holds its key: `api_key_env` beside its `base_url`, or --api-key-env"
                ]
            return [
                f"{self.key_variable} is not set, and a live run needs a key for {address.hostname}. Set it "
                "(to any word, if the server takes none), point OPENAI_BASE_URL at a local model, "
                "or use --mode replay"
            ]
        if not (self.key.isascii() and self.key.isprintable()):
            return [f"{self.key_variable} holds a character that no key has: copy the key again"]
        return []
