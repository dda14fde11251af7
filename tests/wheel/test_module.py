"""The methods of a store, and what they take and give."""

import json
import os
import runpy
import sqlite3
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow
import pytest
import runlake

ROOT = Path(__file__).resolve().parents[2]
LARGE = "SELECT n, repeat('x', 100) AS padding FROM generate_series(1, 400000) AS n"


def response(number):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    fields = {"object": "chat.completion", "created": 1784534400, "model": "gpt-4o", "choices": [], "usage": usage}
    return {"id": f"chatcmpl-{number:024}", **fields}


def rows(result):
    return [tuple(row.values()) for row in result.to_arrow().to_pylist()]


def test_importing_it_imports_no_other_library():
    code = "import runlake, sys; print({'pyarrow', 'pandas', 'polars', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("table", ["documents", "usage", "runs", "messages", "tool_calls", "failed_calls", "rejects"])
def test_every_table_reaches_each_library(sample, table):
    result = sample.sql(f"SELECT * FROM {table}")
    counts = [
        len(result.to_pandas()),
        len(result.to_polars()),
        duckdb.sql("SELECT count(*) FROM result").fetchall()[0][0],
    ]
    assert counts == [rows(sample.sql(f"SELECT count(*) FROM {table}"))[0][0]] * 3
    assert list(result.to_pandas().columns) == result.columns


def test_pandas_gets_the_nearest_floats():
    store = runlake.read()
    store.ingest(response(1), labels={"team": "search"})
    frame = store.sql("SELECT cost_usd, labels FROM usage").to_pandas()
    assert frame.values.tolist() == [[0.0035, '{"team":"search"}']]


def test_a_large_result_comes_in_batches_and_is_the_same_each_time():
    store = runlake.read(response(1))
    result = store.sql(f"SELECT n, padding, (SELECT count(*) FROM usage) AS calls FROM ({LARGE})")
    assert "the first 40 rows" in repr(result)
    sizes = [len(batch) for batch in pyarrow.RecordBatchReader.from_stream(result)]
    assert sum(sizes) == 400_000 and max(sizes) < 50_000
    store.ingest(response(2))
    assert len(polars.DataFrame(result)) == len(result.to_pandas()) == 400_000
    assert duckdb.sql("SELECT count(DISTINCT n), max(calls) FROM result").fetchall() == [(400_000, 1)]
    joined = store.sql("SELECT n, call_id FROM generate_series(1, 2000) AS n, usage")
    assert len(joined.to_arrow().to_batches()) < 20


def test_an_error_late_in_a_result_is_not_a_shorter_result(sample):
    result = sample.sql(f"SELECT padding, 1 / (n - 399999) FROM ({LARGE})")
    with pytest.raises(runlake.InvalidError, match="zero"):
        result.to_polars()
    with pytest.raises(pyarrow.ArrowException, match="zero"):
        pyarrow.table(result)


def test_parameters_are_values(sample):
    when = datetime(2026, 7, 20, 8, 0, 0, 1, tzinfo=UTC)
    values = ["it's", 2**40, 0.5, True, when, date(2026, 7, 20), Decimal("1.5")]
    assert rows(sample.sql("SELECT $1, $2, $3, $4, $5, $6, $7, $8 IS NULL", [*values, None])) == [
        (*values[:5], datetime(2026, 7, 20, tzinfo=UTC), 1.5, True)
    ]
    with pytest.raises(runlake.InvalidError, match="cannot be a list"):
        sample.sql("SELECT $1", [[1]])


def test_usage_export_and_export_as_arrow(tmp_path):
    store = runlake.open(tmp_path / "store")
    assert store.ingest(map(response, range(3)), key="k", labels={"team": "a"}).calls == 3
    table = store.usage("month,team", since=date(2026, 7, 1), until="2026-08", tz="Europe/Berlin").to_arrow()
    assert table.select(["team", "calls", "cost_usd"]).to_pylist() == [
        {"team": "a", "calls": 3, "cost_usd": Decimal("0.0105")}
    ]
    assert rows(store.usage(where="model <> 'gpt-4o'")) == rows(store.usage(since="2026-08")) == []
    assert store.export(tmp_path / "out", "usage", partition="day") == [("usage", 3, 1, 1)]
    assert store.export(tmp_path / "out", ["usage"], partition="day")[0].written == 0
    assert store.export_as_arrow("k").columns == ["doc_id", "title", "summary", "record_type", "created_at"]
    assert [len(rows(store.export_as_arrow("k", since))) for since in ("2026-07", "2026-08")] == [3, 0]


def test_a_result_shows_as_a_table_in_which_text_stays_text(sample):
    result = sample.sql('SELECT $1 AS "<i>"', ["<script>\x1b[2J"])
    assert repr(result) == "<i>\n---------------\n<script>\\x1b[2J\n1 row"
    assert "<th>&lt;i&gt;</th>" in result._repr_html_() and "<td>&lt;script&gt;" in result._repr_html_()
    assert "3 calls unpriced" in sample.usage()._repr_html_()
    assert "\x1b" not in repr(runlake.read({**response(1), "model": "\x1b[2J"}).usage())


def test_a_store_stays_the_same_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = runlake.open()
    store.ingest(response(1))
    monkeypatch.chdir(tmp_path / ".runlake")
    assert store.ingest(response(1)).known == 1


def test_the_objects_of_real_libraries_go_straight_in():
    from griptape.structures import Agent
    from korchestrator import AgentState, to_json
    from openai.types.chat import ChatCompletion

    state = AgentState(run_id="r1", objective="sum up the tides", transaction_time=datetime(2026, 7, 23, tzinfo=UTC))
    agent = Agent()
    store = runlake.read(ChatCompletion(**response(1)), [state, agent])
    formats = rows(store.sql("SELECT format, record_type FROM documents ORDER BY 1"))
    assert [name for name, _ in formats] == ["griptape", "korchestrator", "openai"]
    assert rows(store.sql("SELECT body FROM documents WHERE format = 'korchestrator'")) == [(to_json(state),)]
    assert store.ingest(response(1), state).calls == 0
    assert rows(store.sql("SELECT cost_usd FROM usage")) == [(Decimal("0.0035"),)]


def test_other_objects_and_values_become_json():
    import pydantic

    class Dumps(pydantic.BaseModel):
        title: str = pydantic.Field(alias="name")

    class HasDict:
        def to_dict(self):
            return {
                "name": "b",
                "timestamp": datetime(2026, 7, 20, tzinfo=UTC),
                "in": Dumps(name="c"),
                "n": float("nan"),
            }

    store = runlake.read(Dumps(name="a"), HasDict(), b'{"name": "d\\ud800"}')
    found = rows(store.sql("SELECT body->>'name', body->'in'->>'name', created_at FROM documents ORDER BY 1"))
    assert found == [("a", None, None), ("b", "c", datetime(2026, 7, 20, tzinfo=UTC)), ("d\ufffd", None, None)]
    for wrong in (5, {"a": object()}, pandas.DataFrame([response(1)])):
        with pytest.raises(TypeError, match="cannot ingest"):
            store.ingest(wrong)


def test_an_iterator_runs_on_the_callers_thread_and_what_it_gave_before_failing_is_kept():
    def responses():
        for (number,) in database.execute("VALUES (1), (2)"):
            yield response(number)
        raise KeyError("the source failed")

    database, store = sqlite3.connect(":memory:"), runlake.read()
    with pytest.raises(KeyError):
        store.ingest(responses())
    assert rows(store.sql("SELECT count(*) FROM usage")) == [(2,)]


def test_errors_have_the_class_of_their_kind(tmp_path):
    store = runlake.open(tmp_path / "store")
    with pytest.raises(runlake.NotFoundError):
        runlake.open(tmp_path / "none", create=False)
    with pytest.raises(runlake.NotFoundError, match="missing.jsonl"):
        store.ingest(tmp_path / "missing.jsonl")
    with pytest.raises(runlake.InvalidError, match="usge"):
        store.sql("SELECT * FROM usge")
    with pytest.raises(runlake.InvalidError, match="partition"):
        store.export(tmp_path / "out", partition="year")
    (tmp_path / "cut.jsonl.gz").write_bytes(b"\x1f\x8b\x08\x00broken")
    with pytest.raises(runlake.UnavailableError, match="cut.jsonl.gz"):
        store.ingest(tmp_path / "cut.jsonl.gz")
    with pytest.warns(runlake.IngestWarning, match="1 of the records were rejected") as warned:
        assert store.ingest(response(1), b"{broken}", response(2))[:3] == (2, 0, 1)
    assert warned[0].filename == __file__
    for file in (tmp_path / "store/data").iterdir():
        file.write_bytes(b"damaged")
    with pytest.raises(runlake.DamagedError):
        runlake.open(tmp_path / "store").sql("SELECT * FROM usage")


def test_a_temporary_store_is_gone_when_python_ends(tmp_path):
    code = f"import runlake; cycle = [runlake.read({{'a': 1}})]; cycle += [cycle, cycle[0].sql({LARGE!r})]"
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "TMPDIR": tmp_path}, check=True)
    assert list(tmp_path.iterdir()) == []


def test_the_example(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    runpy.run_path("examples/notebook.py")
    assert "226 calls cost $12.55, or $10.67 after the discount" in capsys.readouterr().out


def test_an_option_that_passes_stored_records_by_gives_a_warning():
    store = runlake.read(response(1))
    with pytest.warns(runlake.errors.IngestWarning, match="`no_text` did not change 1 of the records"):
        store.ingest(response(1), no_text=True)


def test_a_count_that_no_call_has_is_none():
    (row,) = runlake.read(response(1)).usage().to_arrow().to_pylist()
    assert row["cache_write_tokens"] is None and row["input_tokens"] > 0


@pytest.fixture
def large_log(tmp_path):
    """More than `read` takes at once."""
    path = tmp_path / "large.jsonl"
    path.write_text("".join(json.dumps({**response(n), "padding": "x " * 500_000}) + "\n" for n in range(36)))
    return path


def test_read_builds_the_other_tables_of_large_files_when_they_are_needed(large_log, monkeypatch):
    monkeypatch.chdir(large_log.parent)
    store = runlake.read(large_log.name)
    monkeypatch.chdir("/")
    assert rows(store.sql("SELECT count(*), sum(input_tokens) FROM usage")) == [(36, 36_000)]
    with large_log.open("a") as log:
        log.write("not JSON\n")
    with pytest.warns(runlake.IngestWarning, match="1 of the records were rejected"):
        assert rows(store.sql("SELECT count(*) FROM documents")) == [(36,)]
    large_log.unlink()
    assert rows(store.sql("SELECT count(*) FROM usage JOIN documents USING (doc_id)")) == [(36,)]


def test_read_gives_no_empty_table_for_large_files_that_are_gone(large_log):
    store = runlake.read(large_log)
    large_log.unlink()
    with pytest.raises(runlake.NotFoundError, match=large_log.name):
        store.sql("SELECT count(*) FROM documents")
    assert rows(store.sql("SELECT count(*) FROM usage")) == [(36,)]


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_read_does_not_leave_out_a_file_that_a_large_folder_has_lost(large_log, lose):
    small_log = large_log.with_name("small.jsonl")
    small_log.write_text(json.dumps(response(99)) + "\n")
    store = runlake.read(large_log.parent)
    lose(small_log)
    with pytest.raises(runlake.NotFoundError, match="small.jsonl is gone or has become shorter"):
        store.sql("SELECT count(*) FROM documents")
    assert rows(store.sql("SELECT count(*) FROM usage")) == [(37,)]


def test_any_function_classifies_the_conversations():
    store = runlake.read(ROOT / "sample_data")
    lines = list(store.conversations("anthropic", where="format = 'claude_code'"))
    sizes = {line["run_id"]: "long" if len(line["messages"]) > 6 else "short" for line in lines}
    with pytest.warns(runlake.IngestWarning, match="no-such-run"):
        assert store.annotate("size", {**sizes, "no-such-run": "long"}, choices="long,short") == len(lines) > 3
    assert {row[0] for row in rows(store.usage("size"))} == {*sizes.values(), None}
    long = [line["run_id"] for line in store.conversations(where="labels->>'size' = 'long'")]
    assert long == [run_id for run_id, size in sizes.items() if size == "long"]


def test_the_cost_is_split_and_priced_as_another_model(sample):
    [row] = sample.usage("", split=True, as_model="gpt-4o-mini").to_arrow().to_pylist()
    parts = [row[f"{name}_usd"] for name in ["input", "cache_read", "cache_write", "output", "other"]]
    assert sum(parts) == row["cost_usd"] < row["actual_cost_usd"]
