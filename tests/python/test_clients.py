"""Real PostgreSQL clients against `runlake serve`."""

import asyncio
import json
import os
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

import adbc_driver_postgresql.dbapi
import asyncpg
import connectorx
import psycopg
import pytest
import sqlalchemy
from values import plain


def psql(url, command):
    return subprocess.check_output(["psql", "-X", "-v", "ON_ERROR_STOP=1", url, "-c", command], text=True)


def test_psql(url):
    assert all(name in psql(url, r"\dt") for name in ["documents", "usage", "tool_calls"])
    assert "tool_calls" in psql(url, r"\dt+")
    assert "project_usage" in psql(url, r"\dv")
    columns = [[cell.strip() for cell in line.split("|")[:2]] for line in psql(url, r"\d usage").splitlines()]
    assert ["input_tokens", "bigint"] in columns
    assert ["created_at", "timestamp with time zone"] in columns
    assert "gpt-4o" in psql(url, "SELECT model FROM usage")


@pytest.mark.parametrize("extended", [False, True])
def test_the_queries_give_the_same_rows(sample, url, query, extended):
    with psycopg.connect(url) as connection:
        assert plain(connection.execute(query, binary=extended, prepare=extended)) == plain(sample.rows(query))


@pytest.mark.parametrize(
    ("condition", "value", "literal"),
    [
        ("model = %s", "gpt-4o", "'gpt-4o'"),
        ("model = %s", "x' OR '1' = '1", "'none'"),
        ("input_tokens > %s", 20_000, "20000"),
        ("cost_usd > %s", Decimal("0.05"), "0.05"),
        ("cost_usd > %s", 0.05, "0.05"),
        ("created_at >= %s", datetime(2026, 8, 1, 12, tzinfo=UTC), "'2026-08-01T12:00:00Z'"),
        ("created_at >= %s", date(2026, 8, 1), "'2026-08-01'"),
        ("created_at >= %s", "2026-08-01", "'2026-08-01'"),
        ("labels->>'project' = %s", "search", "'search'"),
        ("total_tokens = ANY(%s)", [18837, 5], "[18837, 5]"),
        ("created_at > now() - %s", timedelta(days=9999), "interval '9999 days'"),
        ("cost_usd * %s > 1", Decimal("10000.50"), "10000.5"),
        ("model = ANY(%s)", ["gpt-5", "gpt-4o"], "['gpt-5', 'gpt-4o']"),
    ],
)
def test_bound_parameters(sample, url, condition, value, literal):
    query = f"SELECT count(*) FROM usage WHERE {condition}"
    with psycopg.connect(url) as connection:
        assert plain(connection.execute(query, [value])) == sample.rows(query % literal)


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_reflects(sample, url, driver):
    engine = sqlalchemy.create_engine(url.replace("postgresql:", f"postgresql+{driver}:"))
    inspector = sqlalchemy.inspect(engine)
    assert {"usage", "runs"} <= set(inspector.get_table_names())
    assert {"project_usage", "dearest_runs"} <= set(inspector.get_view_names())
    assert "public" in inspector.get_schema_names()
    metadata = sqlalchemy.MetaData()
    metadata.reflect(engine, views=True)
    usage = sqlalchemy.Table("usage", sqlalchemy.MetaData(), autoload_with=engine)
    assert list(usage.c.keys()) == [row[0] for row in sample.rows("DESCRIBE usage")]
    assert [usage.c[name].type.python_type for name in ["model", "total_tokens", "cost_usd", "created_at"]] == [
        str,
        int,
        Decimal,
        datetime,
    ]
    assert list(metadata.tables["project_usage"].c.keys()) == ["project", "cost_usd"]
    with engine.connect() as connection:
        total = connection.scalar(
            sqlalchemy.select(sqlalchemy.func.sum(usage.c.total_tokens)).where(usage.c.model == "gpt-5")
        )
    assert [[total]] == sample.rows("SELECT sum(total_tokens) FROM usage WHERE model = 'gpt-5'")


def test_jdbc(sample, url):
    parts, program = urlsplit(url), Path(__file__).parents[1] / "java/Browse.java"
    command = [
        "java",
        "-Duser.timezone=UTC",
        "-cp",
        "/usr/share/java/postgresql.jar",
        program,
        str(parts.port),
        parts.password,
    ]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert {"TABLE usage", "VIEW project_usage", "column input_tokens int8", "column cost_usd numeric"} <= set(lines)
    query = "SELECT count(*), sum(cost_usd)::text FROM usage WHERE model = 'gpt-5' AND created_at >= '2026-07-20'"
    assert [line for line in lines if line.startswith("row")] == ["row {} {}".format(*sample.rows(query)[0])] * 8
    assert {"limited 3", "most rows 250000", "fetched 250000"} <= set(lines)
    assert "by date {}".format(*sample.rows("SELECT count(*) FROM usage WHERE created_at >= '2026-07-23'")[0]) in lines


USAGE = "SELECT call_id, created_at, total_tokens, cost_usd FROM usage ORDER BY 1"


def test_asyncpg_with_a_pool(sample, url):
    async def read():
        async with asyncpg.create_pool(url, min_size=1, max_size=2) as pool:
            rows = await pool.fetch(USAGE)
            assert (str, datetime, int, Decimal) in {tuple(map(type, row)) for row in rows}
            assert plain(rows) == plain(sample.rows(USAGE))
            query = "SELECT total_tokens * $1, ARRAY[1.5] FROM usage WHERE created_at > $2 AND cost_usd > $3 LIMIT $4"
            rows = await pool.fetch(query, 2, datetime(2026, 1, 1, tzinfo=UTC), Decimal("0.001"), 3)
            assert [row[1] for row in rows] == [[Decimal("1.5")]] * 3
            async with pool.acquire() as connection, connection.transaction():
                assert len([row async for row in connection.cursor(USAGE, prefetch=50)]) == len(sample.rows(USAGE))

    asyncio.run(read())


def test_adbc(sample, url):
    with adbc_driver_postgresql.dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(USAGE)
        table = cursor.fetch_arrow_table()
        assert "usage" in str(connection.adbc_get_objects(depth="tables").read_all().to_pylist())
    assert [str(kind) for kind in table.schema.types[:3]] == ["string", "timestamp[us, tz=UTC]", "int64"]
    # The driver gives any numeric as text.
    rows = [[*row[:3], row[3] and Decimal(row[3])] for row in (list(row.values()) for row in table.to_pylist())]
    assert plain(rows) == plain(sample.rows(USAGE))


@pytest.mark.parametrize("protocol", ["binary", "csv", "cursor"])
def test_connectorx(sample, url, protocol):
    table = connectorx.read_sql(url, USAGE, return_type="arrow", protocol=protocol)
    assert [str(kind)[:7] for kind in table.schema.types] == ["string", "timesta", "int64", "decimal"]
    assert plain(row.values() for row in table.to_pylist()) == plain(sample.rows(USAGE))


def test_node(sample, url):
    program = """
        const client = new (require("pg").Client)(process.argv[1]);
        client.connect().then(() => client.query(process.argv[2] + " LIMIT $1", [1000])).then(({fields, rows}) => {
            console.log(JSON.stringify([fields.map(field => field.dataTypeID), rows.map(Object.values)]));
            client.end();
        });"""
    command = ["node", "-e", program, url, USAGE]
    types, rows = json.loads(subprocess.check_output(command, cwd=os.environ["RUNLAKE_TEST_FRAMEWORKS"]))
    assert types == [25, 1184, 20, 1700]
    expected = [[name, tokens, cost] for name, _, tokens, cost in sample.rows(USAGE)]
    assert [[name, tokens and int(tokens), cost and float(cost)] for name, _, tokens, cost in rows] == expected


def test_a_named_cursor(url):
    with psycopg.connect(url) as connection:
        with connection.cursor("Rows") as cursor:
            cursor.execute("SELECT g FROM generate_series(1, %s) g", [20_000])
            assert cursor.fetchmany(2) == [(1,), (2,)]
            cursor.scroll(10_000)
            assert cursor.fetchall() == [(number,) for number in range(10_003, 20_001)]
        connection.execute("DECLARE held CURSOR WITH HOLD FOR SELECT 1; DECLARE other CURSOR FOR SELECT 2")
        connection.commit()
        assert connection.execute("fetch 2048 in held").fetchall() == [(1,)]
        with pytest.raises(psycopg.errors.InvalidCursorName):
            connection.execute("FETCH other")
