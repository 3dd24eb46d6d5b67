"""What the recording proxy adds to a model call.

python -m benchmarks.proxy

A `cmd:` agent sends each request twice over kept-alive connections, straight to an instant loopback model
and through the proxy, so that both meet the same load. The figure is the difference of the median times.
"""

import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

LIMIT_MS = 5.0
CALLS = 200
MESSAGES = 20


def timed_call(connection: HTTPConnection, base_url: str, body: bytes) -> float:
    started = time.perf_counter()
    connection.request("POST", f"{urlsplit(base_url).path}/chat/completions", body)
    response = connection.getresponse()
    response.read()
    assert response.status == 200
    return (time.perf_counter() - started) * 1000


def act_as_agent(direct_url: str, stream: bool) -> None:
    urls = (direct_url, os.environ["OPENAI_BASE_URL"])
    connections = {url: HTTPConnection(urlsplit(url).netloc) for url in urls}
    times: dict[str, list[float]] = {url: [] for url in urls}
    for number in range(CALLS):
        messages = [{"role": "user", "content": f"{number}.{n} {'word ' * 100}"} for n in range(MESSAGES)]
        body = json.dumps({"model": "own", "messages": messages, "stream": stream}).encode()
        for url in urls:
            times[url].append(timed_call(connections[url], url, body))
    print(*(statistics.median(times[url]) for url in urls))


def main() -> int:
    import evalkit
    from tests.support.model_server import ModelServer

    slowest = 0.0
    with ModelServer() as model, tempfile.TemporaryDirectory() as root:
        agent = f"cmd:{shlex.join([sys.executable, __file__, model.url])} {{input}}"
        for kind in ("whole", "streamed"):
            case = {"id": kind, "input": kind, "expect": {"answer": {"$any": True}}}
            trace = evalkit.evaluate(agent, case, root=root, base_url=model.url, model="other").trace(kind)
            assert trace and trace.answer and trace.step_count == CALLS
            direct, proxied = map(float, trace.answer.split())
            print(
                f"{kind}: {direct:.2f} ms direct, {proxied:.2f} ms proxied, {proxied - direct:.2f} ms added"
            )
            slowest = max(slowest, proxied - direct)
    return int(slowest >= LIMIT_MS)


if __name__ == "__main__":
    if sys.argv[1:]:
        act_as_agent(sys.argv[1], stream=sys.argv[2] == "streamed")
    else:
        sys.exit(main())
