//! `runlake sql` and `get`, their output formats, and `queries/`.

use arrow::datatypes::{DataType, TimeUnit};

use crate::support::records::*;
use crate::support::*;

fn sample() -> Lake {
    Lake::with(&[&project("sample_data")])
}

/// DuckDB checks the same queries in `tests/python`. Set `RUNLAKE_BLESS` to write the expected rows anew.
#[test]
fn the_queries_give_their_expected_rows() {
    let lake = sample();
    for query in queries() {
        let expected = query
            .replace("/queries/", "/tests/fixtures/queries/")
            .replace(".sql", ".csv");
        let rows = lake.ok(&["sql", "-f", &query, "--format", "csv"]);
        if std::env::var_os("RUNLAKE_BLESS").is_some() {
            std::fs::write(&expected, &rows).unwrap();
        }
        assert!(
            rows.lines().count() > 1 && read(&query).starts_with("-- "),
            "{query}"
        );
        assert_eq!(rows, read(expected), "{query}");
    }
}

#[test]
fn mistakes_get_the_nearest_name() {
    let lake = Lake::new();
    lake.run(&["sql", "SELECT 1"]).ends(1, "runlake ingest");
    lake.write("a.json", "{}").ingest(&["a.json"]);
    lake.run(&["sql", "SELECT * FROM usge"])
        .ends(1, "did you mean `usage`");
    lake.run(&["sql", "SELECT modle FROM usage"])
        .ends(1, "Did you mean 'usage.model'");
    lake.run(&["sql", "--fromat", "csv"]).ends(2, "");
    assert_eq!(
        lake.csv("SELECT count(*) FROM information_schema.tables WHERE table_schema = 'public'"),
        "11"
    );
}

#[test]
fn postgresql_spellings_keep_their_meaning() {
    let lake = Lake::new();
    lake.write("a.json", "{}").ingest(&["a.json"]);
    assert_eq!(
        lake.csv("SELECT (SELECT count(*) FROM documents), (SELECT count(*) FROM usage), 7, 7"),
        "1,0,7,7"
    );
    assert_eq!(
        lake.csv(r#"SELECT '{"a": "b"}'::jsonb->>'a', current_user"#),
        "b,runlake"
    );
    let like = |text: &str| lake.csv(&format!(r"SELECT '{text}' LIKE 'a/_\//%' ESCAPE '/'"));
    assert_eq!(
        [like(r"a_\/b"), like(r"ab\/b"), like("a_/b")],
        ["true", "false", "false"]
    );
    let time = "TO_TIMESTAMP('2026-07-01 13:02:03.000004', 'YYYY-MM-DD HH24:MI:SS.US')";
    let times = lake
        .csv(&format!(r#"SELECT {time}, to_char({time}, 'Mon yyyy "day" DD'), to_date('2026-07-01', 'YYYY-MM-DD')"#));
    assert_eq!(
        times,
        "2026-07-01T13:02:03.000004Z,Jul 2026 day 01,2026-07-01"
    );
}

#[test]
fn sql_only_reads_and_only_the_store() {
    let lake = Lake::new();
    lake.write("a.json", "{}")
        .write("other.csv", "a\n1")
        .ingest(&["a.json"]);
    for statement in [
        "DELETE FROM usage",
        "SELECT 1 INTO copy",
        "COPY (SELECT 1) TO 'leak.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'leak.csv'",
        "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 'other.csv'",
    ] {
        lake.run(&["sql", statement]).ends(1, "read-only");
    }
    lake.run(&["sql", "SELECT * FROM 'other.csv'"])
        .ends(1, "no table");
    assert!(!lake.path("leak.csv").exists());
}

#[test]
fn filters_on_time_key_and_id_skip_files() {
    let lake = Lake::new();
    for day in 0..3 {
        lake.write_lines(
            "log.jsonl",
            [claude(
                &format!("s{day}"),
                day,
                MORNING + day as i64 * 86_400,
                1,
                "",
            )],
        );
        lake.ingest(&["log.jsonl"]);
    }
    let id = lake.csv("SELECT min(doc_id) FROM documents");
    let scanned = |filter: &str| {
        lake.csv(&format!(
            "EXPLAIN SELECT title FROM documents WHERE {filter}"
        ))
        .matches(".parquet")
        .count()
    };
    assert_eq!(scanned("title <> ''"), 3);
    for filter in [
        "key = 's1'",
        "created_at >= '2026-07-22'",
        &format!("doc_id = '{id}'"),
    ] {
        assert_eq!(scanned(filter), 1, "{filter}");
        assert_eq!(
            lake.csv(&format!("SELECT count(*) FROM documents WHERE {filter}")),
            "1"
        );
    }
}

#[test]
fn a_sort_larger_than_the_memory_limit_spills() {
    let query = "SELECT value FROM generate_series(1, 1500000) ORDER BY value % 1000, value DESC";
    let plan = sample().ok(&[
        "sql",
        "--memory-limit",
        "16MB",
        "--format",
        "csv",
        &format!("EXPLAIN ANALYZE {query}"),
    ]);
    let sort = plan.lines().find(|line| line.contains("SortExec")).unwrap();
    assert!(
        sort.contains("output_rows=1.50 M") && !sort.contains("spill_count=0"),
        "{sort}"
    );
}

#[test]
fn a_sort_of_long_bodies_spills() {
    let lake = Lake::new();
    let record =
        |number: usize| json!({"n": 1000 + number * 7 % 1500, "text": "long ".repeat(6_000)});
    lake.write_lines("log.jsonl", (0..1500).map(record))
        .ingest(&["log.jsonl"]);
    lake.ok(&[
        "sql",
        "--memory-limit",
        "128MB",
        "-o",
        "sorted.parquet",
        "SELECT body FROM documents ORDER BY body",
    ]);
    let batches = parquet(lake.path("sorted.parquet").to_str().unwrap());
    let bodies = batches
        .iter()
        .flat_map(|batch| arrow::array::AsArray::as_string::<i32>(batch.column(0)).iter());
    assert!(
        bodies
            .map(|body| body.unwrap()[5..9].parse::<usize>().unwrap())
            .eq(1000..2500)
    );
}

#[test]
fn a_grouping_larger_than_the_memory_limit_spills() {
    let query = "SELECT count(*) FROM (SELECT repeat('x', 200) || value, count(*) FROM generate_series(1, 200000) GROUP BY 1)";
    assert_eq!(
        sample().ok(&["sql", "--memory-limit", "48MB", "--format", "csv", query]),
        "count(*)\n200000\n"
    );
}

#[test]
fn files_get_types_that_every_reader_takes() {
    let lake = sample();
    let query = "SELECT title, now() AS at, row_number() OVER () AS n, NULL AS nothing, body->'type' AS kind FROM documents";
    for file in ["a.parquet", "a.arrow", "a.csv", "a.JSONL"] {
        lake.ok(&["sql", query, "-o", file]);
    }
    let batch = &parquet(lake.path("a.parquet").to_str().unwrap())[0];
    let types: Vec<_> = batch
        .columns()
        .iter()
        .map(|column| column.data_type().clone())
        .collect();
    let time = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    assert_eq!(
        types,
        [
            DataType::Utf8,
            time,
            DataType::Int64,
            DataType::Utf8,
            DataType::Utf8
        ]
    );
    let ipc = arrow::ipc::reader::FileReader::try_new(
        std::fs::File::open(lake.path("a.arrow")).unwrap(),
        None,
    )
    .unwrap();
    assert_eq!(
        ipc.map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
        read(lake.path("a.JSONL")).lines().count()
    );
    assert!(read(lake.path("a.csv")).starts_with("title,at,n,nothing,kind\n"));
    lake.run(&["sql", query, "-o", "a.ods"]).ends(1, ".parquet");
}

#[test]
fn get_prints_the_record_as_it_arrived() {
    let lake = Lake::new();
    let record = r#"{"b" : NaN, "a": "\ud83c", "n": 123456789012345678901234567890}"#;
    lake.write("a.json", record).ingest(&["a.json"]);
    assert_eq!(
        lake.ok(&["get", &lake.csv("SELECT doc_id FROM documents")]),
        format!("{record}\n")
    );
    assert_eq!(lake.csv("SELECT body->>'a' FROM documents"), "\u{fffd}");
    lake.run(&["get", "nothing"]).ends(1, "no document");
}

#[test]
fn text_stays_text() {
    let lake = Lake::new();
    lake.write_lines(
        "a.jsonl",
        ["=1+1", "@x", "-2+3", "\u{1b}[2J"].map(|title| json!({"title": title})),
    );
    lake.ingest(&["a.jsonl", "--key", "../'; --"]);
    assert_eq!(
        lake.csv("SELECT title, -1.5 FROM documents WHERE position < 4 ORDER BY position"),
        "'=1+1,-1.5;'@x,-1.5;'-2+3,-1.5"
    );
    assert!(
        !lake
            .ok(&["sql", "SELECT title FROM documents"])
            .contains('\u{1b}')
    );
    assert_eq!(
        lake.json(&["export", "documents", "--out", "out", "--key", "../'; --"])[0]["rows"],
        4
    );
    assert!(
        lake.ok(&["sql", "SELECT repeat('x', 500)"])
            .contains(&"x".repeat(500))
    );
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let lake = sample();
    for format in ["table", "csv", "json", "jsonl"] {
        let mut child = lake
            .command(&["sql", "--format", format, "SELECT * FROM documents"])
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        assert_eq!(
            Output::from(child.wait_with_output().unwrap())
                .ends(0, "")
                .stderr,
            "",
            "{format}"
        );
    }
}

#[test]
fn a_saved_view_is_seen_by_sql_and_export() {
    let lake = sample();
    lake.ok(&[
        "view",
        "by_project",
        "SELECT labels->>'project' AS project, cost_usd FROM usage",
    ]);
    assert_eq!(
        lake.csv("SELECT count(DISTINCT project) FROM by_project"),
        "3"
    );
    assert_eq!(
        lake.json(&["export", "by_project", "--out", "out"])[0]["rows"].to_string(),
        lake.csv("SELECT count(*) FROM usage")
    );
    lake.run(&["view", "../up", "SELECT 1"])
        .ends(1, "cannot name a table");
    lake.ok(&["view", "by_project", "--drop"]);
    lake.run(&["sql", "SELECT * FROM by_project"])
        .ends(1, "no table");
}

#[test]
fn the_command_gives_postgresqls_answers_in_the_zone_that_is_set() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [
            claude("s", 1, MORNING, 5, ""),
            claude("s", 2, MORNING, 2, ""),
        ],
    )
    .ingest(&["log.jsonl"]);
    assert_eq!(
        lake.csv(
            "SELECT round(sum(output_tokens) / sum(input_tokens), 3), sum(output_tokens) FROM usage"
        ),
        "0.035,7"
    );
    let by_day = "SELECT created_at::date, count(*) FROM usage WHERE created_at < date '2026-07-20' GROUP BY 1";
    assert_eq!(lake.csv(by_day), "");
    assert_eq!(
        lake.csv(&format!("SET TIME ZONE 'Pacific/Honolulu'; {by_day}")),
        "2026-07-19,2"
    );
    lake.run(&["sql", "SELECT 1 EXCEPT ALL SELECT 2"])
        .ends(1, "EXCEPT ALL is not supported");
    lake.run(&[
        "sql",
        "SELECT 1 FROM documents WHERE body -> 'type' = 'assistant'",
    ])
    .ends(1, "->>");

    let computed = "m=SELECT sum(cost_usd), avg(cost_usd), sum(cost_usd) * 0.85, round(max(cost_usd), 2), sum(total_tokens) FROM usage";
    lake.ok(&["export", "--out", "out", "--query", computed]);
    let schema = parquet(&files(lake.path("out/m"))[0])[0].schema();
    let types: Vec<String> = schema
        .fields()
        .iter()
        .map(|field| field.data_type().to_string())
        .collect();
    assert_eq!(types, [&["Decimal128(38, 9)"; 4][..], &["Int64"]].concat());
}

#[test]
fn a_sum_past_38_digits_is_an_error() {
    let query = "SELECT sum('1784534400123456789.5'::text::numeric + 0 * value) FROM generate_series(1, 500)";
    Lake::with(&[&project("tests/fixtures/otel")])
        .run(&["sql", query])
        .ends(1, "verflow");
}

#[test]
fn the_queries_run_by_name() {
    let lake = Lake::with(&[&project("sample_data")]);
    for path in queries() {
        let name = std::path::Path::new(&path)
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap();
        assert_eq!(lake.ok(&["sql", name]), lake.ok(&["sql", "-f", &path]));
    }
    assert_eq!(
        lake.ok(&["sql", "-f", "queries/failed_runs.sql"]),
        lake.ok(&["sql", "failed_runs"])
    );
    lake.run(&["sql", "failed_run"])
        .ends(1, "did you mean `failed_runs`");
}

#[test]
fn a_providers_bill_is_joined_and_reconciled() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        [records::chat("a", "gpt-4o", records::MORNING, 100_000, 0)],
    )
    .ingest(&["log.jsonl"]);
    lake.write("bill.csv", "\u{feff}Costs in July\r\n\r\nDay;Model;Cost_USD;Account\r\n2026-07-20;gpt-4o;0.30;007\r\n2026-07-21;gpt-4o;1;007\r\n");
    let with_bill = |file: &str, query: &str| {
        lake.ok(&[
            "sql",
            "--format",
            "csv",
            "--table",
            &format!("bill={file}"),
            query,
        ])
    };
    lake.ok(&[
        "sql",
        "--table",
        "bill=bill.csv",
        "SELECT * FROM bill",
        "-o",
        "bill.parquet",
    ]);
    for file in ["bill.csv", "bill.parquet"] {
        let rows = with_bill(file, "reconcile_bill");
        assert!(
            rows.ends_with(
                "2026-07-21,gpt-4o,1.0000,,1.0000,\n2026-07-20,gpt-4o,0.3000,0.2500,0.0500,0\n"
            ),
            "{rows}"
        );
        assert_eq!(
            with_bill(file, "SELECT DISTINCT account FROM bill"),
            "account\n007\n"
        );
    }
    lake.run(&["sql", "--table", "usage=bill.csv", "SELECT 1"])
        .ends(1, "usage");
}

/// `--from` builds only the tables that the query reads, wherever it names them.
#[test]
fn a_query_of_files_gives_the_rows_of_their_store() {
    let paths = [project("sample_data"), project("tests/fixtures/captures")];
    let lake = Lake::with(&strs(&paths));
    lake.ok(&["view", "said", "SELECT run_id, role FROM messages"]);
    lake.ok(&["view", "talkative", "SELECT DISTINCT run_id FROM said"]);
    lake.write("teams.csv", "format,team\nclaude_code,a\n");
    for query in [
        "SELECT * FROM usage",
        "SELECT doc_id, key, title, created_at, body FROM documents",
        "SELECT count(*) FROM usage WHERE run_id IN (SELECT run_id FROM runs)",
        "SELECT (SELECT count(*) FROM public.tool_calls)",
        "WITH usage AS (SELECT * FROM RUNS) SELECT count(*) FROM usage",
        "SELECT count(*) FROM talkative",
        "SELECT team, count(*) FROM usage JOIN teams USING (format) GROUP BY team",
        "SET TIME ZONE 'Asia/Tokyo'; SELECT min(started_at)::text FROM runs",
    ] {
        let rows = |from: &[&str]| {
            let rows = lake.json(&[&["sql", query, "--table", "teams=teams.csv"], from].concat());
            sorted(rows.as_array().unwrap().clone())
        };
        let stored = rows(&[]);
        assert!(!stored.is_empty(), "{query}");
        assert!(
            rows(&["--from", &paths[0], "--from", &paths[1]]) == stored,
            "{query}"
        );
    }
}

#[test]
fn a_wrong_query_is_refused_before_any_file_is_read() {
    let output = Lake::new().run(&["sql", "--from", "missing", "SELECT * FROM usages"]);
    output.ends(1, "there is no table `usages`");
}
