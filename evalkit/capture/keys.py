"""API keys for the agent's own clients: which go where, placeholders, and errors for missing ones."""

import os
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from evalkit.capture.session import Session
from evalkit.core.settings import Settings
from evalkit.errors import Undecided
from evalkit.llm.endpoint import (
    ACCOUNT_HEADERS,
    NO_KEY,
    THIS_MACHINE,
    USUAL_KEY,
    Endpoint,
    account_headers,
    is_same_endpoint,
    usual_url,
)

AZURE_URL = "AZURE_OPENAI_ENDPOINT"
_VENDORS = {"api.openai.com": "OPENAI_API_KEY", "api.anthropic.com": "ANTHROPIC_API_KEY"}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
# What clients in Python and JavaScript send for a variable that is not set.
_NO_KEYS = ("", NO_KEY, "None", "undefined", "null")
_AZURE_KEYS = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY")
_MISSING_KEY_ERRORS = {
    "AZURE_OPENAI_API_KEY": re.compile(r"AZURE_OPENAI_API_KEY"),
    "OPENAI_API_KEY": re.compile(r"\bOPENAI_API_KEY|OpenAIError: Missing credentials"),
    "GEMINI_API_KEY": re.compile(r"GEMINI_API_KEY|No API key was provided|Missing key inputs argument"),
    "ANTHROPIC_API_KEY": re.compile(r"ANTHROPIC_API_KEY|Could not resolve authentication method"),
}


def anthropic_endpoint() -> Endpoint:
    url = os.environ.get("ANTHROPIC_BASE_URL", "").strip()
    key = _real_key("ANTHROPIC_API_KEY") or _real_key("ANTHROPIC_AUTH_TOKEN")
    base_url = (url or "https://api.anthropic.com").rstrip("/")
    return Endpoint(base_url, "ANTHROPIC_API_KEY", key or NO_KEY, is_set=bool(url or key))


def placeholder_keys(settings: Settings) -> dict[str, str]:
    """Variables to set for clients that insist on a key where none is needed, as in a replay."""
    placeholders = {}
    for variable, endpoint in (
        ("OPENAI_API_KEY", Endpoint.of(settings)),
        ("ANTHROPIC_API_KEY", anthropic_endpoint()),
    ):
        replays = settings.mode == "replay" or (settings.mode == "record" and not endpoint.is_set)
        is_local = urlsplit(endpoint.base_url).hostname in THIS_MACHINE
        # With `api_key_env`, the key is put in as the request leaves.
        has_key = endpoint.key != NO_KEY
        needed = endpoint.key_variable != variable if has_key else replays or is_local
        if needed and not os.environ.get(variable):
            placeholders[variable] = NO_KEY
    return placeholders


def keys_in(headers: Mapping[str, str]) -> set[str]:
    """The real keys in a request's headers, whose names are in lower case."""
    return {headers.get(name, "").removeprefix("Bearer").strip() for name in _KEY_HEADERS} - set(_NO_KEYS)


def azure_endpoint() -> Endpoint | None:
    url = os.environ.get(AZURE_URL, "").strip()
    return Endpoint(url, _AZURE_KEYS[0], NO_KEY, is_set=True) if url else None


def is_azure(endpoint: Endpoint) -> bool:
    """Whether the endpoint is Azure's, so that Azure's key may be sent there."""
    address, azure = urlsplit(endpoint.base_url), azure_endpoint()
    return bool(
        re.search(r"\.azure(-api)?\.(com|net|cn|us)$", address.hostname or "")
        or re.match(r"/openai($|/deployments/)", address.path)
        or (azure and urlsplit(azure.base_url).netloc == address.netloc)
    )


def carries_azure_key(headers: Mapping[str, str], endpoint: Endpoint) -> bool:
    """Whether the headers hold Azure's key. One that was also set for `endpoint` does not count."""
    return not (keys_in(headers) - {endpoint.key}).isdisjoint(map(_real_key, _AZURE_KEYS))


def with_key_for(endpoint: Endpoint, headers: Mapping[str, str]) -> dict[str, str]:
    """The headers of a request that evalkit sends to the run's endpoint, wherever its client meant it to go.

    A key of the client's own stays, unless the run has moved the endpoint and said which key goes there.
    Azure's key stays only on its way to Azure.
    """
    usual = _real_key(USUAL_KEY)
    is_usual = usual is not None and headers.get("authorization") == f"Bearer {usual}"
    is_foreign = endpoint.key_variable != USUAL_KEY and not is_same_endpoint(endpoint.base_url, usual_url())
    is_foreign |= carries_azure_key(headers, endpoint) and not is_azure(endpoint)
    if not (is_foreign or is_usual) and (keys_in(headers) or endpoint.key == NO_KEY):
        return dict(headers)
    dropped = (*_KEY_HEADERS, *ACCOUNT_HEADERS, *account_headers()) if is_foreign else ()
    kept = {name: value for name, value in headers.items() if name not in dropped}
    return kept | {"authorization": f"Bearer {endpoint.key}"}


def missing_key_variable(url: str, headers: Mapping[str, str]) -> str | None:
    """The variable to set, if the request goes to OpenAI or Anthropic without a key."""
    return None if keys_in(headers) else _VENDORS.get(urlsplit(url).hostname or "")


def refuse_if_about_a_key(error: str, environment: Mapping[str, str], session: Session) -> None:
    """End the run as bad usage if the agent's error says that its client has no key."""
    for variable, pattern in _MISSING_KEY_ERRORS.items():
        if not environment.get(variable) and pattern.search(error):
            raise refuse_missing_key(variable, session)


def refuse_missing_key(variable: str, session: Session) -> Undecided:
    """`refuse_run`, for a key that is not set."""
    if variable not in _VENDORS.values():
        return refuse_run(session, f"{variable} is not set. Set it (to any word, for a replay)")
    base_url = variable.replace("API_KEY", "BASE_URL")
    problem = (
        f"{variable} is not set, and the agent needs it for a live run. Set it (to any word, if the server "
        f"takes none), point {base_url} at a local model, or use --mode replay"
    )
    return refuse_run(session, problem)


def refuse_run(session: Session, problem: str) -> Undecided:
    """End the run as bad usage, and return the error that ends this trial."""
    session.misuse = [problem]
    return Undecided(problem)


def _real_key(variable: str) -> str | None:
    key = os.environ.get(variable, "").strip()
    return None if key in ("", NO_KEY) else key
