"""Model APIs that evalkit can recognise and cannot read."""

import re
from typing import Any

# Each API's name, the end of its path, and the keys of a request, of which `a|b` needs either.
# Other services have such paths too, so the body must be a model's as well.
_UNREADABLE_APIS = [
    (name, re.compile(rf"({path})/?$"), [key.split("|") for key in keys.split()])
    for name, path, keys in (
        ("the legacy Completions API", r"/(deployments|engines)/[^/]+/completions|/v1/completions", "prompt"),
        ("the legacy Completions API", r"/(completions?|complete)", "prompt model|n_predict|max_tokens"),
        ("the Assistants API", r"/threads(/[^/]+)?/runs", "assistant_id"),
        ("Ollama's native API", r"/api/(chat|generate)", "model messages|prompt"),
        ("Cohere's API", r"/v[12]/(chat|generate)", "model|chat_history|tools messages|message|prompt"),
        ("DashScope's native API", r"/aigc/(text|multimodal)-generation/generation", "input"),
        ("DashScope's native API", r"/api/v1/apps/[^/]+/completion", "input"),
        ("Qianfan's native API", r"/wenxinworkshop/chat/[^/]+", "messages"),
        ("MiniMax's native API", r"/text/chatcompletion\w*", "messages"),
        (
            "Vertex AI's rawPredict",
            r"/models/(?!count-tokens)[^/]+:(rawPredict|streamRawPredict)",
            "messages",
        ),
        ("Gemini's Interactions API", r"/v1\w*/interactions", "model|agent input"),
        (
            "Bedrock's InvokeModel",
            r"/model/(?!.*(embed|rerank|stability)).+/invoke(-with-response-stream)?",
            "messages|message|prompt|inputText",
        ),
    )
]


def may_be_unreadable(path: str) -> bool:
    return any(pattern.search(path) for _, pattern, _ in _UNREADABLE_APIS)


def unreadable_api(path: str, body: dict[str, Any]) -> str | None:
    """The name of the API, if this request is a model call through one of them."""
    for name, pattern, keys in _UNREADABLE_APIS:
        if pattern.search(path) and all(any(map(body.get, either)) for either in keys):
            return name
    return None
