"""What `runlake serve` guarantees, one test for each thing that a ready-made server gets wrong."""

import os
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from conftest import ROOT
from psycopg import errors
from values import call, plain

ENDLESS = "SELECT sum(value % 7) FROM generate_series(1, 1000000000000)"


def connect(url, **options):
    return psycopg.connect(url, autocommit=True, **options)


def one(connection, query, **options):
    return connection.execute(query, **options).fetchone()[0]


def test_subqueries_are_answered_not_nulled(sample, url):
    query = "SELECT run_id, (SELECT count(*) FROM usage WHERE usage.run_id = runs.run_id) FROM runs ORDER BY 1"
    with connect(url) as connection:
        assert plain(connection.execute(query)) == sample.rows("SELECT run_id, calls FROM runs ORDER BY 1")
        mixed = "SELECT (SELECT count(*) FROM project_usage WHERE project_usage.project = 'search') -- pg_class"
        assert one(connection, mixed) > 0


@pytest.mark.parametrize("name", [path.stem for path in sorted(ROOT.glob("queries/*.sql"))])
def test_a_built_in_query_is_a_view(sample, url, name):
    with connect(url) as connection:
        result = connection.execute(f"SELECT * FROM public.{name}")
        assert plain(result) == plain(sample.rows(name))
        listed = "SELECT column_name FROM information_schema.columns WHERE table_name = %s ORDER BY ordinal_position"
        assert [row[0] for row in connection.execute(listed, [name])] == [column.name for column in result.description]


def test_a_saved_view_hides_a_built_in_one_and_may_use_another(lake):
    lake.ingest(call(1))
    lake.run("view", "dearest_runs", "SELECT calls AS mine FROM stop_reasons")
    with lake.serving() as url, connect(url) as connection:
        assert one(connection, "SELECT mine FROM dearest_runs") == 1
        lake.run("view", "dearest_runs", "--drop")
        assert connection.execute("SELECT total_cost_usd FROM dearest_runs").fetchall() == []


@pytest.mark.parametrize("login", [{"password": "wrong"}, {"user": "postgres"}, {"user": "postgres", "password": ""}])
def test_only_the_user_with_the_password_gets_in(url, login):
    with pytest.raises(psycopg.OperationalError, match="(?i)password"):
        connect(url, **login)


def test_a_given_password_is_used_and_not_printed(sample):
    with sample.serving(RUNLAKE_PASSWORD="dummy-password") as url:
        assert "dummy" not in url
        assert one(connect(url, password="dummy-password", require_auth="scram-sha-256"), "SELECT 1") == 1


def test_tls(sample, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    for arguments, words in [
        (["--listen", "0.0.0.0:0"], "needs TLS"),
        (["--tls-cert", key, "--tls-key", key], "certificate"),
    ]:
        refusal = subprocess.run([*sample.command, "serve", *arguments], capture_output=True, text=True, timeout=60)
        assert refusal.returncode == 1 and words in refusal.stderr
    with sample.serving("--tls-cert", cert, "--tls-key", key) as url:
        assert one(connect(url, sslmode="verify-full", sslrootcert=str(cert)), "SELECT 1") == 1
        with pytest.raises(psycopg.OperationalError, match="requires TLS"):
            connect(url, sslmode="disable")


@pytest.mark.parametrize("prepare", [False, True])
@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM usage",
        "DROP TABLE usage",
        "CREATE VIEW v AS SELECT 1",
        "SELECT 1 INTO copied",
        "COPY (SELECT 1) TO '{}/leak.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{}/leak.csv'",
        "EXPLAIN ANALYZE SELECT oid INTO copied FROM pg_class",
        "DECLARE c CURSOR FOR SELECT 1 INTO copied",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{}/mine.csv'",
        "SELECT * FROM '{}/mine.csv'",
        "SET datafusion.execution.batch_size = 1",
    ],
)
def test_nothing_writes_or_reads_outside_the_store(url, tmp_path, statement, prepare):
    (tmp_path / "mine.csv").write_text("a\n1\n")
    with connect(url) as connection:
        with pytest.raises(psycopg.DatabaseError):
            connection.execute(statement.format(tmp_path), prepare=prepare)
        assert one(connection, "SELECT count(*) FROM usage") > 0
    assert os.listdir(tmp_path) == ["mine.csv"]


def test_settings_are_per_connection(url):
    day = "SELECT date_trunc('day', min(created_at)) FROM usage"
    with connect(url) as tokyo, connect(url) as other:
        tokyo.execute("SET TIME ZONE 'Asia/Tokyo'")
        assert (one(tokyo, "SHOW timezone"), one(other, "SHOW timezone")) == ("Asia/Tokyo", "UTC")
        assert [one(connection, day).timestamp() % 86_400 / 3_600 for connection in (tokyo, other)] == [15, 0]


def test_a_prepared_statement_sees_the_latest_commit(lake):
    lake.ingest(call(0))
    with lake.serving() as url, connect(url) as connection:
        for number in range(1, 4):
            assert one(connection, "SELECT count(*) FROM usage", prepare=True) == number
            lake.ingest(call(number))
        lake.run("view", "late", "SELECT 5")
        assert one(connection, "SELECT * FROM late") == 5


def test_timeout_and_cancel_stop_a_running_query(sample, url):
    with sample.serving("--statement-timeout", "1") as limited, pytest.raises(errors.QueryCanceled, match="timeout"):
        connect(limited, options="-c statement_timeout=0").execute(ENDLESS)
    with connect(url) as connection:
        threading.Timer(2, connection.cancel).start()
        with pytest.raises(errors.QueryCanceled, match="user request"):
            connection.execute(ENDLESS)
        assert one(connection, "SELECT 1") == 1


def test_the_memory_limit_fails_only_its_query(sample):
    with sample.serving("--memory-limit", "2MB") as url, connect(url) as connection:
        with pytest.raises(errors.OutOfMemory):
            connection.execute("SELECT array_agg(value) FROM generate_series(1, 5000000)")
        assert one(connection, "SELECT 1") == 1


def test_slow_and_vanished_clients_hold_nobody_up(url):
    stalled = [connect(url) for _ in range(6)]
    for connection in stalled:
        connection.pgconn.send_query(b"SELECT repeat('x', 1000) FROM generate_series(1, 100000000)")
    for connection in stalled[:3]:
        connection.close()
    assert one(connect(url), "SELECT count(*) FROM usage") > 0
    for connection in stalled[3:]:
        connection.close()


@pytest.mark.parametrize("binary", [False, True])
def test_types_reach_the_client(url, binary):
    query = """SELECT '{"a":[1]}'->'a', row_number() OVER (), 'a' || chr(0), NULL, [1.5, 2.0], 1.25::decimal(18, 9)"""
    assert plain(connect(url).execute(query, binary=binary)) == [["[1]", 1, "a\ufffd", None, [1.5, 2.0], 1.25]]


def test_32_clients_get_whole_commits_during_ingest(lake):
    """Set RUNLAKE_LOAD_SECONDS to go on for longer."""
    lake.ingest(*map(call, range(10)))
    deadline = time.monotonic() + float(os.environ.get("RUNLAKE_LOAD_SECONDS", 8))

    def client(url):
        counts = [10]
        with connect(url) as connection:
            while counts[-1] == 10 or time.monotonic() < deadline:
                query = "SELECT count(*), sum(total_tokens), (SELECT count(*) FROM documents) FROM usage"
                calls, tokens, documents = connection.execute(query).fetchone()
                assert calls % 10 == 0 and calls >= counts[-1] and tokens == 100 * calls and documents == calls
                counts.append(calls)
        return counts[1:]

    with lake.serving() as url, ThreadPoolExecutor(32) as pool:
        clients, first = [pool.submit(client, url) for _ in range(32)], 10
        while not all(client.done() for client in clients):
            lake.ingest(*map(call, range(first, first := first + 10)))
        counts = [count for client in clients for count in client.result()]
    print(f"{len(counts)} queries during {first // 10} commits")


def usage_of(server):
    """The seconds of CPU that a process has used, and the most bytes that it has held."""
    times = Path(f"/proc/{server.pid}/stat").read_text().split()[13:15]
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024


def comes_to_rest(server):
    for _ in range(60):
        before = usage_of(server)[0]
        time.sleep(0.5)
        if usage_of(server)[0] - before < 0.05:
            return True
    return False


def test_a_query_is_answered_while_others_plan_or_run_away(sample):
    slow_to_plan = (
        "SELECT " + ", ".join(f"sum({' + '.join(['input_tokens'] * 490)}) + {n}" for n in range(9)) + " FROM usage"
    )
    with sample.serving() as url:
        busy = [connect(url) for _ in range(6)]
        for connection, query in zip(busy, [slow_to_plan, ENDLESS] * 3, strict=True):
            connection.pgconn.send_query(query.encode())
        assert one(connect(url), "SELECT count(*) FROM usage") > 0
        for connection in busy:
            connection.pgconn.consume_input()
            assert connection.pgconn.is_busy()
        with pytest.raises(errors.StatementTooComplex):
            connect(url).execute(f"SELECT {' + '.join(['1'] * 4900)}")
        sample.server.terminate()
        assert sample.server.wait(60) == 143


def test_the_query_of_a_vanished_or_stalled_client_stops(sample):
    with sample.serving("--statement-timeout", "0") as url:
        vanishing = connect(url)
        vanishing.pgconn.send_query(ENDLESS.encode())
        time.sleep(1)
        socket.fromfd(vanishing.fileno(), socket.AF_INET, socket.SOCK_STREAM).shutdown(socket.SHUT_RDWR)
        assert comes_to_rest(sample.server)

        # Its first half fills the socket, and its second has no end.
        stalled = connect(url, options="-c statement_timeout=2s")
        stalled.pgconn.send_query(f"SELECT value FROM generate_series(1, 1000000000) UNION ALL {ENDLESS}".encode())
        time.sleep(1)
        assert comes_to_rest(sample.server)


def test_memory_is_bounded_for_the_whole_server(sample):
    greedy = [
        "SELECT repeat(body, 10000) FROM documents",
        "SELECT range(0, 1000000000)",
        "SELECT lpad('', 2000000000, 'x')",
        "SELECT repeat('x', 30000000) FROM documents",
        "SELECT array_agg(value) FROM generate_series(1, 1000000000)",
    ]

    def refused(query):
        with connect(url) as connection, pytest.raises(errors.OutOfMemory):
            connection.execute(query)

    with sample.serving("--memory-limit", "256MB") as url, ThreadPoolExecutor(10) as pool:
        list(pool.map(refused, greedy + greedy[-1:] * 5))
        assert usage_of(sample.server)[1] < 800e6
        assert one(connect(url), "SELECT 1") == 1


def test_a_repeatable_read_keeps_to_one_commit(lake):
    lake.ingest(call(0))
    with lake.serving() as url, connect(url) as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        lake.ingest(call(1))
        assert one(connection, "SELECT count(*) FROM usage") == 1
        connection.execute("COMMIT")
        assert one(connection, "SELECT count(*) FROM usage") == 2
