//! Typed envelopes and their migrations. `tests/python` sends them through the real library too.

use runlake::envelope::{EnvelopeError, Map, Migrations, Versioned, from_json, to_json};
use runlake::foundation_ai::SessionRecord;
use runlake::korchestrator::{AgentState, ExecutionPlan, ModelCard, RunResult};
use serde::{Deserialize, Serialize};

use crate::support::*;

pub fn rewritten(kind: &str, text: &str) -> Result<String, EnvelopeError> {
    match kind {
        "AgentState" => to_json(&from_json::<AgentState>(text)?),
        "RunResult" => to_json(&from_json::<RunResult>(text)?),
        "ExecutionPlan" => to_json(&from_json::<ExecutionPlan>(text)?),
        _ => to_json(&from_json::<ModelCard>(text)?),
    }
}

#[test]
fn every_envelope_comes_back_byte_for_byte() {
    let texts: Vec<String> = inputs("corpus/korchestrator").iter().map(read).collect();
    let envelopes: Vec<&str> = texts
        .iter()
        .flat_map(|text| text.split_terminator('\n'))
        .collect();
    assert_eq!(envelopes.len(), 44);
    for envelope in envelopes {
        assert_eq!(
            rewritten(envelope.rsplit('"').nth(1).unwrap(), envelope).unwrap(),
            envelope
        );
    }
}

#[test]
fn the_python_librarys_verdicts_are_honoured() {
    // What it takes only by coercion, or that is not valid JSON, may be refused.
    let lax = [
        "version_true",
        "trust_string",
        "superstep_string",
        "halted_yes",
        "time_unix_seconds",
        "time_unix_millis",
        "time_date_only",
        "context_nan",
        "context_lone_surrogate",
    ];
    for case in read(project(
        "tests/fixtures/corpus/korchestrator/special/verdicts.jsonl",
    ))
    .lines()
    {
        // One case holds half a surrogate pair, which no Rust string can.
        let case = parse(
            &case
                .replace("\\\\ud", "\0")
                .replace("\\ud800", "")
                .replace('\0', "\\\\ud"),
        );
        let field = |name: &str| case[name].as_str().unwrap_or_default();
        match (
            field("verdict"),
            rewritten(field("as_type"), field("payload")),
        ) {
            ("accepted", Ok(text)) => assert_eq!(text, field("rewritten"), "{}", field("case")),
            ("accepted", Err(error)) => {
                assert!(lax.contains(&field("case")), "{}: {error}", field("case"))
            }
            (_, outcome) => assert!(outcome.is_err(), "{}", field("case")),
        }
    }
}

#[test]
fn each_failure_has_its_own_error() {
    let read = |version: i64, kind: &str, data: Value| {
        from_json::<AgentState>(
            &json!({"schema_version": version, "type": kind, "data": data}).to_string(),
        )
        .unwrap_err()
    };
    assert!(matches!(
        from_json::<AgentState>("{"),
        Err(EnvelopeError::Malformed(_))
    ));
    assert!(matches!(
        from_json::<AgentState>("{}"),
        Err(EnvelopeError::NotAnEnvelope(_))
    ));
    assert!(matches!(
        read(1, "ModelCard", json!({})),
        EnvelopeError::WrongType { .. }
    ));
    assert_eq!(
        read(2, "AgentState", json!({})),
        EnvelopeError::NewerVersion {
            found: 2,
            supported: 1
        }
    );
    assert_eq!(
        read(0, "AgentState", json!({})),
        EnvelopeError::MissingMigration {
            of: "AgentState",
            from: 0
        }
    );
    let error = read(1, "AgentState", json!({"messages": [{"kind": "shout"}]}));
    assert!(
        matches!(&error, EnvelopeError::InvalidData { field, .. } if field == "messages[0].kind"),
        "{error}"
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Note {
    text: String,
}

impl Versioned for Note {
    const TYPE: &'static str = "Note";
    const VERSION: u32 = 3;
}

fn rename(from: &'static str, to: &'static str) -> impl Fn(&mut Map) -> Result<(), String> {
    move |data| {
        let value = data.shift_remove(from).ok_or("it is missing")?;
        data.insert(to.into(), value);
        Ok(())
    }
}

#[test]
fn migrations_run_in_sequence_and_a_gap_is_an_error() {
    let old = r#"{"schema_version":1,"type":"Note","data":{"body":"hi","colour":3}}"#;
    let mut registry = Migrations::new();
    registry.register::<Note>(1, rename("body", "text"));
    assert_eq!(
        registry.read::<Note>(old),
        Err(EnvelopeError::MissingMigration {
            of: "Note",
            from: 2
        })
    );
    registry.register::<Note>(2, |data| {
        data.shift_remove("colour")
            .map(drop)
            .ok_or("it is missing".into())
    });
    assert_eq!(registry.read(old), Ok(Note { text: "hi".into() }));

    registry.register::<SessionRecord>(0, rename("Failure", "FailedAction"));
    let record = registry
        .read(r#"{"schema_version":0,"type":"SessionRecord","data":{"Failure":{"error":"e"}}}"#);
    assert_eq!(
        record,
        Ok(SessionRecord::FailedAction { error: "e".into() })
    );
}
