"""Real PostgreSQL clients against `runlake serve`."""

import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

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
    assert inspector.get_view_names() == ["project_usage"]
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
    command = ["java", "-cp", "/usr/share/java/postgresql.jar", program, str(parts.port), parts.password]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert {"TABLE usage", "VIEW project_usage", "column input_tokens int8", "column cost_usd numeric"} <= set(lines)
    query = "SELECT count(*), sum(cost_usd)::text FROM usage WHERE model = 'gpt-5' AND created_at >= '2026-07-20'"
    assert [line for line in lines if line.startswith("row")] == ["row {} {}".format(*sample.rows(query)[0])] * 8
