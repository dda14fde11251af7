"""Queries of the shapes that tools send which cannot be installed here."""

import psycopg
import pytest

ON_SEARCH_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[n]) = '"$user"' THEN user ELSE trim(path[n]) END
    FROM generate_series(array_lower(string_to_array(current_setting('search_path'), ','), 1),
        array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS n,
        string_to_array(current_setting('search_path'), ',') path)"""


@pytest.fixture
def rows(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield lambda query, *parameters: connection.execute(query, parameters or None, prepare=True).fetchall()


def test_grafana(rows):
    assert rows("SELECT current_setting('server_version_num')::int/100 AS version") == [(1600,)]
    assert rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []
    assert ("usage",) in rows(f"""
        SELECT CASE WHEN {ON_SEARCH_PATH} THEN quote_ident(table_name)
            ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
        FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
        ORDER BY CASE WHEN {ON_SEARCH_PATH} THEN 0 ELSE 1 END, 1""")
    for table in ["usage", "public.usage"]:
        assert ("created_at", "timestamp with time zone") in rows(f"""
            SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
            WHERE CASE WHEN array_length(parse_ident('{table}'), 1) = 2
                THEN quote_ident(table_schema) = (parse_ident('{table}'))[1]
                    AND quote_ident(table_name) = (parse_ident('{table}'))[2]
                ELSE quote_ident(table_name) = '{table}' AND {ON_SEARCH_PATH} END""")


def test_metabase(rows):
    assert ("public", "project_usage", "VIEW", None, None) in rows(
        """SELECT "n"."nspname" AS "schema", "c"."relname" AS "name",
            CASE "c"."relkind" WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' ELSE NULL END AS "type",
            "d"."description" AS "description", NULLIF("stat"."n_live_tup", %s) AS "estimate"
        FROM "pg_catalog"."pg_class" AS "c" INNER JOIN "pg_catalog"."pg_namespace" AS "n"
            ON "c"."relnamespace" = "n"."oid"
        LEFT JOIN "pg_catalog"."pg_description" AS "d"
            ON ("c"."oid" = "d"."objoid") AND ("d"."objsubid" = 0) AND ("d"."classoid" = 'pg_class'::regclass)
        LEFT JOIN "pg_stat_user_tables" AS "stat" ON ("n"."nspname" = "stat"."schemaname")
            AND ("c"."relname" = "stat"."relname")
        WHERE ("n"."nspname" !~ %s) AND c.relkind in ('r', 'v') AND ("n"."nspname" IN (%s))
            ORDER BY "type" ASC, "name" ASC""",
        *(0, "^pg_", "public"),
    )
    fields = rows(
        """SELECT "c"."column_name" AS "name",
            CASE WHEN "c"."udt_schema" IN ('public', 'pg_catalog') THEN FORMAT('%%s', "c"."udt_name")
                ELSE FORMAT('"%%s"."%%s"', "c"."udt_schema", "c"."udt_name") END AS "type",
            "c"."ordinal_position" - 1 AS "place", "c"."table_name" AS "table-name",
                "pk"."column_name" IS NOT NULL AS "pk?",
            COL_DESCRIPTION(CAST(CAST(FORMAT('%%I.%%I', CAST("c"."table_schema" AS TEXT),
                CAST("c"."table_name" AS TEXT))
                AS REGCLASS) AS OID), "c"."ordinal_position") AS "comment",
            ("column_default" IS NULL) AND ("is_nullable" = 'NO') AND NOT ("is_identity" <> 'NO') AS "required"
        FROM "information_schema"."columns" AS "c"
        LEFT JOIN (SELECT "tc"."table_name", "kc"."column_name" FROM "information_schema"."table_constraints" AS "tc"
            INNER JOIN "information_schema"."key_column_usage" AS "kc"
                ON "tc"."constraint_name" = "kc"."constraint_name"
            WHERE "tc"."constraint_type" = 'PRIMARY KEY') AS "pk"
            ON ("c"."table_name" = "pk"."table_name") AND ("c"."column_name" = "pk"."column_name")
        WHERE c.table_schema !~ '^information_schema|pg_' AND ("c"."table_name" IN (%s))
        UNION ALL SELECT "pa"."attname" AS "name", FORMAT('%%s', "pt"."typname") AS "type",
            "pa"."attnum" - 1 AS "place",
            "pc"."relname" AS "table-name", FALSE AS "pk?", NULL AS "comment", FALSE AS "required"
        FROM "pg_catalog"."pg_class" AS "pc" INNER JOIN "pg_catalog"."pg_attribute" AS "pa"
            ON "pa"."attrelid" = "pc"."oid"
        INNER JOIN "pg_catalog"."pg_type" AS "pt" ON "pt"."oid" = "pa"."atttypid"
        WHERE ("pc"."relkind" = 'm') AND ("pa"."attnum" >= 1) AND ("pc"."relname" IN (%s))
        ORDER BY "table-name" ASC, "place" ASC""",
        *("usage", "usage"),
    )
    assert fields[0] == ("call_id", "text", 0, "usage", False, None, True)
    assert {("cost_usd", "numeric"), ("created_at", "timestamptz")} <= {field[:2] for field in fields}
    assert not rows("""SELECT "t"."relname" AS "table", "a"."attname" AS "column" FROM "pg_constraint" AS "c"
        INNER JOIN "pg_class" AS "t" ON "c"."conrelid" = "t"."oid" INNER JOIN "pg_attribute" AS "a"
            ON "c"."conrelid" = "a"."attrelid"
        WHERE ("c"."contype" = 'f'::char) AND ("a"."attnum" = ANY(c.conkey)) ORDER BY "table" ASC""")
    assert not rows("""SELECT nspname, typname FROM pg_type t JOIN pg_namespace n ON n.oid = t.typnamespace
        WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum e)""")
    assert rows("""WITH allowed AS (SELECT NULL AS role, t.schemaname AS schema, t.name AS table,
            pg_catalog.has_any_column_privilege(current_user, '"' || t.schemaname || '"."' || t.name || '"', 'select')
                AS select
        FROM (SELECT schemaname, tablename AS name FROM pg_catalog.pg_tables UNION
            SELECT schemaname, viewname AS name FROM pg_catalog.pg_views) t
        WHERE t.schemaname !~ '^pg_' AND pg_catalog.has_schema_privilege(current_user, t.schemaname, 'usage'))
        SELECT t.* FROM allowed t WHERE t.table = 'usage'""") == [(None, "public", "usage", True)]


def test_npgsql(rows):
    types = rows("""
        SELECT ns.nspname, t.*, CASE WHEN typtype IN ('b', 'e', 'p') THEN 0 WHEN typtype = 'a' THEN 4 END AS ord
        FROM (
            SELECT typ.oid, typ.typnamespace, typ.typname, typ.typtype, typ.typnotnull, elem.oid AS elemtypoid,
                CASE WHEN elemproc.proname = 'array_recv' THEN 'a' ELSE elem.typtype END AS elemtyptype
            FROM (
                SELECT typ.oid, typnamespace, typname, typnotnull, relkind,
                    CASE WHEN proc.proname = 'array_recv' THEN 'a' ELSE typ.typtype END AS typtype,
                    CASE WHEN proc.proname = 'array_recv' THEN typ.typelem WHEN typ.typtype = 'r' THEN rngsubtype
                        WHEN typ.typtype = 'm' THEN (SELECT rngtypid FROM pg_range WHERE rngmultitypid = typ.oid)
                        WHEN typ.typtype = 'd' THEN typ.typbasetype END AS elemtypoid
                FROM pg_type AS typ LEFT JOIN pg_class AS cls ON (cls.oid = typ.typrelid)
                LEFT JOIN pg_proc AS proc ON proc.oid = typ.typreceive LEFT JOIN pg_range
                    ON (pg_range.rngtypid = typ.oid)
            ) AS typ
            LEFT JOIN pg_type AS elem ON elem.oid = elemtypoid LEFT JOIN pg_proc AS elemproc
                ON elemproc.oid = elem.typreceive
        ) AS t JOIN pg_namespace AS ns ON (ns.oid = typnamespace)
        WHERE typtype IN ('b', 'r', 'm', 'e', 'd') OR (typtype = 'a' AND elemtyptype IN ('b', 'r')) ORDER BY ord""")
    assert types.index(("pg_catalog", 20, 11, "int8", "b", False, None, None, 0)) < types.index(
        ("pg_catalog", 1016, 11, "_int8", "a", False, 20, "b", 4)
    )
    assert not rows("""SELECT typ.oid, att.attname, att.atttypid FROM pg_type AS typ
        JOIN pg_class AS cls ON (cls.oid = typ.typrelid) JOIN pg_attribute AS att ON (att.attrelid = typ.typrelid)
        WHERE (typ.typtype = 'c' AND cls.relkind = 'c') AND attnum > 0 AND NOT attisdropped
            ORDER BY typ.oid, att.attnum""")
    assert not rows(
        "SELECT pg_type.oid, enumlabel FROM pg_enum JOIN pg_type ON pg_type.oid = enumtypid ORDER BY oid, enumsortorder"
    )
