"""Measures `receive` under load, an idle `--watch`, and appending to a large log. Needs Linux for /proc."""

import argparse
import http.client
import json
import os
import random
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import measure
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SENDERS = 16
# The batch of the SDKs' span processor.
BATCH = 512
# Stands for eight bytes that differ in each request.
STAMP = b"\xfe" * 8
WORDS = [f"{number:x}"[: 2 + number % 7] for number in random.Random(1).choices(range(1 << 32), k=4000)]


def text(chance: random.Random, length: int) -> str:
    return " ".join(chance.choices(WORDS, k=length // 4))[:length]


def template(chance: random.Random) -> bytes:
    """Traces of an agent span with four calls and three tools, each of about 1.5 KB."""
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.add(key="service.name").value.string_value = "agent"
    spans = group.scope_spans.add().spans
    start = time.time_ns()
    for number in range(BATCH):
        place = number % 8
        span = spans.add(trace_id=STAMP + (number // 8).to_bytes(8), span_id=chance.randbytes(8), name="step")
        span.start_time_unix_nano, span.end_time_unix_nano = start + number * 10**6, start + (number + 900) * 10**6
        if place:
            span.parent_span_id = spans[number - place].span_id
        operation = "invoke_agent" if place == 0 else "chat" if place % 2 else "execute_tool"
        fields = {"gen_ai.operation.name": operation}
        if operation == "chat":
            for side, role, length in (("input", "user", 700), ("output", "assistant", 350)):
                parts = [{"type": "text", "content": text(chance, length)}]
                fields[f"gen_ai.{side}.messages"] = json.dumps([{"role": role, "parts": parts}])
                span.attributes.add(key=f"gen_ai.usage.{side}_tokens").value.int_value = length
            fields |= {"gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-4o"}
            fields["gen_ai.response.id"] = f"chatcmpl-{number:04}-REQUEST-NUMBER"
        else:
            fields["gen_ai.tool.name" if place else "gen_ai.agent.name"] = "lookup"
            fields["gen_ai.tool.call.result" if place else "notes"] = text(chance, 1350)
        for key, value in fields.items():
            span.attributes.add(key=key).value.string_value = value
    return bytes(request.SerializeToString())


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def cpu_seconds(process: subprocess.Popen[str]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def count(command: list[str], query: str) -> int:
    return int(measure.run(*command, "sql", "--format", "csv", query).output.split()[-1])


def receive(command: list[str], seconds: float, rate: int) -> None:
    """Each request has its time, and its wait counts from then, however late its sender is."""
    ports = ["--listen", "127.0.0.1:0", "--grpc-listen", "127.0.0.1:0"]
    requests = max(int(seconds * rate / BATCH), 1)
    templates = [template(random.Random(sender)) for sender in range(SENDERS)]
    waits: list[float] = []
    retries: list[int] = []
    delays: list[float] = []

    def post(connection: http.client.HTTPConnection, path: str, body: bytes) -> None:
        while True:
            connection.request("POST", path, body, {"content-type": "application/x-protobuf"})
            reply = connection.getresponse()
            reply.read()
            if reply.status != 503:
                assert reply.status == 200, reply.status
                return
            retries.append(reply.status)
            time.sleep(1)

    def send(sender: int) -> None:
        connection = http.client.HTTPConnection(address)
        for number in range(sender, requests, SENDERS):
            body = templates[sender].replace(STAMP, (number + 1).to_bytes(8))
            body = body.replace(b"REQUEST-NUMBER", b"%014d" % number)
            due = start + number * BATCH / rate
            time.sleep(max(due - time.perf_counter(), 0))
            post(connection, "/v1/traces", body)
            waits.append(time.perf_counter() - due)

    with running(*command, "receive", *ports) as receiver:
        assert receiver.stdout
        address = receiver.stdout.readline().strip().rsplit("/", 1)[1]
        start = time.perf_counter()
        senders = [threading.Thread(target=send, args=(sender,), daemon=True) for sender in range(SENDERS)]
        for thread in senders:
            thread.start()
        while senders[0].is_alive():
            sent, key = time.perf_counter(), f"probe-{len(delays):016}"
            post(http.client.HTTPConnection(address), "/v1/records", json.dumps({"id": key}).encode())
            assert count(command, f"SELECT count(*) FROM documents WHERE key = '{key}'") == 1
            delays.append(time.perf_counter() - sent)
            senders[0].join(5)
        for thread in senders:
            thread.join()
        elapsed, cpu = time.perf_counter() - start, cpu_seconds(receiver)
        peak = int(Path(f"/proc/{receiver.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    assert count(command, "SELECT count(*) FROM usage") == requests * BATCH // 2
    waits.sort()
    print(
        f"receive: {requests * BATCH / elapsed:,.0f} spans/s of {len(templates[0]) / BATCH:.0f} bytes"
        f" for {elapsed:.0f} s; {cpu / elapsed:.2f} cores, {peak:.0f} MB, {len(retries)} retries\n"
        f"  acknowledged: median {statistics.median(waits):.2f} s, 99% {waits[len(waits) * 99 // 100]:.2f} s,"
        f" longest {waits[-1]:.2f} s; sent to seen by SQL: longest of {len(delays)} {max(delays):.2f} s"
    )


def line(number: int) -> str:
    usage = {"prompt_tokens": number, "completion_tokens": 1}
    call = {"object": "chat.completion", "created": 1784534400 + number, "model": "gpt-4o", "usage": usage}
    return json.dumps(call | {"text": "tide " * 300}) + "\n"


def watch(command: list[str], work: Path, files: int, seconds: float) -> None:
    for number in range(files):
        path = work / f"logs/{number // 100}/{number}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(line(number))
    with running(*command, "ingest", "--watch", str(work / "logs")) as watcher:
        assert watcher.stdout and any("watching" in said for said in watcher.stdout)
        time.sleep(min(seconds, 3))
        before = cpu_seconds(watcher)
        time.sleep(seconds)
        print(f"watch: {files:,} idle files take {(cpu_seconds(watcher) - before) / seconds:.2%} of a core")
    assert count(command, "SELECT count(*) FROM usage") == files


def append(command: list[str], log: Path, lines: int) -> None:
    with log.open("w") as file:
        file.writelines(map(line, range(lines)))
    measure.run(*command, "ingest", log)
    os.sync()
    times = []
    for number in range(lines, lines + 15):
        with log.open("a") as file:
            file.write(line(number))
        times.append(measure.run(*command, "ingest", log).seconds)
    assert count(command, "SELECT count(*) FROM usage") == lines + 15
    print(f"append: one line to {log.stat().st_size / 1e6:.1f} MB takes {statistics.median(times) * 1000:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", required=True)
    parser.add_argument("--suites", nargs="+", default=["receive", "watch", "append"])
    parser.add_argument("--seconds", type=float, default=300, help="of load; the watch idles for a fifth of it")
    parser.add_argument("--rate", type=int, default=40_000, help="spans a second")
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--lines", type=int, default=250_000, help="of the large log")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)

        def on(store: str) -> list[str]:
            return [options.binary, "--store", str(work / store)]

        if "receive" in options.suites:
            receive(on("received"), options.seconds, options.rate)
        if "watch" in options.suites:
            watch(on("watched"), work, options.files, options.seconds / 5)
        if "append" in options.suites:
            for lines in (100, options.lines):
                append(on(f"appended-{lines}"), work / f"{lines}.jsonl", lines)


if __name__ == "__main__":
    main()
