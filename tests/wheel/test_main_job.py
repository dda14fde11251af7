"""The main job, on any system: with the wheel's command, or with the one that RUNLAKE names."""

import os
import shutil
import subprocess
import sysconfig
from decimal import Decimal

import duckdb
import polars
import pyarrow
import pyarrow.compute
import pytest

COMMAND = os.environ.get("RUNLAKE") or shutil.which("runlake", path=sysconfig.get_path("scripts"))
CALLS, TOKENS, COST = 226, 7_926_260, Decimal("12.5503")


def is_whole(calls, tokens, cost):
    return (calls, tokens, type(cost), round(cost, 4)) == (CALLS, TOKENS, Decimal, COST)


def totals_of(folder):
    query = "SELECT count(*), sum(total_tokens), sum(cost_usd) FROM read_parquet($1)"
    return duckdb.execute(query, [f"{folder.as_posix()}/usage/*/*.parquet"]).fetchall()[0]


def test_the_command_exports_the_sample(sample_data, tmp_path):
    subprocess.run([COMMAND, "export", "--from", sample_data, "--out", tmp_path / "out"], check=True)
    assert is_whole(*totals_of(tmp_path / "out"))


def test_the_command_keeps_a_store_and_gives_its_exit_status(sample_data, tmp_path):
    def status(*arguments):
        return subprocess.run([COMMAND, *arguments], cwd=tmp_path).returncode

    assert [status("ingest", sample_data), status("compact"), status("verify"), status("export", "--out", "o")] == [
        0
    ] * 4
    assert is_whole(*totals_of(tmp_path / "o"))
    assert [status("sql", "SELECT nothing"), status("--no-such-flag"), status("usage", "--budget", "1")] == [1, 2, 4]


def test_a_query_reaches_all_four_libraries(sample):
    result = sample.sql("SELECT * FROM usage")
    for table in (result.to_arrow(), pyarrow.table(result)):
        assert is_whole(
            len(table), *(pyarrow.compute.sum(table[name]).as_py() for name in ("total_tokens", "cost_usd"))
        )
    for frame in (result.to_polars(), polars.DataFrame(result)):
        assert is_whole(len(frame), frame["total_tokens"].sum(), frame["cost_usd"].sum())
    assert is_whole(*duckdb.sql("SELECT count(*), sum(total_tokens), sum(cost_usd) FROM result").fetchall()[0])
    frame = result.to_pandas()
    assert (len(frame), frame.total_tokens.sum()) == (CALLS, TOKENS)
    assert (frame.cost_usd * 0.85).sum() == pytest.approx(float(COST) * 0.85, abs=1e-4)
