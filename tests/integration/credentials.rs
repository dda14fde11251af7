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
