"""Timing whole processes, and printing what was found."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    seconds: float
    peak_mb: float
    output: str


def run(*command: str | Path) -> Result:
    """Runs a command, which must succeed."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Result(seconds, usage.ru_maxrss / 1024, output)


def in_turn(rounds: int, *jobs: Callable[[], Result]) -> list[Result]:
    """Runs the jobs one after another, `rounds` times. Each gets its median time and its highest peak."""
    os.sync()
    results = zip(*([job() for job in jobs] for _ in range(rounds)), strict=True)
    return [
        Result(statistics.median(one.seconds for one in runs), max(one.peak_mb for one in runs), runs[-1].output)
        for runs in results
    ]


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def report(job: str, result: Result, remark: str = "") -> None:
    print(f"  {job:<44}{result.seconds:>9.3f} s{result.peak_mb:>7.0f} MB  {remark}", flush=True)
