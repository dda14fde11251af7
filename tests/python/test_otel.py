"""Spans from the real SDK, through real instrumentations that call a mock model server on loopback.

Set RUNLAKE_BLESS to keep them as the fixtures in tests/fixtures/otel.
"""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import openai
import pytest
from google.protobuf.json_format import MessageToDict
from openinference.instrumentation.openai import OpenAIInstrumentor as OpenInference
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor as GenAi
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from values import call


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        size = int(request["messages"][0]["content"])
        usage = {"prompt_tokens": 1000 * size, "completion_tokens": 10 * size, "total_tokens": 1010 * size}
        usage["prompt_tokens_details"] = {"cached_tokens": 512}
        said = {"role": "assistant", "content": "At six."}
        body = json.dumps(
            call(size, usage=usage, choices=[{"index": 0, "message": said, "delta": said, "finish_reason": "stop"}])
        )
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if request["stream"] else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if request["stream"] else body).encode())


def as_otlp_json(span):
    """Protobuf's JSON with the two changes that OTLP makes: ids in hex, and enums as numbers."""
    request = MessageToDict(encode_spans([span]), use_integers_for_enums=True)
    fields = request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    for name in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
        fields[name] = base64.b64decode(fields[name]).hex()
    return request


@pytest.mark.parametrize(("name", "instrumentor"), [("genai", GenAi), ("openinference", OpenInference)])
def test_totals_are_what_the_mock_served(lake, name, instrumentor):
    server, provider, exporter = HTTPServer(("127.0.0.1", 0), Model), TracerProvider(), InMemorySpanExporter()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor().instrument(tracer_provider=provider)
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.server_port}/v1", api_key="dummy")
    rollup = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.usage.input_tokens": 6000,
        "gen_ai.usage.output_tokens": 60,
    }
    with provider.get_tracer("agent").start_as_current_span("invoke_agent", attributes=rollup):
        for size in (1, 2, 3):
            list(
                client.chat.completions.create(
                    model="gpt-4o", messages=[{"role": "user", "content": str(size)}], stream=size == 3
                )
            )
    instrumentor().uninstrument()
    server.shutdown()

    requests = [as_otlp_json(span) for span in exporter.get_finished_spans()]
    lake.ingest(*requests)
    assert lake.rows("SELECT count(cost_usd), sum(input_tokens), sum(output_tokens) FROM usage") == [[3, 6000, 60]]
    if "RUNLAKE_BLESS" in os.environ:
        (Path(__file__).parents[1] / f"fixtures/otel/{name}.jsonl").write_text(
            "".join(json.dumps(one) + "\n" for one in requests)
        )
