//! The corpus and the cases give their expected figures: at once, file by file in either order, and twice.

use crate::support::*;

/// A store with the folder's files, once every way of ingesting them has given the same tables.
fn ingested(folder: &str) -> Lake {
    let inputs = inputs(folder);
    let lake = Lake::with(&strs(&inputs));
    let tables = lake.tables();
    assert_eq!(lake.ingest(&strs(&inputs))["new"], 0);
    assert_same(&lake.tables(), &tables, "twice");
    let tables = without_provenance(tables);
    for order in [strs(&inputs), strs(&inputs).into_iter().rev().collect()]
        .iter()
        .filter(|_| inputs.len() > 1)
    {
        let other = Lake::new();
        order.iter().for_each(|file| _ = other.ingest(&[file]));
        assert_same(&without_provenance(other.tables()), &tables, folder);
    }
    assert_eq!(
        lake.csv("SELECT count(*) FROM documents WHERE title = '' OR octet_length(summary) > 500"),
        "0"
    );
    lake
}

fn expected(folder: &str) -> Value {
    parse(&read(project(&format!(
        "tests/fixtures/{folder}/expected.json"
    ))))
}

/// An object from the first column to the second or, if there are more, to an object of them.
fn grouped(lake: &Lake, query: &str) -> Value {
    let entry = |row: Value| {
        let mut row = row.as_object().unwrap().clone().into_iter();
        let name = row.next().unwrap().1;
        let rest = row.collect::<serde_json::Map<_, _>>();
        let value = if rest.len() == 1 {
            rest.into_values().next().unwrap()
        } else {
            rest.into()
        };
        (name.as_str().unwrap().to_owned(), value)
    };
    lake.rows(query).into_iter().map(entry).collect()
}

fn count(lake: &Lake, rows: &str) -> Value {
    parse(&lake.csv(&format!("SELECT count(*) FROM {rows}")))
}

#[test]
fn korchestrator() {
    let lake = ingested("corpus/korchestrator");
    let expected = expected("corpus/korchestrator");
    let fact = |name: &str| expected[name]["value"].clone();
    assert_eq!(count(&lake, "documents"), fact("distinct_documents"));
    assert_eq!(count(&lake, "messages"), fact("distinct_messages"));
    assert_eq!(count(&lake, "usage"), 0);
    assert_eq!(
        grouped(
            &lake,
            "SELECT record_type, count(*) FROM documents GROUP BY 1"
        ),
        fact("documents_per_type")
    );
    assert_eq!(
        grouped(&lake, "SELECT sender, count(*) FROM messages GROUP BY 1"),
        fact("messages_per_sender")
    );
    let statuses = fact("runs")
        .as_object()
        .unwrap()
        .iter()
        .map(|(id, run)| (id, run["status"].clone()))
        .collect::<Value>();
    assert_eq!(grouped(&lake, "SELECT run_id, status FROM runs"), statuses);
}

#[test]
fn griptape() {
    let lake = ingested("corpus/griptape");
    let expected = expected("corpus/griptape");
    let fact = |name: &str| expected[name]["value"].clone();
    assert_eq!(count(&lake, "documents WHERE format = 'griptape'"), 184);
    assert_eq!(count(&lake, "runs"), fact("runs_united"));
    assert_eq!(
        count(&lake, "runs WHERE status = 'failed'"),
        fact("structure_runs_failed")
    );
    assert_eq!(count(&lake, "messages"), fact("distinct_memory_messages"));
    let sums = "count(*) AS calls, count(*) - count(total_tokens) AS calls_without_usage,
        sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens FROM usage GROUP BY 1";
    assert_eq!(
        grouped(&lake, &format!("SELECT model, {sums}")),
        fact("tokens_per_model")
    );
    assert_eq!(
        grouped(&lake, &format!("SELECT created_at::date, {sums}")),
        fact("tokens_per_utc_day")
    );
}

#[test]
fn foundation_ai() {
    let lake = ingested("corpus/foundation_ai");
    let expected = expected("corpus/foundation_ai");
    let fact = |name: &str| expected[name]["value"].clone();
    assert_eq!(count(&lake, "runs"), fact("sessions"));
    assert_eq!(
        grouped(
            &lake,
            "SELECT record_type, count(*) FROM documents GROUP BY 1"
        ),
        fact("records_per_type")
    );
    assert_eq!(
        grouped(&lake, "SELECT role, count(*) FROM messages GROUP BY 1"),
        fact("messages_per_role")
    );
    let kept =
        "(SELECT doc_id FROM documents WHERE record_type NOT IN ('working_memory', 'reflection')
        UNION ALL SELECT doc_id FROM memory)";
    assert_eq!(count(&lake, kept), fact("records_after_overwrite"));
    let sums = "count(*) AS calls, sum(input_tokens - coalesce(cache_read_tokens + cache_write_tokens, 0)) AS input,
        sum(output_tokens) AS output, coalesce(sum(cache_read_tokens), 0) AS cache_read,
        coalesce(sum(cache_write_tokens), 0) AS cache_write, coalesce(sum(reported_cost_usd), 0) AS cost_usd";
    assert_eq!(
        grouped(
            &lake,
            &format!("SELECT model, {sums} FROM usage GROUP BY 1")
        ),
        fact("tokens_per_call")
    );
    let by_day = format!(
        "SELECT coalesce(created_at::date::text, '(no time)'), {sums} FROM usage GROUP BY 1"
    );
    assert_eq!(grouped(&lake, &by_day), fact("tokens_per_utc_day"));
}

/// The tests of runlake-core ingest the cases. Reading them directly builds `usage` alone, on another path.
#[test]
fn cases_give_their_totals_when_read_directly() {
    let cases = files(project("tests/fixtures/cases"));
    let cases: Vec<&str> = cases
        .iter()
        .filter_map(|path| path.strip_suffix("/expected.json"))
        // Its database has to be built first.
        .filter(|case| !case.ends_with("opencode-database"))
        .collect();
    assert!(cases.len() > 30);
    for case in cases {
        let expected = parse(&read(format!("{case}/expected.json")));
        let arguments: Vec<String> = serde_json::from_value(expected["args"]["usage"].clone())
            .unwrap_or_else(|_| vec!["--by".into(), String::new()]);
        let output = Lake::new().run(
            &[
                &[
                    "usage",
                    "--format",
                    "json",
                    "--from",
                    &format!("{case}/input"),
                ],
                &strs(&arguments)[..],
            ]
            .concat(),
        );
        assert!(!output.stderr.contains("not read"), "{case}: {output:?}");
        let unchecked = expected["unchecked"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        for (column, sum) in expected["usage"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(column, _)| !unchecked.contains(&json!(column)))
        {
            assert_eq!(
                parse(&output.stdout)[0][column].as_i64().unwrap_or(0),
                *sum,
                "{column} of {case}"
            );
        }
    }
}

#[test]
fn times_near_midnight_fall_on_their_own_day() {
    let case = project("tests/fixtures/cases/timestamps-mixed");
    let query = "SELECT created_at::date, count(*) AS calls, sum(total_tokens) AS total_tokens FROM usage GROUP BY 1";
    let days = grouped(&Lake::with(&[&format!("{case}/input")]), query);
    assert_eq!(
        days,
        parse(&read(format!("{case}/expected_by_utc_day.json")))
    );
}

#[test]
fn the_sample_data_has_every_format() {
    let formats = Lake::with(&[&project("sample_data")])
        .csv("SELECT DISTINCT format FROM documents ORDER BY 1");
    assert_eq!(
        formats,
        "anthropic;bedrock;bedrock_logs;claude_code;codex;foundation_ai;gemini;gemini_cli;griptape;json;korchestrator;\
        langfuse;langsmith;litellm;openai;opencode;otlp"
    );
}
