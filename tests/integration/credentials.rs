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
fn reading_files_without_a_store_shows_the_names_that_a_store_would() {
    let secret = format!("Zq7{:032x}x", rand::random::<u128>());
    let key = format!("sk-ant-{secret}");
    let mut of_project = claude(&key, 1, MORNING, 5, "");
    of_project["cwd"] = json!(format!("/work/{key}"));
    let lake = Lake::new();
    lake.write_lines("log.jsonl", [of_project, chat(2, &key, MORNING, 6, 7)]);
    let by = [
        "usage",
        "--by",
        "key,run,model,labels,project",
        "--format",
        "csv",
    ];
    let summed = lake
        .run(&[&by[..], &["--from", "log.jsonl"]].concat())
        .ends(0, "no rates for [REDACTED]");
    lake.ok(&["export", "usage", "--from", "log.jsonl", "--out", "out"]);
    lake.ingest(&["log.jsonl"]);
    assert_eq!(summed.stdout, lake.ok(&by));
    std::fs::remove_file(lake.path("log.jsonl")).unwrap();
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

#[test]
fn no_shape_of_credential_reaches_a_file_or_a_message() {
    let secret = format!("Zq7{:032x}x", rand::random::<u128>());
    let texts = [
        "sk-proj-#",
        "sk-ant-api03-#",
        "ghp_#",
        "xoxb-1234567890-#",
        "Authorization: Bearer #",
        "AZURE_OPENAI_KEY=#",
        "X-Api-Key: #",
        "Server=db;Password=#;",
        "{'api_key': '#'}",
        "https://#@example.com/repo",
        "https://example.com/a?sig=#",
    ];
    let mut log = String::new();
    for (number, text) in texts.iter().enumerate() {
        let text = text.replace('#', &secret);
        let prompt = json!({"type": "user", "sessionId": number, "uuid": number, "timestamp": time(MORNING), "message": {"role": "user", "content": text}});
        let reply = claude(&number.to_string(), number, MORNING, 5, &text).to_string();
        let traced = span(
            &format!("a{number}"),
            "",
            json!({"input.value": text, "headers": json!({"Authorization": secret}).to_string()}),
        );
        log += &format!(
            "{prompt}\n{reply}\n{}\n{traced}\n",
            &reply[..reply.len() - 9]
        );
    }
    let lake = Lake::new();
    let output = lake
        .write("log.jsonl", log)
        .run(&["ingest", "log.jsonl"])
        .ends(3, "");
    assert!(!format!("{output:?}").contains(&secret));
    std::fs::remove_file(lake.path("log.jsonl")).unwrap();
    lake.ok(&["export", "--out", "out"]);
    lake.ok(&["report", "-o", "report.html"]);
    assert_eq!(holders(lake.path(""), &secret), [""; 0]);
}
