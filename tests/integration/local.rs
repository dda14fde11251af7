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
    lake.run(&["usage"])
        .ends(1, "`--local` would read your sessions of: ");
    lake.ingest(&["--local"]);
    assert_eq!(lake.csv("SELECT count(DISTINCT format), count(*) FILTER (WHERE body LIKE '%private%') FROM documents"), "4,0");
}

#[test]
fn it_counts_each_call_of_the_other_agents_once_and_names_those_that_it_cannot_read() {
    let lake = with_home();
    let case = |name: &str| format!("tests/fixtures/cases/{name}");
    let editor = "home/Library/Application Support/Code/User/globalStorage";
    let desktop = "home/.config/Claude/local-agent-mode-sessions/org/account/local_1";
    lake.copy(
        &case("pi-fork/input"),
        "home/.pi/agent/sessions/--example-mill--",
    )
    .copy(&case("openclaw-files/input"), "home/.openclaw-work")
    .copy(
        &case("qwen-code-session/input"),
        "home/.qwen/projects/-example-kiln",
    )
    .copy(
        &case("copilot-cli-sessions/input"),
        "home/.copilot/session-state",
    )
    .copy(&case("otel-file-copilot/input"), "home/.copilot/otel")
    .copy(&case("cline-layouts/input"), editor)
    .copy(
        &case("cline-layouts/input/sessions"),
        "home/.cline/data/sessions",
    )
    .write_lines(
        &format!("{desktop}/.claude/projects/p/s.jsonl"),
        [claude("s", 1, MORNING, 5, "text")],
    )
    .write("home/.cursor/chats/store.db", "");
    // Each of these would be a call if it were read.
    let session = "home/.copilot/session-state/0b7e2c9a-41f8-4d6c-9d1c-5e7f30a24b68";
    let task = format!("{editor}/saoudrizwan.claude-dev/tasks/1784534400000");
    for (path, number) in [
        &format!("{desktop}/audit.jsonl"),
        &format!("{desktop}/.claude/.credentials.json"),
        &format!("{desktop}/outputs/log.jsonl"),
        &format!("{desktop}.json"),
        &format!("{session}/files/log.jsonl"),
        &format!("{task}/api_conversation_history.json"),
        &format!("{task}/checkpoints/log.jsonl"),
        "home/.copilot/config.json",
        "home/.pi/agent/auth.json",
        "home/.pi/agent/models.json",
        "home/.openclaw-work/openclaw.json",
        "home/.openclaw-work/agents/main/agent/auth-profiles.json",
        "home/.openclaw-work/agents/main/sessions/sessions.json",
        "home/.openclaw-work/agents/main/sessions/a.trajectory.jsonl",
        "home/.qwen/oauth_creds.json",
        "home/.qwen/projects/-example-kiln/chats/a.ledger.jsonl",
        "home/.cline/data/secrets.json",
    ]
    .into_iter()
    .zip(0..)
    {
        lake.write_lines(path, [chat(number, "gpt-4o", MORNING, 1, 1)]);
    }

    let calls = "SELECT format, count(*) FROM usage GROUP BY 1 ORDER BY 1";
    let expected =
        "claude_code,1;cline,3;copilot_cli,3;openclaw,2;otlp,2;pi,7;qwen_code,3;roo_code,1";
    let summed = lake
        .run(&["usage", "--local", "--by", "format", "--format", "csv"])
        .ends(0, "cannot read its sessions: Cursor");
    let rows = summed.stdout.lines().skip(1);
    let mut rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split(',').take(2)).join(",")));
    rows.sort();
    assert_eq!(rows.join(";"), expected);
    // Naming the whole home gives the same.
    for paths in ["--local", "home"] {
        lake.ingest(&[paths]);
        assert_eq!(lake.csv(calls), expected);
    }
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
