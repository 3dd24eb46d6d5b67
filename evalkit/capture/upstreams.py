"""Where the proxy sends a program's requests, and with which key."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from evalkit.capture.keys import (
    AZURE_URL,
    anthropic_endpoint,
    azure_endpoint,
    carries_azure_key,
    is_azure,
    keys_in,
    refuse_run,
    with_key_for,
)
from evalkit.capture.session import Session
from evalkit.llm import ModelError
from evalkit.llm.endpoint import NO_KEY, USUAL_KEY, Endpoint

# Node's `AzureOpenAI` reads OPENAI_BASE_URL too, and says this if it is also given an endpoint.
AZURE_CONFLICT = "baseURL and endpoint are mutually exclusive"
TWO_CLIENTS = (
    "AzureOpenAI refuses an `endpoint` beside OPENAI_BASE_URL, through which the program's other calls are "
    f"seen. Leave `endpoint` out: the client finds it in {AZURE_URL}"
)


def upstreams(session: Session) -> dict[str, Endpoint]:
    """By variable. One that the user names leads where it did before, or else to the run's own endpoint."""
    named = {
        name: Endpoint(url.rstrip("/"), name, NO_KEY, is_set=True)
        if (url := os.environ.get(name, "").strip())
        else session.endpoint
        for name in session.settings.command.base_url_env
    }
    usual = {"OPENAI_BASE_URL": session.endpoint, "ANTHROPIC_BASE_URL": anthropic_endpoint()}
    return named | usual | ({AZURE_URL: azure} if (azure := azure_endpoint()) else {})


def without_openai(environment: Mapping[str, str]) -> dict[str, str]:
    """The key goes with the address, or an OpenAI client in the program would make its calls unseen."""
    kept = {name: value for name, value in environment.items() if name != "OPENAI_BASE_URL"}
    # Empty and not absent, so that dotenv does not put it back.
    return kept | {USUAL_KEY: ""}


def url_under(upstream: Endpoint, path: str, query: str) -> str | None:
    """None for a path that does not lie under the upstream's base URL."""
    base = urlsplit(upstream.base_url)
    climbs = ".." in path.lower().replace("%2e", ".").split("/")
    if climbs or not f"{path}/".startswith(f"{base.path.rstrip('/')}/"):
        return None
    # Anthropic's own clients add /v1 to the base URL, and the AI SDK expects to find it there.
    if upstream.key_variable == "ANTHROPIC_API_KEY" and not base.path and not path.startswith("/v1/"):
        path = f"/v1{path}"
    return base._replace(path=path, query=query).geturl()


def destination(
    upstream: Endpoint, url: str, headers: Mapping[str, str], session: Session
) -> tuple[str, Mapping[str, str]]:
    """The URL and the headers to send. Raises ModelError for a call to Azure that has nowhere to go."""
    if upstream is not session.endpoint:
        return url, headers
    address, base, azure = urlsplit(url), urlsplit(upstream.base_url), azure_endpoint()
    # Node's `AzureOpenAI` prefers OPENAI_BASE_URL to its own variable.
    is_azures_client = "api-version=" in address.query
    path = address.path.removeprefix(base.path).removeprefix("/openai")
    if azure and is_azures_client and (path.startswith("/deployments/") or not is_azure(upstream)):
        return f"{azure.base_url.rstrip('/')}/openai{path}?{address.query}", headers
    has_other_key = bool(keys_in(headers) - {upstream.key})
    is_for_azure = (is_azures_client and has_other_key) or carries_azure_key(headers, upstream)
    if is_for_azure and not is_azure(upstream) and session.settings.mode != "replay":
        problem = (
            f"the program made a call for Azure through the base URL of {base.hostname}, and its key is "
            f"not sent there. Set {AZURE_URL}, and have the program take its address from that"
        )
        raise ModelError(str(refuse_run(session, problem)))
    return url, with_key_for(upstream, headers)
