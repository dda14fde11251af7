"""Runs runlake and its peers in turn on generated logs, and checks every total against the truth."""

import argparse
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import growth
from measure import Result, in_turn, megabytes, report, run
from workloads import READ_AS, WORKLOADS, Totals, generate

ROOT = Path(__file__).resolve().parent.parent
PEERS = ["duckdb", "chdb"]
SUITES = ["archive", "sums", "ccusage", "queries", "shapes", "scale", "commits", "growth"]


def build(*target: str) -> Path:
    """Builds as `cargo install` does, and returns the program."""
    options = ["--release", "--locked", "--quiet", "--message-format=json", f"--manifest-path={ROOT}/Cargo.toml"]
    messages = map(json.loads, run("cargo", "build", *options, *target).output.splitlines())
    return next(
        Path(one["executable"]) for one in messages if one.get("executable") and one["target"]["name"] in target
    )


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def check(who: str, rows: list[list[float]], truth: Totals) -> None:
    found = Totals(*(sum(int(row[column]) for row in rows) for column in (-3, -2, -1)))
    if found != truth:
        sys.exit(f"{who} counted {found}; the truth is {truth}")


def peer(*arguments: str | Path) -> Result:
    result = run(sys.executable, ROOT / "benches/peers.py", *arguments)
    return replace(result, seconds=json.loads(result.output)["seconds"])


@dataclass
class Bench:
    binary: Path
    work: Path
    workload: str
    gigabytes: float
    rounds: int

    def __post_init__(self) -> None:
        self.logs = self.work / f"{self.workload}-{self.gigabytes:g}"
        self.read_as = READ_AS.get(self.workload, self.workload)
        self.truth = generate(self.workload, self.logs, self.gigabytes * 1e9)
        self.store, self.out = (self.work / f"{name}-{self.gigabytes:g}" for name in ("store", "out"))

    def runlake(self, *arguments: str | Path) -> Result:
        return run(self.binary, "--store", self.store, "--format", "json", *arguments)

    def ingest(self, logs: Path | None = None) -> Result:
        emptied(self.store)
        return self.runlake("ingest", logs or self.logs)

    def export(self) -> Result:
        return self.runlake("export", "--out", emptied(self.out))

    def export_from(self, *tables: str) -> Result:
        result = self.runlake("export", *tables, "--from", self.logs, "--out", emptied(self.out))
        calls = next(table["rows"] for table in json.loads(result.output) if table["table"] == "usage")
        if calls != self.truth.calls:
            sys.exit(f"runlake exported {calls} calls; the truth is {self.truth.calls}")
        return result

    def usage(self, *arguments: str | Path) -> Result:
        result = self.runlake("usage", "--by", "day,model", *arguments)
        rows = [[row["calls"], row["input_tokens"], row["output_tokens"]] for row in json.loads(result.output)]
        check("runlake", rows, self.truth)
        return result

    def sql_from(self) -> Result:
        query = "SELECT count(*), sum(input_tokens), sum(output_tokens) FROM usage"
        result = self.runlake("sql", "--from", self.logs, query)
        check("runlake", [list(row.values()) for row in json.loads(result.output)], self.truth)
        return result

    def peer(self, name: str, job: str) -> Result:
        result = peer(name, job, self.read_as, self.logs, emptied(self.work / name))
        check(name, json.loads(result.output)["rows"], self.truth)
        return result

    def archive(self) -> None:
        exports = partial(self.export_from, "documents", "usage"), self.export_from
        archives = (partial(self.peer, name, "archive") for name in PEERS)
        ours, two_tables, all_tables, *theirs = in_turn(self.rounds, self.ingest, *exports, *archives)
        sizes = [megabytes(self.work / name) for name in PEERS]
        for name, result, size in zip(PEERS, theirs, sizes, strict=True):
            report(f"{name} archive", result, f"writes {size:.0f} MB")
        speed, size = min(one.seconds for one in theirs) / ours.seconds, megabytes(self.store)
        rate = f"{megabytes(self.logs) / ours.seconds:.0f} MB/s"
        report("ingest", ours, f"{speed:.2f}x as fast, {rate}; writes {size:.0f} MB, {size / min(sizes):.2f}x")
        for job, result in [("export documents usage --from", two_tables), ("export --from", all_tables)]:
            report(job, result, f"{min(one.seconds for one in theirs) / result.seconds:.2f}x as fast")
        (again,) = in_turn(self.rounds, partial(self.runlake, "ingest", self.logs))
        report("ingest, unchanged", again, f"{again.seconds / ours.seconds:.1%} of the first")

    def sums(self) -> None:
        self.ingest()
        jobs = [partial(self.peer, name, "usage") for name in PEERS]
        ours: dict[str, Callable[[], Result]] = {
            "usage --from": partial(self.usage, "--from", self.logs),
            "sql --from": self.sql_from,
            "export usage --from": partial(self.export_from, "usage"),
            "usage on the store": self.usage,
        }
        results = in_turn(self.rounds, *ours.values(), *jobs)
        theirs = results[len(ours) :]
        for name, result in zip(PEERS, theirs, strict=True):
            report(f"{name} usage", result)
        for job, result in zip(ours, results, strict=False):
            report(job, result, f"{min(one.seconds for one in theirs) / result.seconds:.2f}x as fast")

    def ccusage(self) -> None:
        if self.read_as != "transcripts":
            return
        # It reads what lies under its home folder, so it gets one that holds only the workload.
        home = emptied(self.work / "ccusage")
        shutil.copytree(self.logs, home / ".claude/projects/workload", copy_function=os.link)
        alone = ["env", "-i", f"HOME={home}", f"PATH={os.environ['PATH']}"]
        job = partial(run, *alone, "ccusage", "claude", "daily", "--offline", "--json")
        ours, theirs = in_turn(self.rounds, partial(self.usage, "--from", self.logs), job)
        tokens = json.loads(theirs.output)["totals"]["totalTokens"]
        if tokens != self.truth.input_tokens + self.truth.output_tokens:
            sys.exit(f"ccusage counted {tokens} tokens; the truth is {self.truth}")
        report("ccusage", theirs)
        report("usage --from", ours, f"{theirs.seconds / ours.seconds:.2f}x as fast")

    def queries(self) -> None:
        self.ingest()
        self.export()
        self.runlake("export", "tool_io", "--out", self.out)
        ratios = []
        for file in sorted(ROOT.glob("queries/*.sql")):
            jobs = partial(self.runlake, "sql", "-f", file), partial(peer, "duckdb", "query", file, self.out)
            ours, theirs = in_turn(self.rounds, *jobs)
            if len(json.loads(ours.output)) != len(json.loads(theirs.output)["rows"]):
                sys.exit(f"{file.name} gives another number of rows in DuckDB")
            ratios.append(theirs.seconds / ours.seconds)
            report(file.name, ours, f"duckdb {theirs.seconds:.3f} s, {ratios[-1]:.2f}x as fast")
        print(f"  geometric mean: {statistics.geometric_mean(ratios):.2f}x as fast")

    def lines(self, count: int) -> list[str]:
        """Records that the store does not have."""
        lines, seed = list[str](), time.time_ns()
        while len(lines) < count:
            lines += WORKLOADS[self.workload](seed := seed + 1)[0][0]
        return lines[:count]

    def shapes(self) -> None:
        folder = emptied(self.work / "shapes")
        with (folder / "one.jsonl").open("wb") as one:
            one.writelines(path.read_bytes() for path in sorted(self.logs.iterdir()))
        many, huge = in_turn(self.rounds, self.ingest, partial(self.ingest, folder))
        self.usage()
        report("ingest as one file", huge, f"{huge.seconds / many.seconds:.2f}x the time of many files")
        emptied(folder)
        for number, line in enumerate(self.lines(50_000)):
            (folder / f"{number}.json").write_text(line)
        report("ingest of 50,000 one-record files", in_turn(self.rounds, partial(self.ingest, folder))[0])

    def sized(self) -> dict[str, Callable[[], Result]]:
        """The jobs that are compared between two sizes, in the order in which they can run."""
        lookup, extra = build("--bench", "export_as_arrow"), self.work / "extra.jsonl"

        def first(column: str) -> str:
            query = f"SELECT {column} FROM documents WHERE source LIKE '%/000005-0.jsonl' AND position = 50"
            return str(json.loads(self.runlake("sql", query).output)[0][column])

        def export_as_arrow() -> Result:
            result = run(lookup, self.store, first("key"))
            return replace(result, seconds=float(result.output))

        def add() -> Result:
            extra.write_text("".join(self.lines(1_000)))
            return self.runlake("ingest", extra)

        return {
            "ingest": self.ingest,
            "usage": self.usage,
            "export": self.export,
            "get": lambda: self.runlake("get", first("doc_id")),
            "export_as_arrow": export_as_arrow,
            "adding 1,000 records": add,
        }

    def scale(self) -> None:
        large = replace(self, gigabytes=self.gigabytes * 10)
        for (job, one), ten in zip(self.sized().items(), large.sized().values(), strict=True):
            before, after = in_turn(1 if job in ("ingest", "export") else 3 * self.rounds, one, ten)
            ratio = f"{after.seconds / before.seconds:.2f}x the {before.seconds:.3f} s at {self.gigabytes:g} GB"
            report(f"{job} at {large.gigabytes:g} GB", after, ratio)
        for folder in (large.store, large.out):
            shutil.rmtree(folder)

    def commits(self) -> None:
        folder, count = emptied(self.work / "commits"), max(int(10_000 * self.gigabytes), 20)
        drip: list[str | Path] = [self.binary, "--store", self.work / "commits/.drip"]
        start = time.perf_counter()
        for number, line in enumerate(self.lines(count)):
            (folder / f"{number}.json").write_text(line)
            run(*drip, "ingest", folder / f"{number}.json")
        each = (time.perf_counter() - start) / count
        self.ingest(folder)
        query = ["--format", "json", "sql", "-f", str(ROOT / "queries/tokens_by_day_and_model.sql")]
        jobs = partial(run, self.binary, "--store", self.store, *query), partial(run, *drip, *query)
        at_once, dripped = in_turn(5 * self.rounds, *jobs)
        if at_once.output != dripped.output:
            sys.exit("the store that was fed a record at a time gives other totals")
        remark = f"{dripped.seconds / at_once.seconds:.2f}x the time after one; {each:.3f} s for each ingest"
        report(f"a query after {count:,} commits", dripped, remark)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "target/bench", help="where logs and stores go")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--workloads", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    parser.add_argument("--gigabytes", type=float, default=1, help="the size of a workload; `scale` adds ten times it")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--binary", type=Path, help="measure this runlake instead of building one")
    arguments = parser.parse_args()
    binary = arguments.binary or build("--bin", "runlake")
    suites = [suite for suite in arguments.suites if suite != "growth"]
    for workload in arguments.workloads if suites else []:
        bench = Bench(binary, arguments.work.resolve(), workload, arguments.gigabytes, arguments.rounds)
        files = len(list(bench.logs.iterdir()))
        print(f"{workload}: {megabytes(bench.logs):,.0f} MB in {files:,} files, {bench.truth.calls:,} calls")
        for suite in suites:
            getattr(bench, suite)()
    # Last, since a child's peak memory counts from this process's, and these logs are built in memory.
    if "growth" in arguments.suites:
        growth.measure(binary, arguments.work.resolve(), arguments.gigabytes, arguments.rounds)


if __name__ == "__main__":
    main()
