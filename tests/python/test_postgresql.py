"""The statements of `tests/fixtures/sql`, here and in a real PostgreSQL that holds an export of the same store."""

import json
import math
import os
import shutil
import subprocess
import tempfile
from decimal import Decimal
from pathlib import Path

import psycopg
import pyarrow.dataset
import pytest
from conftest import ROOT

TABLES = ["documents", "usage", "runs", "tool_calls", "messages"]
TYPES = {"string": "text", "int64": "bigint", "bool": "boolean", "decimal128(18, 9)": "numeric(18, 9)"}
# The statements of compare.sql that PostgreSQL answers and runlake refuses have one of these.
REFUSED = [
    "similar to",
    "like any",
    "char(3)",
    "except all",
    "intersect all",
    "::jsonb || ",
    "tablesample",
    "lateral",
]


@pytest.fixture(scope="module")
def postgresql(sample):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    # It does not run as root.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--locale=C", "-E", "UTF8", "-A", "trust", "-U", "oracle")
        run("pg_ctl", "start", "-o", f"-F -h '' -k {folder}")
        try:
            with psycopg.connect(host=folder, user="oracle", dbname="postgres", autocommit=True) as connection:
                load(sample, connection)
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def load(lake, connection):
    lake.run("export", *TABLES, "--out", lake.folder / "export")
    for name in TABLES:
        table = pyarrow.dataset.dataset(lake.folder / "export" / name).to_table()
        columns = [f'"{field.name}" {TYPES.get(str(field.type), "timestamptz")}' for field in table.schema]
        connection.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
        with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in table.to_pylist():
                copy.write_row(list(row.values()))


def answer(connection, statement, binary):
    """The names and rows, or the error."""
    try:
        cursor = connection.execute(statement, binary=binary)
    except psycopg.DatabaseError as error:
        return error
    if cursor.description is None:
        return []
    rows = cursor.fetchall()
    return [
        [column.name for column in cursor.description],
        *(rows if "order by" in statement else sorted(rows, key=str)),
    ]


def is_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        return isinstance(ours, list | tuple) and len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if isinstance(theirs, float | Decimal) and isinstance(ours, int | float | Decimal):
        return math.isclose(ours, theirs, rel_tol=1e-12)
    # JSON is text here.
    return ours == theirs or (isinstance(ours, str) and ours == json.dumps(theirs))


@pytest.mark.parametrize(("file", "binary"), [("compare.sql", False), ("more.sql", False), ("more.sql", True)])
def test_no_answer_differs(url, postgresql, file, binary):
    statements = (ROOT / "tests/fixtures/sql" / file).read_text().splitlines()[1:]
    wrong = []
    with psycopg.connect(url, autocommit=True) as runlake:
        for statement in statements:
            ours, theirs = answer(runlake, statement, binary), answer(postgresql, statement, binary)
            if isinstance(theirs, Exception):
                is_right = isinstance(ours, psycopg.DataError | psycopg.ProgrammingError)
            elif file == "compare.sql" and any(words in statement for words in REFUSED):
                is_right = isinstance(ours, psycopg.NotSupportedError | psycopg.ProgrammingError)
            else:
                is_right = is_same(ours, theirs)
            if not is_right:
                wrong.append(f"{statement}\n  here:  {ours!s:.400}\n  there: {theirs!s:.400}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    "options", ["", "(FORMAT csv, HEADER)", "CSV HEADER", "(FORMAT binary)", "(DELIMITER '|', NULL '')"]
)
def test_copy_gives_the_same_bytes(url, postgresql, options):
    query = "SELECT u.*, content FROM usage u LEFT JOIN messages m USING (doc_id) ORDER BY call_id, content"
    with psycopg.connect(url) as runlake:
        copies = []
        for connection in (runlake, postgresql):
            connection.execute("SET TIME ZONE 'Europe/Paris'")
            with connection.cursor().copy(f"COPY ({query}) TO STDOUT {options}") as copy:
                copies.append([bytes(row) for row in copy])
    assert copies[0] == copies[1]


def test_transactions_treat_settings_alike(url, postgresql):
    script = """
        RESET timezone; SET TIME ZONE 'Asia/Tokyo'; BEGIN; SET LOCAL timezone = 'Europe/Paris'; COMMIT;
        BEGIN; SET timezone = 'Europe/Rome'; ROLLBACK; BEGIN; SET timezone = 'Europe/Oslo';
            SET LOCAL timezone = 'Etc/UTC';
        SAVEPOINT a; SET timezone = 'Africa/Cairo'; ROLLBACK TO a; COMMIT; SET LOCAL timezone = 'Europe/Riga';
        BEGIN; SELECT set_config('timezone', 'Asia/Dubai', true); DISCARD ALL; COMMIT; DISCARD ALL"""
    options = {"autocommit": True, "options": "-c timezone=America/Lima"}
    with psycopg.connect(url, **options) as runlake, psycopg.connect(postgresql.info.dsn, **options) as oracle:
        for statement in script.split(";"):
            states = []
            for connection in (runlake, oracle):
                has_failed = isinstance(answer(connection, statement, False), Exception)
                shown = None if has_failed else connection.execute("SHOW timezone").fetchone()[0]
                states.append((shown, None if has_failed else connection.info.parameter_status("TimeZone")))
            assert states[0] == states[1], statement
