//! Field overrides at ingest.

use crate::support::records::*;
use crate::support::*;

#[test]
fn no_credential_reaches_the_store_an_export_or_any_output() {
    let lake = Lake::new();
    lake.write("cut.jsonl", "{\"api_key\": \"CANARY-cut\", \"a\n{}\n");
    let inputs = inputs("corpus/griptape");
    let output = lake
        .run(&[&["ingest", "cut.jsonl"], &strs(&inputs)[..]].concat())
        .ends(3, "");
    assert!(
        output.stdout.contains("6 credentials redacted")
            && !format!("{output:?}").contains("CANARY-"),
        "{output:?}"
    );
    std::fs::remove_file(lake.path("cut.jsonl")).unwrap();
    lake.ok(&["rebuild"]);
    lake.ok(&["export", "--out", "out"]);
    lake.ok(&["report", "-o", "report.html"]);
    assert_eq!(holders(lake.path(""), "CANARY-"), [""; 0]);
    assert_ne!(holders(lake.path("out"), "[REDACTED]"), [""; 0]);
}

#[test]
fn a_pasted_key_and_an_agents_own_files_are_not_stored() {
    let secret = format!("{:032x}", rand::random::<u128>());
    let prompt = json!({"type": "user", "sessionId": "s", "uuid": "u", "message": {"role": "user", "content": format!("Try sk-ant-{secret} now")}});
    let lake = Lake::new();
    lake.write_lines(
        "agent/log.jsonl",
        [prompt, claude("s", 1, MORNING, 5, "Done")],
    );
    lake.write_lines(
        "agent/auth.json",
        [json!({"openai": {"type": "oauth", "refresh": secret}})],
    );
    let summary = lake.ingest(&["agent"]);
    assert_eq!(
        [&summary["credentials_replaced"], &summary["passed_over"]],
        [1, 1]
    );
    std::fs::remove_dir_all(lake.path("agent")).unwrap();
    lake.ok(&["report", "-o", "report.html"]);
    assert_eq!(lake.csv("SELECT title FROM runs"), "Try [REDACTED] now");
    assert_eq!(holders(lake.path(""), &secret), [""; 0]);
}

#[test]
fn a_field_can_be_kept_or_dropped() {
    let lake = Lake::new();
    let secrets = project("tests/fixtures/corpus/griptape/secrets_api_token.json");
    lake.write_lines(
        "log.jsonl",
        [claude("s", 1, MORNING, 5, "a private prompt")],
    );
    lake.ingest(&[
        &secrets,
        "log.jsonl",
        "--keep-field",
        "api_token",
        "--drop-field",
        "/message/content",
    ]);
    assert_ne!(holders(&lake.store, "CANARY-api-token"), [""; 0]);
    assert_eq!(holders(&lake.store, "private prompt"), [""; 0]);
    assert_eq!(lake.totals(), "1,105");
}
