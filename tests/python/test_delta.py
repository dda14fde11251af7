"""Independent readers of Delta tables get exactly the store's, whatever happens to the exports."""

import json
import os
import random
import re
import signal
import subprocess
import threading
import time
import uuid

import chdb
import polars
import pyarrow
import pyarrow.fs
import pyarrow.parquet
import pytest
from conftest import ROOT
from deltalake import DeltaTable
from values import call, plain

TABLES = ["documents", "usage", "failed_calls", "messages", "tool_calls", "runs", "memory", "rejects", "annotations"]
JULY, MONTH = 1784534400, 31 * 86400


def read_by_all(table, names):
    columns = ", ".join(f"`{name}`" for name in names)
    query = f"SELECT {columns} FROM deltaLakeLocal('{table}') SETTINGS output_format_arrow_string_as_string = 0"
    of_deltalake = DeltaTable(table).to_pyarrow_table(columns=names, engine="datafusion")
    # ClickHouse has one type for text and bytes.
    of_chdb = chdb.query(query, "ArrowTable")
    if of_chdb.num_rows:
        of_chdb = pyarrow.table([of_chdb[field.name].cast(field.type) for field in of_deltalake.schema], names)
    return {
        "deltalake": [row.values() for row in of_deltalake.to_pylist()],
        "Polars": polars.read_delta(str(table)).select(names).rows(),
        "chDB": [row.values() for row in of_chdb.to_pylist()],
    }


def assert_equal(lake, table, query, when=""):
    # Through Arrow, since JSON has no bytes.
    file = lake.folder / "expected.parquet"
    lake.run("sql", query, "-o", file, stderr=subprocess.DEVNULL)
    expected = pyarrow.parquet.read_table(file)
    rows = sorted(plain(row.values() for row in expected.to_pylist()), key=str)
    for reader, found in read_by_all(table, expected.column_names).items():
        assert sorted(plain(found), key=str) == rows, f"{reader} on {table.name} {when}"


def line(session, number, seconds, tokens):
    """A reply of Claude Code. A later line with the same number corrects its count."""
    message = {"id": f"msg_{number:024}x", "role": "assistant", "model": "claude-sonnet-4-5"}
    message |= {"content": [{"type": "text", "text": f"Reply {number} of {session}"}]}
    message |= {"usage": {"input_tokens": 10, "output_tokens": tokens}}
    record = {"type": "assistant", "sessionId": session, "uuid": str(uuid.UUID(int=number << 32 | tokens))}
    when = time.strftime("%FT%TZ", time.gmtime(seconds)) if seconds else None
    return record | {"timestamp": when, "message": message}


@pytest.mark.parametrize("seed", range(int(os.environ.get("RUNLAKE_SEEDS", 1))))
def test_every_reader_gets_every_table_after_any_history(lake, seed):
    chance, out = random.Random(seed), lake.folder / "out"
    lake.run("ingest", ROOT / "sample_data")
    subprocess.run([*lake.command, "ingest", "-"], input=b"{not JSON \xff\n", capture_output=True)
    for step in range(45):
        session = f"s{chance.randrange(12)}"
        match chance.randrange(10):
            case 0:
                lake.run("erase", "--key", session, "--yes")
            case 1:
                lake.run("prune", "--older-than", chance.choice(["2026-07-21", "2026-08-01", "2026-09-01"]), "--yes")
            case 2:
                lake.run(chance.choice(["compact", "rebuild"]))
            case _:
                for number in chance.sample(range(60), 3):
                    seconds = number % 4 and JULY + number % 3 * MONTH
                    lake.ingest(line(f"s{number % 12}", number, seconds, step + 1))
        lake.run("export", "--delta", "--out", out)
        for table in TABLES if step % 11 == 0 else [chance.choice(["usage", "documents", "runs", "messages"])]:
            assert_equal(lake, out / table, f"SELECT * FROM {table}", f"at step {step}")

    # The last checkpoint alone must stand for all before it.
    log = out / "usage/_delta_log"
    checkpoints = sorted(log.glob("*.checkpoint.parquet"))
    assert len(checkpoints) >= 3
    for file in log.glob("0*"):
        if file.name[:20] < checkpoints[-1].name[:20]:
            file.unlink()
    lake.ingest(line("last", 99, JULY, 1))
    lake.run("export", "--delta", "--out", out)
    assert_equal(lake, out / "usage", "SELECT * FROM usage")
    in_july = polars.scan_delta(str(out / "usage")).filter(polars.col("month") == "2026-07").collect()
    assert [[len(in_july)]] == lake.rows("SELECT count(*) FROM usage WHERE to_char(created_at, 'YYYY-MM') = '2026-07'")


def test_every_type_of_a_query_is_read_back(lake):
    lake.ingest(call(1))
    query = """SELECT created_at, created_at::date AS day, created_at::time AS clock, created_at::timestamp AS bare,
        1::smallint AS small, 2::int AS medium, 0.5::real AS short, 0.25::float8 AS long, true AS flag, NULL AS nothing,
        cost_usd, cost_usd / 3 AS third, ARRAY[1, 2] AS list, named_struct('a', 1, 'b', 'x') AS record,
        interval '1 day' AS span, 'é' AS "größe" FROM usage"""
    lake.run("export", "embeddings", "tool_io", "--delta", "--out", lake.folder / "out", "--query", f"kinds={query}")
    assert_equal(lake, lake.folder / "out/kinds", query)
    for table in ["embeddings", "tool_io"]:
        assert_equal(lake, lake.folder / "out" / table, f"SELECT * FROM {table}")


def test_other_columns_and_partitions_are_versions_of_one_table(lake):
    lake.ingest(call(1))
    table, ids = lake.folder / "out/calls", set()
    steps = [("model", []), ("model, total_tokens", []), ("model", ["--partition", "day", "--replace"])]
    for version, (columns, options) in enumerate(steps):
        query = f"SELECT created_at, {columns} FROM usage"
        lake.run("export", "--delta", "--out", table.parent, "--query", f"calls={query}", *options)
        assert_equal(lake, table, query)
        assert DeltaTable(table).version() == version
        ids.add(DeltaTable(table).metadata().id)
    assert len(ids) == 1 and DeltaTable(table).metadata().partition_columns == ["day"]
    assert [commit["operation"] for commit in DeltaTable(table).history()] == ["WRITE"] * 3


def test_another_engine_may_checkpoint_but_not_commit(lake):
    out = lake.folder / "out"
    for number in range(3):
        lake.ingest(call(number))
        lake.run("export", "--delta", "--out", out)
        DeltaTable(out / "usage").create_checkpoint()
    assert_equal(lake, out / "usage", "SELECT * FROM usage")
    assert DeltaTable(out / "usage", version=0).to_pyarrow_table(engine="datafusion").num_rows == 1

    DeltaTable(out / "usage").delete()
    DeltaTable(out / "usage").create_checkpoint()
    lake.ingest(call(3))
    before = sorted(out.rglob("*"))
    refused = subprocess.run([*lake.command, "export", "--delta", "--out", out], capture_output=True, text=True)
    assert refused.returncode == 1 and "another engine in version 3 (delta-rs" in refused.stderr
    assert sorted(out.rglob("*")) == before


class Place:
    """A folder, or a prefix on the S3 server that `.ci/run` starts."""

    def __init__(self, lake, kind):
        self.lake, self.url, self.options = lake, str(lake.folder / "out"), {}
        self.files, self.path = pyarrow.fs.LocalFileSystem(), self.url
        if kind == "s3":
            endpoint = f"http://127.0.0.1:{os.environ['RUNLAKE_TEST_S3_PORT']}"
            self.path = f"runlake/{uuid.uuid4()}"
            self.url = f"s3://{self.path}"
            self.options = {"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
            self.options |= {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
            keys = {"access_key": "dummy-key", "secret_key": "dummy-secret"}
            self.files = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", **keys)

    def start(self, *arguments):
        command = [*self.lake.command, "export", "--out", self.url, *arguments]
        return subprocess.Popen(command, env=self.options, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def export(self, *arguments):
        with self.start(*arguments) as export:
            assert export.wait() == 0, export.stderr.read()

    def calls(self):
        table = DeltaTable(f"{self.url}/usage", storage_options=self.options)
        return sorted(table.to_pyarrow_table(columns=["call_id"], engine="datafusion")["call_id"].to_pylist())

    def has(self, name):
        return self.files.get_file_info(f"{self.path}/{name}").is_file

    def wait_for(self, name, export):
        while not self.has(name) and export.poll() is None:
            time.sleep(0.001)


def add_round(lake, number):
    """Six calls in as many months, so that half an export would show. Returns all calls so far."""
    lake.ingest(*(call(number * 6 + month, created=JULY + month * MONTH) for month in range(6)))
    return sorted(row[0] for row in lake.rows("SELECT call_id FROM usage"))


@pytest.fixture(params=["disk", "s3"])
def place(lake, request):
    return Place(lake, request.param)


def test_a_reader_sees_only_whole_versions_while_exports_are_killed(lake, place):
    versions = [add_round(lake, 0)]
    began = time.monotonic()
    place.export("--delta")
    seconds = time.monotonic() - began
    seen, is_done = [], threading.Event()

    def poll():
        while not is_done.is_set():
            try:
                seen.append(place.calls())
            except Exception as error:
                seen.append(error)

    reader = threading.Thread(target=poll)
    reader.start()
    chance, interrupted = random.Random(1), 0
    try:
        for number in range(1, 30):
            versions.append(add_round(lake, number))
            with place.start("--delta") as export:
                if number % 3:
                    place.wait_for("_runlake_unfinished", export)
                    time.sleep(chance.random() * seconds)
                    export.kill()
                assert export.wait() in (0, -signal.SIGKILL), export.stderr.read()
            interrupted += place.has("_runlake_unfinished")
    finally:
        is_done.set()
        reader.join()
    assert interrupted and len({len(calls) for calls in seen if calls in versions}) > 5
    assert [calls for calls in seen if calls not in versions] == []

    # Nothing that the killed ones wrote outlasts an erasure.
    lake.run("erase", "--where", "true", "--yes")
    place.export("--delta")
    left = place.files.get_file_info(pyarrow.fs.FileSelector(f"{place.path}/documents", recursive=True))
    assert place.calls() == [] and sum(file.base_name.startswith("runlake-") for file in left) == 1


@pytest.mark.parametrize("kind", [[], ["--delta"]], ids=["plain", "delta"])
def test_exports_that_start_together_all_succeed(lake, place, kind):
    running = []
    for number in range(5):
        calls = add_round(lake, number)
        running += [place.start(*kind), place.start(*kind)]
    for export in running:
        with export:
            assert export.wait() == 0, export.stderr.read()
    if kind:
        assert place.calls() == calls
    else:
        table = pyarrow.parquet.read_table(f"{place.path}/usage", filesystem=place.files)
        assert sorted(table["call_id"].to_pylist()) == calls
    tables = json.loads(lake.run("export", "--out", place.url, "--verify", "--format=json", *kind, env=place.options))
    assert sum(table["written"] for table in tables) == 0 and not place.has("_runlake_lock")


def test_an_export_that_stalls_loses_its_turn_and_changes_nothing_more(lake):
    place = Place(lake, "s3")
    add_round(lake, 0)
    with place.start("--delta") as stalled:
        place.wait_for("_runlake_unfinished", stalled)
        stalled.send_signal(signal.SIGSTOP)
        try:
            calls = add_round(lake, 1)
            place.export("--delta")
        finally:
            stalled.send_signal(signal.SIGCONT)
        assert stalled.wait() == 1
        assert re.search("another export took|not be renewed|has just committed", stalled.stderr.read())
    assert place.calls() == calls
