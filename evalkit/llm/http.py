"""The connections of one run."""

import os
import ssl
import sys
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache, cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from evalkit.llm.endpoint import THIS_MACHINE, Endpoint
from evalkit.llm.errors import ModelError
from evalkit.llm.request import HttpReply

if TYPE_CHECKING:
    import aiohttp

# These describe one connection or one encoding of the body, so they are not handed on.
_NOT_HANDED_ON = frozenset(
    (
        "host",
        "connection",
        "keep-alive",
        "content-length",
        "transfer-encoding",
        "content-encoding",
        "accept-encoding",
    )
)


def end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower() not in _NOT_HANDED_ON}


class Connections:
    def __init__(self, timeout: float, endpoint: Endpoint) -> None:
        """Requests to `endpoint` get its query."""
        self._timeout = timeout
        self._endpoint = endpoint
        self._proxy_for = cache(_proxy_for)
        self._session: aiohttp.ClientSession | None = None

    async def fetch(
        self,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        method: str = "POST",
        *,
        follow: bool = True,
    ) -> HttpReply:
        async with self.open(url, headers, content, method, follow=follow) as response:
            return HttpReply(response.status, end_to_end(response.headers), await response.read())

    @asynccontextmanager
    async def open(
        self,
        url: str,
        headers: Mapping[str, str],
        content: bytes,
        method: str = "POST",
        *,
        follow: bool = True,
    ) -> AsyncIterator["aiohttp.ClientResponse"]:
        """A response whose body is still to be read. A fault of the network is a `ModelError`.

        `follow` is whether to follow a redirect.
        """
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=10),
            # A cookie from one trial's reply must not reach another trial.
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        address = urlsplit(url)
        host = address.netloc.rpartition("@")[2]
        headers = end_to_end(headers)
        if host != address.netloc and "authorization" in headers:
            raise ModelError(f"the URL of {host} holds a login, which cannot be sent beside a key: remove it")
        try:
            async with self._session.request(
                method,
                self._endpoint.add_query(url),
                headers=headers,
                data=content,
                proxy=self._proxy_for(address.scheme, host),
                ssl=self._certificates if address.scheme == "https" else True,
                allow_redirects=follow,
            ) as response:
                yield response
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
        if self._session:
            await self._session.close()

    @cached_property
    def _certificates(self) -> ssl.SSLContext:
        """OpenSSL reads the two variables, and the system's store on Linux and Windows but not on macOS."""
        if sys.platform == "darwin" and not {"SSL_CERT_FILE", "SSL_CERT_DIR"} & os.environ.keys():
            import truststore

            return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return ssl.create_default_context()


def _proxy_for(scheme: str, host: str) -> str | None:
    """aiohttp can read HTTPS_PROXY itself, but at the price of a thread hop on every request."""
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
