//! `--local`, with a scratch home.

use crate::support::records::*;
use crate::support::*;

fn with_home() -> Lake {
    let mut lake = Lake::new();
    let home = lake.path("home").display().to_string();
    lake.environment
        .extend([("HOME", home.clone()), ("USERPROFILE", home)]);
    lake
}

#[test]
fn it_reads_the_sessions_of_each_agent_and_nothing_beside_them() {
    let mut lake = with_home();
    let first = |folder: &str| read(&files(project(folder))[0]);
    lake.write_lines(
        "home/.claude/projects/p/s.jsonl",
        [claude("s", 1, MORNING, 5, "text")],
    )
    .write(
        "elsewhere/sessions/2026/rollout.jsonl",
        first("sample_data/codex"),
    )
    .write(
        "home/.gemini/tmp/mobile/chats/session.jsonl",
        first("sample_data/gemini_cli"),
    )
    .write(
        "home/.local/share/opencode/storage/message/s/m.json",
        first("tests/fixtures/cases/opencode-database/input/storage"),
    );
    for private in [
        ".claude/history.jsonl",
        ".gemini/projects.json",
        ".local/share/opencode/worktree/a.json",
        ".codex/sessions/a.jsonl",
    ] {
        lake.write(&format!("home/{private}"), r#"{"note": "private"}"#);
    }
    std::fs::create_dir(lake.path("elsewhere/archived_sessions")).unwrap();
    lake.environment
        .push(("CODEX_HOME", lake.path("elsewhere").display().to_string()));

    let table = lake
        .run(&["usage", "--local", "--by", "format"])
        .ends(0, "reading Codex: ");
    assert_eq!(table.stderr.matches("reading ").count(), 4);
    assert!(
        ["claude_code", "codex", "gemini_cli", "opencode"]
            .iter()
            .all(|format| table.stdout.contains(format))
    );
    assert!(!lake.path("store").exists());
    lake.run(&["usage"]).ends(1, "store");
    lake.ingest(&["--local"]);
    assert_eq!(lake.csv("SELECT count(DISTINCT format), count(*) FILTER (WHERE body LIKE '%private%') FROM documents"), "4,0");
}

#[test]
fn it_says_when_there_is_nothing() {
    with_home()
        .run(&["usage", "--local"])
        .ends(1, "found no sessions");
}

#[test]
fn a_folder_is_never_taken_for_a_database() {
    let mut lake = with_home();
    let record = claude("s", 1, MORNING, 5, "text");
    lake.write_lines(
        "home/.local/share/opencode/opencode-old.db/a.jsonl",
        [record],
    );
    lake.environment.push(("OPENCODE_DB", ".".into()));
    lake.run(&["usage", "--local"]).ends(1, "found no sessions");
}
