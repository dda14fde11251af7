"""Seeded agent logs of any size, with their true totals."""

import argparse
import itertools
import json
import random
import uuid
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path

START = 1_782_864_000  # 2026-07-01
DAYS = 90
TOOLS = ["Read", "Grep", "Bash", "Edit", "WebFetch"]
COMMON = "the to of and a in is that for it with this file on not be test if refund from error value return"


@dataclass
class Totals:
    """What a correct count gives. Input includes the cache."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def add(self, other: "Totals") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens


@cache
def prose() -> str:
    """Words in Zipf's distribution; far more of them than a compressor's window holds."""
    rng = random.Random(0)
    syllables = [a + b for a in "bcdfghklmnprstvw" for b in "aeiou"]
    words = COMMON.split() + ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(3_000)]
    words[12:12] = ["\n", "\n   ", '"name"']
    weights = list(itertools.accumulate(1 / (rank + 2) for rank in range(len(words))))
    return " ".join(rng.choices(words, cum_weights=weights, k=4_000_000))


def text(rng: random.Random, median: float, spread: float = 0.8) -> str:
    """A JSON string whose length has a long tail."""
    length = min(int(median * rng.lognormvariate(0, spread)) + 8, 400_000)
    start = rng.randrange(len(prose()) - length)
    return json.dumps(prose()[start : start + length])


def source_code(rng: random.Random, median: float) -> str:
    """A JSON string like a listing of a file, with an escape every 25 bytes or so."""
    words = json.loads(text(rng, median, 1.4)).split(" ")
    rows = (f'{at:>6}\t{" ".join(words[at : at + 12])}("{words[at]}");' for at in range(0, len(words), 12))
    return json.dumps("\n".join(rows))


def transcript(seed: int, *, reads_code: bool = False) -> tuple[list[list[str]], Totals]:
    """One Claude Code session. Every seventh is resumed, which copies its first half into another file.

    With `reads_code` it is shaped like a real one: most of its bytes are in lines without counts, texts are dense with
    escapes, and a tool's result stands twice in its line.
    """
    rng, totals, lines = random.Random(seed), Totals(), list[str]()
    session, resumed, parent = (str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(3))
    clock, context = START + rng.uniform(0, DAYS * 86_400), rng.randint(8_000, 20_000)
    model = rng.choice(["claude-sonnet-4-5-20250929", "claude-haiku-4-5-20251001", "claude-opus-4-6"])
    common = f'"isSidechain":false,"userType":"external","cwd":"/srv/project-{seed % 12}","sessionId":"{session}"'

    def line(kind: str, rest: str) -> None:
        nonlocal clock, parent
        clock += rng.expovariate(0.3)
        own, time = str(uuid.UUID(int=rng.getrandbits(128))), datetime.fromtimestamp(clock, UTC).isoformat()
        head = f'"parentUuid":"{parent}",{common},"version":"2.1.80","gitBranch":"main","type":"{kind}"'
        lines.append(f'{{{head},{rest},"uuid":"{own}","timestamp":"{time[:19]}.{int(clock * 1e3) % 1000:03}Z"}}\n')
        parent = own

    for step in range(rng.randint(40, 410)):
        if step % 8 == 0:
            line("user", f'"message":{{"role":"user","content":{text(rng, 200)}}}')
        call, tool = f"{rng.getrandbits(96):024x}", f"toolu_{rng.getrandbits(96):024x}"
        fresh, written, output = rng.randint(1, 12), rng.randint(50, 900), rng.randint(20, 900)
        blocks = [f'{{"type":"text","text":{text(rng, 250)}}}' for _ in range(rng.randint(0, 2))]
        use = f'"id":"{tool}","name":"{rng.choice(TOOLS)}","input":{{"command":{text(rng, 100)}}}'
        blocks.append(f'{{"type":"tool_use",{use}}}')
        for number, block in enumerate(blocks, 1):
            usage = (
                f'{{"input_tokens":{fresh},"cache_creation_input_tokens":{written},"cache_read_input_tokens":{context},'
                f'"cache_creation":{{"ephemeral_5m_input_tokens":{written},"ephemeral_1h_input_tokens":0}},'
                f'"output_tokens":{output * number // len(blocks)},"service_tier":"standard"}}'
            )
            stop = '"tool_use"' if number == len(blocks) else "null"
            head = f'"id":"msg_{call}","type":"message","role":"assistant","model":"{model}"'
            message = f'{{{head},"content":[{block}],"stop_reason":{stop},"usage":{usage}}}'
            line("assistant", f'"message":{message},"requestId":"req_{call[::-1]}"')
        failed = json.dumps(rng.random() < 0.05)
        content = source_code(rng, 800) if reads_code else text(rng, 1000, 1.6)
        result = f'{{"tool_use_id":"{tool}","type":"tool_result","content":{content},"is_error":{failed}}}'
        again = f',"toolUseResult":{{"stdout":{content},"stderr":"","interrupted":false}}' if reads_code else ""
        if reads_code:
            line("progress", f'"data":{{"type":"hook_progress","hookEvent":"PostToolUse"}},"toolUseID":"{tool}"')
        line("user", f'"message":{{"role":"user","content":[{result}]}}{again}')
        totals.add(Totals(1, fresh + written + context, output))
        context = context + written if context < 150_000 else 20_000
    copy = [line.replace(session, resumed) for line in lines[: len(lines) // 2]]
    return [lines, copy] if seed % 7 == 0 else [lines], totals


def foundation_log(seed: int) -> tuple[list[list[str]], Totals]:
    """One foundation_ai session, in which a call is a series of messages that each repeat its usage."""
    rng, totals, lines = random.Random(seed), Totals(), list[str]()
    clock, fresh = START + rng.uniform(0, DAYS * 86_400), 500
    model, provider = rng.choice([("gpt-4o", "OPENAI"), ("gpt-4o-mini", "OPENAI"), ("claude-sonnet-4-5", "ANTHROPIC")])

    def stamp() -> str:
        nonlocal clock
        clock += rng.uniform(0.01, 5)
        number = int(clock * 1e3) << 80 | rng.getrandbits(80)
        digits = "".join("0123456789abcdefghijklmnopqrstuvwxyz"[number // power % 36] for power in POWERS_OF_36)
        time = f'{{"secs_since_epoch":{int(clock)},"nanos_since_epoch":{int(clock % 1 * 1e9)}}}'
        return f'"id":"{digits}","timestamp":{time}'

    def message(variant: str, fields: str) -> None:
        lines.append(f'{{"message_type":"conversation","message":{{"{variant}":{{{fields},"signature":null}}}}}}\n')

    def said(median: float) -> str:
        return f'{{"Text":{{"content":{text(rng, median)},"signature":null}}}}'

    for turn in range(rng.randint(100, 600)):
        message("User", f'{stamp().split(",")[0]},"role":"user","content":{said(210)}')
        fresh += rng.randint(1, 90)
        output, read = rng.randint(20, 900), rng.choice([0, 1_024, 4_096])
        usage = (
            f'{{"input":{fresh}.0,"output":{output}.0,"cache_read":{read}.0,"cache_write":0.0,'
            f'"total_tokens":{fresh + output}.0,"cost":{{"currency":"USD","input":{fresh * 2.5 / 1e6},'
            f'"output":{output / 1e5},"cache_read":{read / 1e6},"cache_write":0.0,'
            f'"total_tokens":{fresh + output}.0,"status":"Actual"}}}}'
        )
        tool, name = f"call_{rng.getrandbits(40):010x}", rng.choice(TOOLS)
        arguments = f'"arguments":{{"query":{text(rng, 40)}}},"signature":null,"depends_on":[]'
        use = f'{{"ToolCall":{{"id":"{tool}","name":"{name}",{arguments},"execution_hint":"unspecified"}}}}'
        contents = [said(280), use][: 1 + (turn % 3 == 0)]
        for content in contents:
            rest = f'"stop_reason":"Stop","provider":"{provider}","error_detail":null,"metadata":null'
            head = f'{stamp()},"model":{{"Name":["{model}",null]}}'
            message("Assistant", f'{head},"usage":{usage},"content":{content},{rest}')
        if len(contents) == 2:
            error = '"timed out"' if rng.random() < 0.05 else "null"
            head = f'{stamp()},"tool_call_id":"{tool}","name":"{name}","details":null'
            message("ToolResult", f'{head},"content":{said(400)},"error_detail":{error}')
        if turn % 6 == 5:
            facts = ",".join(f'{{"fact":{text(rng, 70)},"confidence":0.9}}' for _ in range(3))
            lines.append(f'{{"message_type":"working_memory",{stamp()},"facts":[{facts}],"version":{turn}}}\n')
        totals.add(Totals(1, fresh + read, output))
    return [lines], totals


def attributes(values: dict[str, str | int]) -> str:
    """OTLP's list. A string is JSON already."""
    pairs = (
        f'{{"key":"{key}","value":{{"intValue":"{value}"}}}}'
        if isinstance(value, int)
        else f'{{"key":"{key}","value":{{"stringValue":{value}}}}}'
        for key, value in values.items()
    )
    return f'"attributes":[{",".join(pairs)}]'


def span(trace: str, own: str, parent: str, name: str, times: tuple[float, float], values: dict[str, str | int]) -> str:
    ids = f'"traceId":"{trace}","spanId":"{own}","parentSpanId":"{parent}"'
    nanos = f'"startTimeUnixNano":"{int(times[0] * 1e9)}","endTimeUnixNano":"{int(times[1] * 1e9)}"'
    listed = attributes({"gen_ai.operation.name": f'"{name}"', **values})
    return f'{{{ids},"name":"{name}","kind":3,{nanos},{listed},"status":{{}}}}'


def counts(used: Totals) -> dict[str, str | int]:
    return {"gen_ai.usage.input_tokens": used.input_tokens, "gen_ai.usage.output_tokens": used.output_tokens}


def span_batch(resource: str, spans: list[str]) -> str:
    scope = f'"scope":{{"name":"agent","version":"1.0"}},"spans":[{",".join(spans)}]'
    return f'{{"resourceSpans":[{{"resource":{{{resource}}},"scopeSpans":[{{{scope}}}]}}]}}\n'


def said_by(role: str, content: str) -> str:
    return f'{{"role":"{role}","parts":[{{"type":"text","content":{content}}}]}}'


def span_export(seed: int) -> tuple[list[list[str]], Totals]:
    """What a collector writes for one process: a line for each batch of small traces, whose roots sum their calls."""
    rng, totals = random.Random(seed), Totals()
    clock, model = START + rng.uniform(0, DAYS * 86_400), rng.choice(['"gpt-4o"', '"gpt-4o-mini"', '"gpt-5"'])
    about: dict[str, str | int] = {f"k8s.pod.label.name{n}": f'"{rng.getrandbits(64):016x}"' for n in range(39)}
    resource = attributes({"service.name": f'"agent-{seed % 12}"', **about})

    def messages(role: str, median: float) -> str:
        return json.dumps(f"[{said_by(role, text(rng, median))}]")

    def trace() -> list[str]:
        nonlocal clock
        own, root, begun = f"{rng.getrandbits(128):032x}", f"{rng.getrandbits(64):016x}", clock
        spans, summed = list[str](), Totals()
        for step in range(rng.randint(1, 4)):
            if step:
                start, clock = clock, clock + rng.uniform(0.01, 1)
                tool: dict[str, str | int] = {
                    "gen_ai.tool.name": f'"{rng.choice(TOOLS)}"',
                    "gen_ai.tool.call.id": f'"call_{rng.getrandbits(96):024x}"',
                }
                spans.append(span(own, f"{rng.getrandbits(64):016x}", root, "execute_tool", (start, clock), tool))
            start, clock = clock, clock + rng.uniform(0.5, 5)
            used = Totals(1, rng.randint(200, 9_000), rng.randint(20, 900))
            call: dict[str, str | int] = {
                "gen_ai.provider.name": '"openai"',
                "gen_ai.request.model": model,
                "gen_ai.response.id": f'"chatcmpl-{rng.getrandbits(112):028x}"',
                "gen_ai.input.messages": messages("user", 1_200),
                "gen_ai.output.messages": messages("assistant", 400),
            }
            spans.append(span(own, f"{rng.getrandbits(64):016x}", root, "chat", (start, clock), call | counts(used)))
            summed.add(used)
        totals.add(summed)
        return [*spans, span(own, root, "", "invoke_agent", (begun, clock), counts(summed))]

    batches = ([one for _ in range(rng.randint(1, 8)) for one in trace()] for _ in range(rng.randint(10, 60)))
    return [[span_batch(resource, spans) for spans in batches]], totals


def conversations(seed: int) -> tuple[list[list[str]], Totals]:
    """The spans of 20 agents at once. Each call repeats its system prompt, its tools and all its history."""
    rng, totals = random.Random(seed), Totals()
    begun = START + rng.uniform(0, DAYS * 86_400)
    tools = ",".join(f'{{"type":"function","name":"{name}","description":{text(rng, 700)}}}' for name in TOOLS)
    fixed: dict[str, str | int] = {
        "gen_ai.provider.name": '"openai"',
        "gen_ai.request.model": rng.choice(['"gpt-4o"', '"gpt-5"']),
        "gen_ai.system_instructions": json.dumps(f'[{{"type":"text","content":{text(rng, 3_000)}}}]'),
        "gen_ai.tool.definitions": json.dumps(f"[{tools}]"),
    }
    ended: list[tuple[float, str]] = []
    for _ in range(20):
        trace, root = f"{rng.getrandbits(128):032x}", f"{rng.getrandbits(64):016x}"
        clock, summed, history = begun, Totals(), [said_by("user", text(rng, 300))]
        for _ in range(rng.randint(2, 24)):
            start, clock = clock, clock + rng.uniform(1, 9)
            used, reply = (
                Totals(1, rng.randint(200, 90_000), rng.randint(20, 900)),
                said_by("assistant", text(rng, 300)),
            )
            call: dict[str, str | int] = {
                "gen_ai.response.id": f'"chatcmpl-{rng.getrandbits(112):028x}"',
                "gen_ai.input.messages": json.dumps(f"[{','.join(history)}]"),
                "gen_ai.output.messages": json.dumps(f"[{reply}]"),
            }
            own = f"{rng.getrandbits(64):016x}"
            ended.append((clock, span(trace, own, root, "chat", (start, clock), fixed | call | counts(used))))
            summed.add(used)
            start, clock, result = clock, clock + rng.uniform(0.01, 1), text(rng, 1_200)
            tool: dict[str, str | int] = {
                "gen_ai.tool.name": f'"{rng.choice(TOOLS)}"',
                "gen_ai.tool.call.result": result,
            }
            ended.append(
                (clock, span(trace, f"{rng.getrandbits(64):016x}", root, "execute_tool", (start, clock), tool))
            )
            history += [reply, said_by("tool", result)]
        ended.append((clock, span(trace, root, "", "invoke_agent", (begun, clock), counts(summed))))
        totals.add(summed)
    spans, resource = [one for _, one in sorted(ended)], attributes({"service.name": f'"agent-{seed % 12}"'})
    return [[span_batch(resource, spans[at : at + 16]) for at in range(0, len(spans), 16)]], totals


POWERS_OF_36 = [36**place for place in range(24, -1, -1)]
WORKLOADS: dict[str, Callable[[int], tuple[list[list[str]], Totals]]] = {
    "transcripts": transcript,
    "coding": partial(transcript, reads_code=True),
    "foundation_ai": foundation_log,
    "spans": span_export,
    "conversations": conversations,
}
# The workloads that a peer reads with the SQL of another.
READ_AS = {"coding": "transcripts", "conversations": "spans"}


def write_session(workload: str, folder: Path, seed: int) -> tuple[int, Totals]:
    files, totals = WORKLOADS[workload](seed)
    paths = (folder / f"{seed:06}-{number}.jsonl" for number in range(len(files)))
    return sum(path.write_text("".join(lines)) for path, lines in zip(paths, files, strict=True)), totals


def generate(workload: str, folder: Path, size: float) -> Totals:
    """Fills `folder` with at least `size` bytes, unless an earlier run did."""
    note = folder.with_name(folder.name + ".totals")
    if not note.exists():
        folder.mkdir(parents=True, exist_ok=True)
        written, totals, seeds = 0, Totals(), itertools.count()
        with ProcessPoolExecutor() as pool:
            while written < size:
                for length, part in pool.map(partial(write_session, workload, folder), itertools.islice(seeds, 8)):
                    written += length
                    totals.add(part)
        note.write_text(json.dumps(asdict(totals)))
    return Totals(**json.loads(note.read_text()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=0.3)
    arguments = parser.parse_args()
    print(generate(arguments.workload, arguments.folder, arguments.gigabytes * 1e9))
