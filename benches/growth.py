"""Whether the work of an ingest follows what it adds, and not the size of the trace, thread or day that it adds to."""

import json
import random
import shutil
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from measure import Result, in_turn, run

Record = dict[str, Any]
Log = list[Record]
MORNING = 1_784_534_400
NUMBERS = count(1)


def new_id() -> str:
    return f"{random.Random(next(NUMBERS)).getrandbits(128):032x}"


def span(trace: str, parent: str, is_call: bool, own: str = "") -> Record:
    number = next(NUMBERS)
    fields: Record = {"gen_ai.operation.name": {"stringValue": "chat" if is_call else "invoke_agent"}}
    if is_call:
        fields["gen_ai.usage.input_tokens"] = {"intValue": 100 + number % 5_000}
    times = {
        "startTimeUnixNano": MORNING * 10**9 + number * 10**7,
        "endTimeUnixNano": MORNING * 10**9 + (number + 1) * 10**7,
    }
    attributes = [{"key": key, "value": value} for key, value in fields.items()]
    one = {"traceId": trace, "spanId": own or new_id()[:16], "parentSpanId": parent, **times, "attributes": attributes}
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "agent"}, "spans": [one]}]}]}


def trace(spans: int) -> tuple[Log, Callable[[], Log]]:
    """An agent's span with calls below it, and a way to make one more."""
    name, root = new_id(), new_id()[:16]
    return [span(name, "", False, root), *(span(name, root, True) for _ in range(spans - 1))], lambda: [
        span(name, root, True)
    ]


class Thread:
    """A Codex thread. A fork replays the last call of its parent."""

    def __init__(self, parent: "Thread | None") -> None:
        self.name = new_id()
        self.total: int = parent.total if parent else 0
        self.last: Log = parent.last if parent else []
        meta = {"id": self.name, "forked_from_id": parent and parent.name}
        self.log = [self.line("session_meta", meta), *self.last]
        self.grow(1)

    def line(self, kind: str, payload: Record) -> Record:
        time = datetime.fromtimestamp(MORNING + next(NUMBERS) / 100, UTC).isoformat()
        return {"timestamp": time, "type": kind, "payload": payload}

    def grow(self, calls: int) -> Log:
        for _ in range(calls):
            used = 100 + next(NUMBERS)
            self.total += used
            info = {"total_token_usage": {"input_tokens": self.total}, "last_token_usage": {"input_tokens": used}}
            self.last = [self.line("event_msg", {"type": "token_count", "info": info})]
            self.log += self.last
        return self.log


def chain(length: int) -> Iterator[Thread]:
    thread = None
    for _ in range(length):
        yield (thread := Thread(thread))


def griptape_day(runs: int) -> Log:
    log = []
    for number in range(runs):
        text = {"type": "TextArtifact", "id": new_id(), "value": "Check the tides"}
        structure = {"structure_id": new_id()}
        events: list[Record] = [
            {"type": "StartStructureRunEvent", **structure, "input_task_input": text},
            {"type": "FinishPromptEvent", "model": "gpt-4o", "input_token_count": 60, "output_token_count": 7},
            {"type": "FinishStructureRunEvent", **structure, "output_task_input": text, "output_task_output": text},
        ]
        for step, event in enumerate(events):
            log.append(
                {**event, "id": new_id(), "meta": {}, "timestamp": MORNING + (number + step / 3) * 40_000 / runs}
            )
    return log


def write(path: Path, log: Log) -> Path:
    path.write_text("".join(json.dumps(record) + "\n" for record in log))
    return path


class Case:
    """Logs, and a store of its own for them."""

    def __init__(self, binary: Path, folder: Path, logs: list[Log], calls: int) -> None:
        self.binary, self.folder, self.calls = binary, folder, calls
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "logs").mkdir(parents=True)
        for number, log in enumerate(logs):
            write(folder / f"logs/{number:06}.jsonl", log)

    def ingest(self, path: Path, calls: int) -> Result:
        result = run(self.binary, "--store", self.folder / "store", "--format", "json", "ingest", path)
        if (found := json.loads(result.output)["calls"]) != calls:
            sys.exit(f"{self.folder.name}: runlake counted {found} calls; the truth is {calls}")
        return result

    def afresh(self) -> Result:
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        return self.ingest(self.folder / "logs", self.calls)

    def adding(self, more: Callable[[], Log], calls: int) -> Callable[[], Result]:
        self.afresh()
        return lambda: self.ingest(write(self.folder / "more.jsonl", more()), calls)


def measure(binary: Path, work: Path, scale: float, rounds: int) -> None:
    def case(name: str, logs: list[Log], calls: int) -> Case:
        return Case(binary, work / "growth" / name, logs, calls)

    def compare(job: str, small: Callable[[], Result], large: Callable[[], Result], base: str) -> None:
        before, after = in_turn(rounds, small, large)
        ratio = after.seconds / before.seconds
        print(f"  {job:<44}{after.seconds:>9.3f} s  {ratio:.1f}x the {before.seconds:.3f} s {base}", flush=True)

    print("growth")
    traces = max(int(1_000 * scale), 1)
    small_traces, large = [trace(100) for _ in range(traces)], trace(100 * traces)
    compare(
        f"a span into a trace of {100 * traces:,}",
        case("traces", [log for log, _ in small_traces], 99 * traces).adding(small_traces[0][1], 1),
        case("trace", [large[0]], 100 * traces - 1).adding(large[1], 1),
        "in traces of 100",
    )

    def twelve_lines(name: str, threads: list[Thread]) -> Callable[[], Result]:
        return case(name, [thread.log for thread in threads], len(threads)).adding(lambda: threads[-1].grow(12), 12)

    forks = max(int(2_000 * scale), 2)
    unrelated = twelve_lines("threads", [Thread(None) for _ in range(forks)])
    compare(
        f"12 lines into a chain of {forks:,} forks",
        unrelated,
        twelve_lines("chain", list(chain(forks))),
        "without forks",
    )

    runs = max(int(3_000 * scale), 1)
    one, ten = (case(f"griptape-{size}", [griptape_day(size)], size) for size in (runs, 10 * runs))
    compare(f"{30 * runs:,} Griptape events in a day", one.afresh, ten.afresh, "for a tenth")

    parent = Thread(None)
    one, ten = (
        case(f"forks-{size}", [parent.log, *(Thread(parent).log for _ in range(size))], size + 1)
        for size in (forks, 10 * forks)
    )
    compare(f"{10 * forks:,} forks of one parent", one.afresh, ten.afresh, "for a tenth")
