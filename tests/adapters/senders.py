"""One POST through each HTTP library. Each gives the reply's lines as they come, and raises on a refusal."""

import asyncio
import http.client
import json
import urllib.request
from urllib.parse import urlsplit

import aiohttp
import httpx
import httpx2
import requests
import urllib3

JSON = {"Content-Type": "application/json"}


def by_urllib(url, body, take):
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), JSON)) as reply:
        for line in reply:
            take(line)


def by_http_client(url, body, take):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        connection.request("POST", urlsplit(url)._replace(scheme="", netloc="").geturl(), json.dumps(body))
        reply = connection.getresponse()
        if reply.status != 200:
            raise OSError(reply.status)
        for line in reply:
            take(line)
    finally:
        connection.close()


def by_requests(url, body, take):
    with requests.post(url, json=body, stream=bool(body.get("stream"))) as reply:
        reply.raise_for_status()
        for line in reply.iter_lines():
            take(line + b"\n")


def by_urllib3(url, body, take):
    reply = urllib3.request("POST", url, json=body, retries=False, preload_content=False)
    if reply.status != 200:
        raise OSError(reply.status)
    for chunk in reply.stream():
        take(chunk)


def by_aiohttp(url, body, take):
    async def post():
        async with (
            aiohttp.ClientSession(raise_for_status=True) as session,
            session.post(url, json=body) as reply,
        ):
            async for line in reply.content:
                take(line)

    asyncio.run(post())


class OverUrllib3(httpx.BaseTransport):
    def handle_request(self, request):
        reply = urllib3.request(
            "POST", str(request.url), body=request.read(), retries=False, preload_content=False
        )
        return httpx.Response(reply.status, content=reply.stream())


def by_a_custom_transport(url, body, take):
    with httpx.Client(transport=OverUrllib3()).stream("POST", url, json=body) as reply:
        for chunk in reply.raise_for_status().iter_bytes():
            take(chunk)


class OverAiohttp(httpx2.AsyncBaseTransport):
    def __init__(self, session):
        self.session = session

    async def handle_async_request(self, request):
        reply = await self.session.post(str(request.url), data=await request.aread())
        return httpx2.Response(reply.status, content=reply.content.iter_any())


def by_a_custom_async_transport(url, body, take):
    async def post():
        async with (
            aiohttp.ClientSession() as session,
            httpx2.AsyncClient(transport=OverAiohttp(session)).stream("POST", url, json=body) as reply,
        ):
            async for chunk in reply.raise_for_status().aiter_bytes():
                take(chunk)

    asyncio.run(post())


SENDERS = [
    by_urllib,
    by_http_client,
    by_requests,
    by_urllib3,
    by_aiohttp,
    by_a_custom_transport,
    by_a_custom_async_transport,
]


def post(send, url, body):
    pieces = []
    send(url, body, pieces.append)
    return b"".join(pieces)
