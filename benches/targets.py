"""Prints the figures that runlake reaches for the cost table, ingest and export, and marks those that miss its aims."""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import Result, in_turn, megabytes
from run import PEERS, ROOT, Bench, build

WORKLOADS = ["coding", "transcripts", "foundation_ai", "conversations"]
# The least speed against the faster peer, for each workload.
LEAST = {
    "usage --from, speed": [2.0, 1.25, 1.25, 2.0],
    "export documents usage --from, speed": [1.75, 1.25, 1.4, 2.5],
    "ingest, speed": [1.5, 1.0, 1.15, 4.0],
}
MOST = {
    "export --from, time over the two tables'": 1.75,
    "export from a store, time over the two tables'": 1.75,
    "label of one run, time over the ingest's": 0.2,
    "erase of one run, time over the ingest's": 0.2,
    "the two tables, size over DuckDB's": 1.25,
    "the store, size over DuckDB's": 1.1,
    "highest peak, MB": 400,
}


def change_runs(bench: Bench) -> tuple[float, float]:
    """The median seconds to label and to erase one run, of some that lie all over the store."""
    runs = json.loads(bench.runlake("sql", "SELECT run_id, key FROM runs ORDER BY run_id").output)
    chosen = runs[:: max(len(runs) // bench.rounds, 1)][: bench.rounds]
    labels = [bench.runlake("label", "team=red", "--where", f"run_id = '{run['run_id']}'") for run in chosen]
    erasures = [bench.runlake("erase", "--key", run["key"], "--yes") for run in chosen]
    return statistics.median(one.seconds for one in labels), statistics.median(one.seconds for one in erasures)


def measure(bench: Bench) -> dict[str, float]:
    ours: dict[str, Callable[[], Result]] = {
        "usage": partial(bench.usage, "--from", bench.logs),
        "ingest": bench.ingest,
        "from store": bench.export,
        "all tables": bench.export_from,
        # Last, so that its files are there to be measured.
        "two tables": partial(bench.export_from, "documents", "usage"),
    }
    theirs = {f"{name} {job}": partial(bench.peer, name, job) for job in ("usage", "archive") for name in PEERS}
    jobs = ours | theirs
    results = dict(zip(jobs, in_turn(bench.rounds, *jobs.values()), strict=True))
    seconds = {job: result.seconds for job, result in results.items()}
    print(f"{bench.workload}, seconds:", ", ".join(f"{job} {time:.2f}" for job, time in seconds.items()), flush=True)
    sums, archive = (min(seconds[f"{name} {job}"] for name in PEERS) for job in ("usage", "archive"))
    exported, stored, by_duckdb = map(megabytes, (bench.out, bench.store, bench.work / "duckdb"))
    label, erase = change_runs(bench)
    figures = [
        sums / seconds["usage"],
        archive / seconds["two tables"],
        archive / seconds["ingest"],
        seconds["all tables"] / seconds["two tables"],
        seconds["from store"] / seconds["two tables"],
        label / seconds["ingest"],
        erase / seconds["ingest"],
        exported / by_duckdb,
        stored / by_duckdb,
        max(results[job].peak_mb for job in ours),
    ]
    return dict(zip([*LEAST, *MOST], figures, strict=True))


def cell(name: str, column: int, figure: float) -> str:
    target = LEAST[name][column] if name in LEAST else MOST[name]
    is_met = figure >= target if name in LEAST else figure <= target
    shown = f"{figure:.0f}" if figure >= 100 else f"{figure:.2f}"
    return shown if is_met else f"{shown}, misses {target:g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=ROOT / "target/bench", help="where logs and stores go")
    parser.add_argument("--gigabytes", type=float, default=1, help="the size of a workload")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--binary", type=Path, help="measure this runlake instead of building one")
    arguments = parser.parse_args()
    binary = arguments.binary or build("--bin", "runlake")
    work = arguments.work.resolve()
    columns = [measure(Bench(binary, work, name, arguments.gigabytes, arguments.rounds)) for name in WORKLOADS]
    print("\n| figure |", " | ".join(WORKLOADS), "|")
    print("| --- " * (len(WORKLOADS) + 1) + "|")
    for name in [*LEAST, *MOST]:
        cells = [cell(name, column, figures[name]) for column, figures in enumerate(columns)]
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
