"""The HTTP client for everything that evalkit itself sends."""

import os
import ssl
import sys
import urllib.request
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from evalkit.llm.endpoint import THIS_MACHINE, Endpoint
from evalkit.llm.errors import ModelError
from evalkit.llm.request import HttpReply, HttpRequest

if TYPE_CHECKING:
    import aiohttp

# Marks evalkit's own requests, so that the hook on the agent's aiohttp sessions leaves them alone.
SENT_BY_EVALKIT = {"sent_by": "evalkit"}

_CONNECTION_HEADERS = {"host", "connection", "keep-alive", "content-length"}
_CONNECTION_HEADERS |= {"transfer-encoding", "content-encoding", "accept-encoding"}


def forwardable(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers in lower case, without those about one connection or one encoding of the body."""
    return {low: value for name, value in headers.items() if (low := name.lower()) not in _CONNECTION_HEADERS}


class HttpClient:
    """One run's aiohttp session, opened at the first request."""

    def __init__(self, timeout: float, endpoint: Endpoint) -> None:
        """Requests to `endpoint` get its query."""
        self._timeout = timeout
        self._endpoint = endpoint
        self._find_proxy = cache(_find_proxy)
        self._session: aiohttp.ClientSession | None = None

    async def fetch(
        self,
        request: HttpRequest,
        *,
        follow_redirects: bool = True,
        read: Callable[["aiohttp.ClientResponse"], Awaitable[bytes]] = lambda response: response.read(),
    ) -> HttpReply:
        """Send the request once, and `read` the reply's body. A network failure is a `ModelError`."""
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=10),
            # A cookie from one trial's reply must not reach another trial.
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        address = urlsplit(request.url)
        host = address.netloc.rpartition("@")[2]
        headers = forwardable(request.headers)
        if host != address.netloc and "authorization" in headers:
            raise ModelError(f"the URL of {host} holds a login, which cannot be sent beside a key: remove it")
        try:
            async with self._session.request(
                request.method,
                self._endpoint.add_query(request.url),
                headers=headers,
                data=request.content,
                proxy=self._find_proxy(address.scheme, host),
                ssl=self._certificates if address.scheme == "https" else True,
                allow_redirects=follow_redirects,
                trace_request_ctx=SENT_BY_EVALKIT,
            ) as response:
                return HttpReply(response.status, forwardable(response.headers), await read(response))
        except aiohttp.ClientConnectorCertificateError as error:
            raise ModelError(
                f"the certificate of {host} is not trusted ({error.certificate_error}): "
                "add its issuer to the system's certificates, or name it in SSL_CERT_FILE"
            ) from error
        except aiohttp.ClientError as error:
            cause = str(error) if isinstance(error, OSError) else type(error).__name__
            raise ModelError(f"the connection to {host} failed: {cause}", transient=True) from error
        except TimeoutError as error:
            raise ModelError(f"{host} gave no whole reply within {self._timeout:g} s") from error

    async def close(self) -> None:
        """A later request opens a new session, on whichever event loop runs then."""
        session, self._session = self._session, None
        if session:
            await session.close()

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        """The trusted certificates. On macOS, OpenSSL does not find the system's by itself."""
        if sys.platform == "darwin" and not {"SSL_CERT_FILE", "SSL_CERT_DIR"} & os.environ.keys():
            import truststore

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return ssl.create_default_context()


def _find_proxy(scheme: str, host: str) -> str | None:
    """The proxy that the environment names. aiohttp's own lookup takes a thread hop for every request."""
    if urlsplit(f"//{host}").hostname in THIS_MACHINE or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (kind := proxy.partition("://")[0].lower()) not in ("http", "https"):
        raise ModelError(
            f"the proxy for {host} is a {kind} one, which evalkit cannot use: set {scheme.upper()}_PROXY to "
            "the proxy's HTTP port, or name the host in NO_PROXY",
            fatal=True,
        )
    return proxy
