"""The real SDKs send to `receive`, with only the variables that it prints."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from model_server import Mock
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

AGENTS = Path(__file__).parent / "frameworks"
INSTALLED = Path(os.environ["RUNLAKE_TEST_FRAMEWORKS"])
PYTHON = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, AGENTS / "traced.py"]
TOKEN = "dummy-token"


@contextmanager
def receiving(lake, *arguments, **environment):
    """Gives the printed variables for HTTP and for gRPC."""
    command = [*lake.command, "receive", "--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE, env=environment) as receiver:
        try:
            printed = ""
            while "gRPC" not in printed:
                printed += next(receiver.stdout).replace("$RUNLAKE_RECEIVE_TOKEN", TOKEN).replace('"', "")
            yield [dict(re.findall(r"(OTEL_\w+)=(\S+)", text)) for text in (printed.split("#")[0], printed)]
        finally:
            receiver.terminate()
    assert receiver.returncode == 0


def assert_totals(lake, mock):
    assert mock.served
    expected = sorted(counts[:2] for counts in mock.served)
    assert lake.rows("SELECT input_tokens, output_tokens FROM usage ORDER BY 1") == expected


@pytest.mark.parametrize("is_guarded", [False, True], ids=["plain", "token-tls-gzip"])
@pytest.mark.parametrize("protocol", [0, 1], ids=["http", "grpc"])
def test_python(lake, tmp_path, protocol, is_guarded):
    mock, arguments, secrets = Mock(tmp_path), [], {}
    environment = {"MOCK": mock.url, "OTEL_LOGS_EXPORTER": "otlp"}
    if is_guarded:
        options = "-x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
        command = ["openssl", "req", *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        arguments = ["--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"]
        secrets = {"RUNLAKE_RECEIVE_TOKEN": TOKEN}
        environment["OTEL_EXPORTER_OTLP_CERTIFICATE"] = str(tmp_path / "cert.pem")
        environment["OTEL_EXPORTER_OTLP_COMPRESSION"] = "gzip"
    with receiving(lake, *arguments, **secrets) as variables:
        subprocess.run(PYTHON, env=environment | variables[protocol], check=True)
    assert_totals(lake, mock)
    for text in ("the tide is out", "questions"):
        assert lake.rows(f"SELECT count(*) > 0 FROM documents WHERE body LIKE '%{text}%'") == [[True]]


def test_javascript(lake, tmp_path):
    mock = Mock(tmp_path)
    environment = {"MOCK": mock.url, "NODE_PATH": str(INSTALLED / "node_modules")}
    with receiving(lake, RUNLAKE_RECEIVE_TOKEN=TOKEN) as (variables, _):
        subprocess.run([shutil.which("node"), AGENTS / "vercel.cjs"], env=environment | variables, check=True)
    assert_totals(lake, mock)


def test_replies_of_grpc(lake):
    def request(*spans):
        return ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": spans}]}])

    def refusal(*spans, **options):
        with pytest.raises(grpc.RpcError) as caught:
            export(request(*spans), **options)
        return caught.value

    good = {"trace_id": b"1" * 16, "span_id": b"1" * 8, "name": "chat"}
    with receiving(lake) as (_, variables):
        channel = grpc.insecure_channel(variables["OTEL_EXPORTER_OTLP_ENDPOINT"].removeprefix("http://"))
        export = TraceServiceStub(channel).Export
        for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
            error = refusal(good | {"name": "x" * (65 << 20)}, compression=compression)
            assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "64 MiB" in error.details()

        (lake.folder / "store/data").write_text("in the way")
        error = refusal(good)
        status = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
        retry = RetryInfo()
        assert error.code() == grpc.StatusCode.UNAVAILABLE and status.details[0].Unpack(retry)
        assert retry.retry_delay.seconds == 1
        (lake.folder / "store/data").unlink()

        assert export(request(good, good | {"span_id": b"short"})).partial_success.rejected_spans == 1
        assert not export(request(good)).HasField("partial_success")
    assert lake.rows("SELECT count(*) FROM documents") == [[1]]
