"""The hook for urllib3, through which requests and botocore send.

It sits above http.client's, since urllib3 connects before it makes a request, which a replay must not do.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from evalkit.capture.hooks.http_client_hooks import build_request, build_response, origin_of
from evalkit.capture.hooks.intercept import intercept, may_be_model_call
from evalkit.capture.hooks.patching import Hook
from evalkit.capture.hooks.streams import OpenResponse
from evalkit.capture.trial import outside_trials
from evalkit.llm.request import HttpRequest


def hooks(urllib3: ModuleType) -> Iterator[Hook]:
    yield urllib3.HTTPConnectionPool, "urlopen", partial(_hook_urlopen, urllib3)


def _hook_urlopen(urllib3: ModuleType, urlopen: Callable[..., Any]) -> Callable[..., Any]:
    names = list(inspect.signature(urlopen).parameters)[3:]

    def open_or_intercept(pool: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        if not may_be_model_call(method, url):
            return urlopen(pool, method, url, *args, **options)
        options |= zip(names, args, strict=False)
        origin = origin_of(pool.scheme, pool.host, pool.port)
        asked = build_request(origin, url, options.get("headers") or pool.headers, options.get("body"))
        reply = intercept(asked, partial(_send, urllib3, urlopen, pool, origin, url, options))
        if reply is None:
            with outside_trials():
                return urlopen(pool, method, url, **options | {"body": asked.content})
        response = build_response(reply)
        return urllib3.HTTPResponse(
            response,
            response.getheaders(),
            response.status,
            version=response.version,
            reason=response.reason,
            original_response=response,
            preload_content=options.get("preload_content", True),
            request_method=method,
            request_url=url,
        )

    return open_or_intercept


def _send(
    urllib3: ModuleType,
    urlopen: Callable[..., Any],
    pool: Any,
    origin: str,
    target: str,
    options: dict[str, Any],
    sent: HttpRequest,
) -> OpenResponse:
    is_for_proxy = not target.startswith("/") and sent.url.startswith("http:")
    if not (is_for_proxy or sent.url.startswith(f"{origin}/")):
        # The run has moved the request to another server.
        pool = urllib3.connection_from_url(sent.url)
    target = sent.url if is_for_proxy else urllib3.util.parse_url(sent.url).request_uri
    own = {"body": sent.content, "headers": sent.headers, "chunked": False}
    response = urlopen(
        pool, "POST", target, **options | own | {"preload_content": False, "release_conn": False}
    )

    def close() -> None:
        response.close()
        response.release_conn()

    # `read1` does not wait for a full buffer. urllib3 has it since 2.2.
    if hasattr(response, "read1"):
        chunks = iter(partial(response.read1, 2**16, decode_content=True), b"")
    else:
        chunks = response.stream(2**16, decode_content=True)
    return OpenResponse(response.status, response.headers, chunks, close)
