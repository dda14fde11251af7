"""A model server that speaks OpenAI's and Anthropic's protocols, and keeps the OTLP requests that it is sent."""

import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGUMENTS = {"port": "Brest"}


class Mock(ThreadingHTTPServer):
    """It answers a prompt with a call of the tool `tide`, and the tool's result with text."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        # For each call: all input, output, cache reads and cache writes.
        self.served = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_counts(self, writes_cache):
        number = len(self.served) + 1
        self.served.append([9000 * number, 70 * number, 2048 * number, 300 * number * writes_cache])
        return self.served[-1]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.body()
        if self.path == "/v1/traces":
            extension = "json" if "json" in self.headers["content-type"] else "pb"
            (self.server.folder / f"{secrets.token_hex(4)}.{extension}").write_bytes(body)
            return self.answer(self.headers["content-type"], "{}" if extension == "json" else "")
        if b"Overload" in body:
            return self.answer("application/json", '{"error": {"message": "slow down"}}', 429)
        request, has_result = json.loads(body), b"At six in" in body
        if "chat/completions" in self.path:
            return self.answer("application/json", json.dumps(self.completion(request, has_result)))
        message = self.message(request, has_result)
        if request.get("stream"):
            events = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in stream(message))
            return self.answer("text/event-stream", "".join(events))
        self.answer("application/json", json.dumps(message))

    def body(self):
        if "content-length" in self.headers:
            return self.rfile.read(int(self.headers["content-length"]))
        body = b""
        while length := int(self.rfile.readline(), 16):
            body += self.rfile.read(length + 2)[:-2]
        self.rfile.readline()
        return body

    def answer(self, kind, text, status=200):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.send_header("request-id", f"req_{secrets.token_hex(12)}")
        self.end_headers()
        self.wfile.write(text.encode())

    def completion(self, request, has_result):
        prompt, output, cached, _ = self.server.next_counts(writes_cache=False)
        function = {"name": "tide", "arguments": json.dumps(ARGUMENTS)}
        call = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
        said = {"content": "At six."} if has_result else {"content": None, "tool_calls": [call]}
        reason = "stop" if has_result else "tool_calls"
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
        return {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion",
            "created": 1784534400,
            "model": request["model"],
            "choices": [{"index": 0, "message": {"role": "assistant", **said}, "finish_reason": reason}],
            "usage": {**usage, "prompt_tokens_details": {"cached_tokens": cached}},
        }

    def message(self, request, has_result):
        prompt, output, cached, written = self.server.next_counts(writes_cache=True)
        call = {"type": "tool_use", "id": f"toolu_{secrets.token_hex(12)}", "name": "tide", "input": ARGUMENTS}
        cache = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
        return {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [{"type": "text", "text": "At six."} if has_result else call],
            "stop_reason": "end_turn" if has_result else "tool_use",
            "usage": {"input_tokens": prompt - cached - written, "output_tokens": output, **cache},
        }


def stream(message):
    (block,) = message["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    start = {**message, "content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    return [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {**block, **empty}},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]
