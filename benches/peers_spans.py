"""The peers' SQL for OTLP spans. A call is a span with counts that is the parent of no other such span."""

DUCKDB_SPAN = (
    "STRUCT(traceId VARCHAR, spanId VARCHAR, parentSpanId VARCHAR, name VARCHAR, startTimeUnixNano BIGINT, "
    "attributes STRUCT(key VARCHAR, value STRUCT(stringValue VARCHAR, intValue BIGINT))[])"
)
CHDB_SPAN = (
    "Tuple(traceId String, spanId String, parentSpanId String, name String, startTimeUnixNano String, "
    "attributes Array(Tuple(key String, value Tuple(stringValue String, intValue String))))"
)


def attribute(peer: str, key: str, kind: str) -> str:
    if peer == "duckdb":
        return f"list_filter(s.attributes, lambda a: a.key = 'gen_ai.{key}')[1].value.{kind}Value"
    value = f"arrayFirst(a -> a.1 = 'gen_ai.{key}', s.attributes).2.{1 if kind == 'string' else 2}"
    return value if kind == "string" else f"toInt64OrZero({value})"


def columns(peer: str) -> str:
    start = "s.startTimeUnixNano" if peer == "duckdb" else "toInt64(s.startTimeUnixNano)"
    return (
        f"s.spanId AS span, s.parentSpanId AS parent, floor({start} / 86400e9) AS d, "
        f"{attribute(peer, 'request.model', 'string')} AS m, {attribute(peer, 'usage.input_tokens', 'int')} AS i, "
        f"{attribute(peer, 'usage.output_tokens', 'int')} AS o"
    )


def leaves(peer: str, source: str) -> str:
    counted = f"SELECT span, parent, d, m, i, o FROM {source} WHERE i > 0"
    if peer == "duckdb":
        return (
            f"WITH c AS MATERIALIZED ({counted}) SELECT d, m, i, o FROM c ANTI JOIN c AS child ON child.parent = c.span"
        )
    # One pass: each span reports itself, and marks its parent.
    both = f"SELECT arrayJoin([(span, 0), (parent, 1)]) AS role, d, m, i, o FROM ({counted})"
    grouped = f"SELECT any(d) AS d1, any(m) AS m1, any(i) AS i1, any(o) AS o1 FROM ({both}) GROUP BY role.1"
    return f"SELECT d1 AS d, m1 AS m, i1 AS i, o1 AS o FROM ({grouped} HAVING max(role.2) = 0)"


def spans(peer: str, files: str, with_body: bool) -> str:
    """A row for each span `s`. With its body, also that and its resource as JSON."""
    if peer == "duckdb":
        kept, span = ("resource JSON, ", "JSON") if with_body else ("", DUCKDB_SPAN)
        # The second column is not there. DuckDB is ten times slower when it is asked for one column alone.
        shape = {"resourceSpans": f"STRUCT({kept}scopeSpans STRUCT(spans {span}[])[])[]", "schemaUrl": "VARCHAR"}
        resources = f"SELECT unnest(resourceSpans) AS r FROM read_ndjson({files}, columns={shape})"
        resource = "r.resource, " if with_body else ""
        scopes = f"SELECT {resource}unnest(r.scopeSpans) AS scope FROM ({resources})"
        if not with_body:
            return f"SELECT unnest(scope.spans) AS s FROM ({scopes})"
        bodies = f"SELECT resource, unnest(scope.spans) AS body FROM ({scopes})"
        return f"SELECT resource, body, json_transform(body, '\"{DUCKDB_SPAN}\"') AS s FROM ({bodies})"
    kept, span = ("resource String, ", "String") if with_body else ("", CHDB_SPAN)
    shape_text = f"resourceSpans Array(Tuple({kept}scopeSpans Array(Tuple(spans Array({span})))))"
    joined = (
        f"file({files}, JSONEachRow, '{shape_text}') ARRAY JOIN resourceSpans AS r ARRAY JOIN r.scopeSpans AS scope"
    )
    if not with_body:
        return f"SELECT s FROM {joined} ARRAY JOIN scope.spans AS s"
    parsed = f"JSONExtract(body, '{CHDB_SPAN}')"
    return f"SELECT r.resource AS resource, body, {parsed} AS s FROM {joined} ARRAY JOIN scope.spans AS body"


def usage(peer: str, files: str) -> str:
    return leaves(peer, f"(SELECT {columns(peer)} FROM ({spans(peer, files, False)}))")


def documents(peer: str, files: str) -> str:
    said = attribute(peer, "output.messages", "string")
    promoted = f"s.traceId AS key, s.name AS title, left({said}, 160) AS summary, s.startTimeUnixNano AS created_at"
    return f"SELECT {promoted}, {columns(peer)}, resource, body FROM ({spans(peer, files, True)})"
