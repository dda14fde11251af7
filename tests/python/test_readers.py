"""Independent Parquet readers get exactly the tables."""

import duckdb
import polars
import pyarrow.compute
import pyarrow.parquet
import pytest
from values import plain

TABLES = [
    "documents",
    "usage",
    "failed_calls",
    "messages",
    "tool_calls",
    "tool_io",
    "runs",
    "memory",
    "rejects",
    "embeddings",
    "project_usage",
]


@pytest.fixture(scope="module")
def out(sample):
    sample.run("export", "--out", sample.folder / "out")
    sample.run("erase", "--where", "format = 'gemini' AND created_at >= '2026-08-01'", "--yes")
    sample.run("export", "--out", sample.folder / "out")
    sample.run("export", "tool_io", "--out", sample.folder / "out")
    return sample.folder / "out"


@pytest.fixture(scope="module")
def database(out):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    connection.execute("CREATE MACRO jsonb_array_elements_text(list) AS TABLE SELECT unnest(list::JSON::TEXT[])")
    for table in TABLES:
        connection.execute(f"CREATE VIEW {table} AS FROM read_parquet('{out}/{table}/**/*.parquet')")
    return connection


def fetch(database, query):
    return [row.values() for row in pyarrow.table(database.sql(query)).to_pylist()]


@pytest.mark.parametrize("table", TABLES)
def test_every_reader_gets_every_row(sample, out, database, table):
    names = [row[0] for row in sample.rows(f"DESCRIBE {table}")]
    expected = sorted(plain(sample.rows(f"SELECT * FROM {table}")), key=str)
    for rows in [
        [row.values() for row in pyarrow.parquet.read_table(out / table, columns=names).to_pylist()],
        polars.read_parquet(f"{out}/{table}/**/*.parquet").select(names).rows(),
        fetch(database, f"SELECT {', '.join(names)} FROM {table}"),
    ]:
        assert sorted(plain(rows), key=str) == expected


def test_the_stores_own_files_are_plain_parquet(sample):
    files = list(sample.folder.glob("store/data/*-usage-*.parquet"))
    assert files
    for file in files:
        assert pyarrow.parquet.read_table(file).to_pylist() == pyarrow.table(duckdb.read_parquet(str(file))).to_pylist()


def test_money_adds_up_exactly(sample, out, database):
    [[expected]] = sample.rows("SELECT sum(cost_usd)::text FROM usage")
    assert str(pyarrow.compute.sum(pyarrow.parquet.read_table(out / "usage")["cost_usd"])) == expected
    assert str(polars.read_parquet(out / "usage")["cost_usd"].sum()) == expected
    assert str(database.sql("SELECT sum(cost_usd) FROM usage").fetchall()[0][0]) == expected


def test_duckdb_gives_the_same_answer(sample, database, query):
    assert plain(fetch(database, query)) == plain(sample.rows(query))
