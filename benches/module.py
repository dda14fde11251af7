"""Times the installed Python module: its import, and a million rows of `usage` into Polars beside DuckDB's way."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import duckdb
import polars
import runlake
from measure import run
from workloads import DAYS, START


def responses(count: int) -> Iterator[dict[str, object]]:
    for number in range(count):
        usage = {"prompt_tokens": 200 + number % 8_000, "completion_tokens": 20 + number % 900}
        created = START + number * DAYS * 86_400 // count
        about = {"object": "chat.completion", "created": created, "model": "gpt-4o", "usage": usage}
        yield {"id": f"chatcmpl-{number * 0x9E3779B97F4A7C15 % 2**64:024x}", **about}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("target/bench"), help="where the store and export go")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    timed = "import time; start = time.perf_counter(); import runlake; print(time.perf_counter() - start)"
    seconds = statistics.median(float(run(sys.executable, "-c", timed).output) for _ in range(arguments.rounds))
    print(f"import runlake: {seconds:.3f} s")

    folder = arguments.work / f"module-{arguments.rows}"
    store = runlake.open(folder / "store")
    store.ingest(responses(arguments.rows))
    store.export(folder / "out", "usage")
    exported = f"SELECT * FROM read_parquet('{folder}/out/usage/*/*.parquet', hive_partitioning = false)"
    jobs: dict[str, Callable[[], polars.DataFrame]] = {
        "runlake": lambda: store.sql("SELECT * FROM usage").to_polars(),
        "duckdb on the export": lambda: polars.DataFrame(duckdb.sql(exported)),
    }
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for name, job in list(jobs.items()) * arguments.rounds:
        start = time.perf_counter()
        frame = job()
        times[name].append(time.perf_counter() - start)
        if len(frame) != arguments.rows:
            sys.exit(f"{name} gave {len(frame)} rows")
    for name, each in times.items():
        print(f"{arguments.rows:,} rows into Polars, {name}: {statistics.median(each):.3f} s")


if __name__ == "__main__":
    main()
