"""The peers' jobs. Each runs in a process of its own, and prints its rows and its time without Python's start-up.

usage: peers.py duckdb|chdb archive|usage WORKLOAD LOGS OUT
       peers.py duckdb query FILE EXPORT
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import peers_spans

Rows = list[list[object]]

# The fields that each job reads, in the type letters of TYPES.
CLAUDE_USAGE = "input_tokens I, cache_creation_input_tokens I, cache_read_input_tokens I, output_tokens I"
CLAUDE_CALL = f"id S, model S, usage T({CLAUDE_USAGE})"
FOUNDATION_USAGE = "input F, output F, cache_read F, cache_write F"
FOUNDATION_CALL = f"model T(Name L), timestamp T(secs_since_epoch I), usage T({FOUNDATION_USAGE})"
SAID = "id S, content T(Text T(content S))"
FIELDS = {
    ("transcripts", "usage"): {"timestamp": "S", "message": f"T({CLAUDE_CALL})"},
    ("transcripts", "archive"): {
        **dict.fromkeys(["uuid", "sessionId", "type", "timestamp"], "S"),
        "message": f"T({CLAUDE_CALL}, content B)",
    },
    # DuckDB is ten times slower when it is asked for one column alone.
    ("foundation_ai", "usage"): {"message_type": "S", "message": f"T(Assistant T({FOUNDATION_CALL}))"},
    ("foundation_ai", "archive"): {
        "message_type": "S",
        "message": f"T(Assistant T({FOUNDATION_CALL}, {SAID}), User T({SAID}), ToolResult T({SAID}))",
    },
}
TYPES = {
    "duckdb": {
        "T": "STRUCT",
        "S": "VARCHAR",
        "I": "BIGINT",
        "F": "DOUBLE",
        "L": "VARCHAR[]",
        "B": "STRUCT(text VARCHAR, content VARCHAR)[]",
    },
    "chdb": {
        "T": "Tuple",
        "S": "String",
        "I": "Int64",
        "F": "Float64",
        "L": "Array(Nullable(String))",
        "B": "Array(Tuple(text String, content String))",
    },
}


def spelled(peer: str, fields: str) -> str:
    return re.sub(r"\b[TSIFLB]\b", lambda letter: TYPES[peer][letter[0]], fields)


def columns(peer: str, workload: str, record: str) -> str:
    """The columns of a call, from the fields under the prefix `record`."""
    if workload == "transcripts":
        usage = f"{record}message.usage"
        return (
            f"{record}message.id AS call, substr({record}timestamp, 1, 10) AS day, {record}message.model AS model, "
            f"{usage}.input_tokens + {usage}.cache_creation_input_tokens + {usage}.cache_read_input_tokens AS input, "
            f"{usage}.output_tokens AS output"
        )
    call, file = f"{record}message.Assistant", "filename" if peer == "duckdb" else "_file"
    return (
        f"{file} AS call, floor({call}.timestamp.secs_since_epoch / 86400) AS day, {call}.model.Name[1] AS model, "
        f"{call}.usage.input + {call}.usage.cache_read + {call}.usage.cache_write AS input, "
        f"{call}.usage.output AS output, {call}.usage.input AS fresh"
    )


def promoted(workload: str) -> str:
    """The id, type, time, title and summary, cut as runlake cuts those of a message."""
    if workload == "transcripts":
        text = "concat(r.message.content[1].text, r.message.content[1].content)"
        own = "r.uuid AS doc_id, r.sessionId AS key, r.type AS record_type, r.timestamp AS created_at"
    else:
        variants = [f"r.message.{variant}" for variant in ("Assistant", "User", "ToolResult")]
        text, doc_id = (
            f"concat({', '.join(one + path for one in variants)})" for path in (".content.Text.content", ".id")
        )
        own = (
            f"{doc_id} AS doc_id, r.message_type AS record_type, {variants[0]}.timestamp.secs_since_epoch AS created_at"
        )
    return f"{own}, left({text}, 56) AS title, left({text}, 160) AS summary"


def calls(workload: str, source: str) -> str:
    # Within one generated foundation_ai log no two calls have the same input count, which spares the peers a sort.
    identity = "call" if workload == "transcripts" else "call, fresh"
    return (
        "SELECT min(day) AS d, min(model) AS m, max(input) AS i, max(output) AS o "
        f"FROM {source} WHERE input > 0 GROUP BY {identity}"
    )


def totals(source: str) -> str:
    return f"SELECT d, m, count(*), sum(i), sum(o) FROM {source} GROUP BY d, m"


def lines_usage(peer: str, workload: str, files: str) -> str:
    fields = {name: spelled(peer, kind) for name, kind in FIELDS[workload, "usage"].items()}
    listed = ", ".join(f"{name} {kind}" for name, kind in fields.items())
    duckdb = f"read_ndjson({files}, columns={fields}, filename=true)"
    source = duckdb if peer == "duckdb" else f"file({files}, JSONEachRow, '{listed}')"
    return calls(workload, f"(SELECT {columns(peer, workload, '')} FROM {source})")


def lines_documents(peer: str, workload: str, files: str) -> str:
    listed = ", ".join(f"{name} {spelled(peer, kind)}" for name, kind in FIELDS[workload, "archive"].items())
    if peer == "duckdb":
        parse = f"json_transform(json, '\"STRUCT({listed})\"')"
        source = f"SELECT json AS body, filename, {parse} AS r FROM read_ndjson_objects({files}, filename=true)"
    else:
        parse = f"JSONExtract(line, 'Tuple({listed})')"
        source = f"SELECT line AS body, _file, {parse} AS r FROM file({files}, LineAsString)"
    return f"SELECT {promoted(workload)}, {columns(peer, workload, 'r.')}, body FROM ({source})"


def statements(peer: str, job: str, workload: str, logs: str, out: str) -> list[str]:
    """The last statement gives the totals; for the archive job it is not timed."""
    files, is_spans = f"'{logs}/*.jsonl'", workload == "spans"
    if job == "usage":
        return [totals(f"({peers_spans.usage(peer, files) if is_spans else lines_usage(peer, workload, files)})")]
    documents, usage = f"'{out}/documents.parquet'", f"'{out}/usage.parquet'"
    written = documents if peer == "duckdb" else f"file({documents})"
    records = peers_spans.documents(peer, files) if is_spans else lines_documents(peer, workload, files)
    counted = peers_spans.leaves(peer, written) if is_spans else calls(workload, written)
    if peer == "duckdb":
        options = "(FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)"
        return [
            "SET preserve_insertion_order = false",
            f"COPY ({records}) TO {documents} {options}",
            f"COPY ({counted}) TO {usage} {options}",
            totals(usage),
        ]
    options = "SETTINGS output_format_parquet_compression_method = 'zstd', output_format_compression_level = 1"
    return [
        f"INSERT INTO FUNCTION file({documents}) {records} {options}",
        f"INSERT INTO FUNCTION file({usage}) {counted} {options}",
        totals(f"file({usage})"),
    ]


def connect(peer: str) -> Callable[[str], Rows]:
    if peer == "duckdb":
        import duckdb

        connection = duckdb.connect()
        connection.execute("SET TimeZone = 'UTC'")
        return lambda sql: [list(row) for row in connection.execute(sql).fetchall()]
    import chdb

    return lambda sql: [json.loads(row) for row in chdb.query(sql, "JSONCompactEachRow").bytes().splitlines()]


def main(peer: str, job: str, *arguments: str) -> None:
    importlib.import_module(peer)
    if job == "query":
        query, tables = Path(arguments[0]).read_text(), Path(arguments[1]).glob("*/")
        used = (table for table in tables if f"FROM {table.name}" in query)
        sql = [*(f"CREATE VIEW {table.name} AS FROM '{table}/**/*.parquet'" for table in used), query]
        if "jsonb_array_elements_text" in query:
            sql.insert(0, "CREATE MACRO jsonb_array_elements_text(list) AS TABLE SELECT unnest(list::JSON::TEXT[])")
    else:
        sql = statements(peer, job, *arguments)
    start = time.perf_counter()
    run = connect(peer)
    rows = [run(statement) for statement in (sql[:-1] if job == "archive" else sql)][-1]
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "rows": run(sql[-1]) if job == "archive" else rows}, default=str))


if __name__ == "__main__":
    main(*sys.argv[1:])
