"""A scripted model in all three APIs, and a way to run one agent against it."""

import json
import shlex
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from evalkit.api.pipeline.request import RunRequest
from evalkit.api.run import run_suite
from evalkit.traces import read_request
from tests.support.model_server import Raw, call, say

PYTHON = shlex.quote(sys.executable)
KEY = "kEy-7f3a9c1e5b2d4680"
SSE = {"Content-Type": "text/event-stream"}


def run(project, agent, *cases, prompt_swap=None, **settings):
    """The run's view. A case is a dict, or just its input."""
    cases = [case if isinstance(case, dict) else {"input": case} for case in cases or ["Hi"]]
    cases = [{"id": f"c{n}", "expect": {"answer": {"$any": True}}} | case for n, case in enumerate(cases)]
    named = isinstance(agent, str)
    options = settings | {"agent": agent if named else "tests:agent"}
    return run_suite(
        RunRequest(
            options, project.root, agent=None if named else agent, cases=cases, prompt_swap=prompt_swap
        )
    )


def traces(project, agent, *cases, **settings):
    stored = run(project, agent, *cases, **settings).stored
    return [stored.trace(case_id, 0) for case_id in stored.run.cases]


def trace(project, agent, case="Hi", **settings):
    return traces(project, agent, case, **settings)[0]


def written(project):
    """All that the runs have put on disk."""
    return "".join(p.read_text() for p in (project.root / "reports").rglob("*") if p.is_file())


def protocol_of(request):
    return "responses" if "input" in request else "anthropic" if "system" in request else "chat"


def shop(request):
    """Looks up the user's last message as an order, then tells the result. Its length is the input tokens."""
    read = read_request(protocol_of(request), request)
    asked = next(message.text for message in reversed(read.messages) if message.role == "user")
    last = read.messages[-1]
    if last.role == "tool" or not read.tools:
        return reply(
            request, text=f"{asked}: {last.text}" if read.tools else f"echo {asked}", tokens=len(asked)
        )
    return reply(request, tool=("get_order", {"order_id": asked}), tokens=len(asked))


def reply(request, text=None, tool=None, tokens=100):
    """In the request's own API, and streamed if it asks for that."""
    protocol = protocol_of(request)
    if protocol == "chat":
        usage = {"prompt_tokens": tokens, "completion_tokens": 10}
        return (call(tool[0], **tool[1]) if tool else say(text)) | {"usage": usage}
    build = _responses if protocol == "responses" else _anthropic
    body, events = build(request, text, tool, {"input_tokens": tokens, "output_tokens": 10})
    return stream_of(events) if request.get("stream") else body


def stream_of(events):
    lines = (f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Raw("".join(lines).encode(), headers=SSE)


def _responses(request, text, tool, usage):
    n = len(request["input"])
    if tool:
        item = {
            "type": "function_call",
            "call_id": f"call_{n}",
            "name": tool[0],
            "arguments": json.dumps(tool[1]),
        }
    else:
        part = {"type": "output_text", "text": text, "annotations": []}
        item = {"type": "message", "role": "assistant", "content": [part]}
    item |= {"id": f"item_{n}", "status": "completed"}
    usage |= {"total_tokens": sum(usage.values())}
    body = {"id": f"r{n}", "object": "response", "model": request["model"], "status": "completed"}
    body |= {"created_at": 0, "output": [item], "usage": usage}
    return body, [
        {"type": "response.output_text.delta", "delta": text or ""},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": body},
    ]


def _anthropic(request, text, _tool, usage):
    head = {"id": "m", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    return head | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}, [
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def chunk(text=None, finish_reason=None, **fields):
    choices = [] if fields else [{"index": 0, "delta": {"content": text}, "finish_reason": finish_reason}]
    return f"data: {json.dumps({'choices': choices, **fields})}\n\n".encode()


USAGE_CHUNK = chunk(usage={"prompt_tokens": 7, "completion_tokens": 2}) + b"data: [DONE]\n\n"


@contextmanager
def dripping(pieces):
    """The base URL of a server that sends each piece of `pieces()` as it is yielded. None breaks the line."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.close_connection = True
            self.send_response(200)
            for header in (SSE | {"Transfer-Encoding": "chunked"}).items():
                self.send_header(*header)
            self.end_headers()
            for piece in pieces():
                if piece is None:
                    return
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
