//! Checks against the producers' libraries, independent readers and real clients, which live in `tests/python`.

use std::process::Command;

use rand::prelude::*;
use runlake::envelope::to_json;
use runlake::korchestrator::{AgentState, Message, Timestamp};

use crate::support::*;

fn python(arguments: &[&str]) -> String {
    let mut command = Command::new("python3");
    command
        .args(arguments)
        .current_dir(project("tests/python"))
        .env("RUNLAKE", env!("CARGO_BIN_EXE_runlake"));
    let output = Output::from(command.env("PYTHONUTF8", "1").output().unwrap());
    assert!(
        output.status == Some(0),
        "{}{}",
        output.stdout,
        output.stderr
    );
    output.stdout
}

fn pytest(file: &str) {
    python(&["-m", "pytest", "-q", "-p", "no:cacheprovider", file]);
}

#[test]
#[ignore = "needs the SDKs of OpenAI and Anthropic"]
fn datasets() {
    pytest("test_dataset.py");
}

#[test]
#[ignore = "needs pyarrow, DuckDB and Polars"]
fn parquet_readers() {
    pytest("test_readers.py");
}

#[test]
#[ignore = "needs deltalake, Polars, chDB and an S3 server"]
fn delta_readers() {
    pytest("test_delta.py");
}

#[test]
#[ignore = "needs psql, and PostgreSQL's drivers for Python, Java and Node"]
fn postgresql_clients() {
    pytest("test_clients.py");
}

#[test]
#[ignore = "needs openpyxl"]
fn workbooks() {
    pytest("test_workbook.py");
}

#[test]
#[ignore = "needs psycopg"]
fn catalog_queries_of_other_tools() {
    pytest("test_catalog.py");
}

#[test]
#[ignore = "needs a PostgreSQL server"]
fn answers_agree_with_postgresql() {
    pytest("test_postgresql.py");
}

#[test]
#[ignore = "needs psycopg and openssl"]
fn server_guarantees() {
    pytest("test_serve.py");
}

#[test]
#[ignore = "needs Chromium and Playwright"]
fn report_in_a_browser() {
    pytest("test_report.py");
}

#[test]
#[ignore = "needs Python for a pseudo-terminal"]
fn terminal() {
    pytest("test_terminal.py");
}

#[test]
#[ignore = "needs the OpenTelemetry SDK and its instrumentations"]
fn opentelemetry_sdk() {
    pytest("test_otel.py");
}

#[test]
#[ignore = "needs the OpenTelemetry SDKs for Python and JavaScript, and openssl"]
fn opentelemetry_sdks_send_to_the_receiver() {
    pytest("test_receive.py");
}

#[test]
#[ignore = "needs Pydantic AI, LangGraph, Node and the Vercel AI SDK"]
fn agent_frameworks() {
    pytest("test_frameworks.py");
}

#[test]
#[ignore = "needs the Python package genai-prices"]
fn prices_agree_with_the_python_package() {
    pytest("test_prices.py");
}

/// `tests/python/test_otel.py` says how these spans were made.
#[test]
fn kept_spans_of_the_opentelemetry_sdk_give_what_the_mock_served() {
    for instrumentation in ["genai", "openinference"] {
        let lake = Lake::with(&[&project(&format!(
            "tests/fixtures/otel/{instrumentation}.jsonl"
        ))]);
        assert_eq!(
            lake.csv("SELECT count(*), sum(input_tokens), sum(output_tokens) FROM usage"),
            "3,6000,60"
        );
    }
}

#[test]
#[ignore = "needs korchestrator"]
fn korchestrator_writes_our_envelopes_again_and_we_write_its() {
    let mut random = StdRng::seed_from_u64(1);
    let letters: Vec<char> = "a\"\\/\0\u{1f}\n\t\u{7f}é\u{2028}\u{feff}～🌊"
        .chars()
        .collect();
    let mut ours = String::new();
    for _ in 0..300 {
        let mut text = || {
            (0..10)
                .map(|_| letters.choose(&mut random).unwrap())
                .collect::<String>()
        };
        let objective = text();
        let keys = [text(), text(), text()];
        let fraction = ["", ".12", ".000001"].choose(&mut random).unwrap();
        let zone = ["Z", "", "+05:30", "-00:00"].choose(&mut random).unwrap();
        let time: Timestamp = format!(
            "{:04}-02-28T23:59:59{fraction}{zone}",
            random.random_range(1..=9999)
        )
        .parse()
        .unwrap();
        let mut state = AgentState::new(keys[0].clone(), objective.clone(), time);
        state.trust_score = random.random();
        state.messages.push(Message::new(
            "m",
            keys[1].clone(),
            objective,
            random.random_range(0..i64::MAX),
            time,
        ));
        let floats = [
            f64::from_bits(random.random::<u64>() >> 2),
            -random.random::<f64>() * 10_f64.powi(random.random_range(-8..24)),
            1e16,
        ];
        state
            .context
            .extend(keys.into_iter().zip(floats.map(Into::into)));
        ours += &(to_json(&state).unwrap() + "\n");
    }
    let lake = Lake::new();
    let theirs = python(&[
        "producers.py",
        "korchestrator",
        lake.write("ours", &ours).path("ours").to_str().unwrap(),
    ]);
    assert_eq!(theirs.split('\n').count(), 301);
    for (ours, theirs) in ours.split_terminator('\n').zip(theirs.split('\n')) {
        assert_eq!(
            (
                theirs,
                &*crate::envelopes::rewritten("AgentState", theirs).unwrap()
            ),
            (ours, ours)
        );
    }
}

#[test]
#[ignore = "needs griptape"]
fn griptape_loads_an_agent_that_went_through_our_types() {
    let agent = runlake::griptape::Object::from_json(&read(project(
        "tests/fixtures/corpus/griptape/agent_snapshot_2.json",
    )))
    .unwrap();
    let lake = Lake::new();
    let again = runlake::griptape::Object::from_dict(agent.to_dict().unwrap())
        .to_json()
        .unwrap();
    let memory = python(&[
        "producers.py",
        "griptape",
        lake.write("agent", again).path("agent").to_str().unwrap(),
    ]);
    let runs: Vec<Value> = agent
        .runs()
        .map(|run| {
            json!([
                run.id(),
                run.input().unwrap().text(),
                run.output().unwrap().text()
            ])
        })
        .collect();
    assert_eq!((runs.len(), parse(&memory)), (3, runs.into()));
}
