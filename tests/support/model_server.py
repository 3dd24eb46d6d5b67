"""A scripted Chat Completions server on loopback."""

import json
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


@dataclass
class Raw:
    """An HTTP reply, exactly as given."""

    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


RESET = object()  # close the connection without a reply
STALL = object()  # never reply


def say(text, finish_reason="stop", usage=USAGE, **fields):
    """A completion whose message has this text and these further fields."""
    message = {"role": "assistant", "content": text, **fields}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}], "usage": usage}


def call(name, /, **args):
    return calls((name, args))


def calls(*made):
    """A completion with these (name, arguments) calls. Arguments that are text are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{position}",
            "type": "function",
            "function": {"name": name, "arguments": args if isinstance(args, str) else json.dumps(args)},
        }
        for position, (name, args) in enumerate(made)
    ]
    return say(None, "tool_calls", tool_calls=tool_calls)


def failure(status, message="Something went wrong", headers=None, **error):
    body = json.dumps({"error": {"message": message, **error}}).encode()
    return Raw(body, status, {"Content-Type": "application/json", **(headers or {})})


def _as_stream(completion, with_usage):
    choice = completion["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": index, **made} for index, made in enumerate(delta["tool_calls"])]
    chunks = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        *([{"choices": [], "usage": completion["usage"]}] if with_usage else []),
    ]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 0, "model": completion["model"]}
    events = [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]
    body = "".join(f"data: {event}\n\n" for event in events)
    return Raw(body.encode(), headers={"Content-Type": "text/event-stream"})


def _as_http(reply, request):
    if isinstance(reply, str):
        reply = say(reply)
    if isinstance(reply, Raw):
        return reply
    if "choices" in reply:
        reply = {"id": "c", "object": "chat.completion", "created": 0, "model": request.get("model")} | reply
        if usage := reply.get("usage"):
            reply["usage"] = {"total_tokens": usage["prompt_tokens"] + usage["completion_tokens"]} | usage
        if request.get("stream"):
            return _as_stream(reply, (request.get("stream_options") or {}).get("include_usage"))
    return Raw(json.dumps(reply).encode(), headers={"Content-Type": "application/json"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(request, self.path, self.headers)
        if reply is STALL:
            self.server.closing.wait()
        if reply is STALL or reply is RESET:
            self.close_connection = True
            return
        reply = _as_http(reply, request)
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.paths, self.headers = [], [], []
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.answer(["Hello."])

    def answer(self, script):
        """Reply with `script(request)`, or with a list's items in turn, of which the last repeats."""
        replies = None if callable(script) else list(script)
        self._script = script if replies is None else lambda _: replies.pop(0) if replies[1:] else replies[0]

    def reply_to(self, request, path, headers):
        with self._lock:
            self.requests.append(request)
            self.paths.append(path)
            self.headers.append(headers)
        return self._script(request)

    def handle_error(self, request, client_address):
        """A client that was killed or timed out is part of many tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
