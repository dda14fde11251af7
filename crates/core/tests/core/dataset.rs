//! Conversations from a source that changes between ingests. The command's own tests have the rest.

use runlake_core::ops::dataset::{DatasetOptions, conversations};
use serde_json::{Value, json};

use crate::lake::*;

const START: i64 = 1_790_326_800_000;

/// An id as OpenCode makes it, at that second of the session.
fn id(kind: &str, second: i64) -> String {
    let count = ((START + second * 1000) << 12 | 1) & 0xffff_ffff_ffff;
    format!("{kind}_{count:012x}ucphcR3nxiXPgY")
}

#[test]
fn what_opencode_has_undone_is_left_out_before_and_after_it_is_deleted() {
    let lake = Lake::new();
    let (path, database) = lake.database(&format!(
        "CREATE TABLE session (id, directory, revert, time_created, time_updated);
        CREATE TABLE message (id, session_id, time_created, time_updated, data);
        CREATE TABLE part (id, message_id, session_id, time_updated, data);
        INSERT INTO session VALUES ('ses_1', '/mill', NULL, {START}, {START})"
    ));
    let run = |sql: String| database.execute_batch(&sql).unwrap();
    let say = |second: i64, role: &str, text: &str| {
        let (message, part, time) = (id("msg", second), id("prt", second), START + second * 1000);
        let data = json!({"role": role, "time": {"created": time, "completed": time}});
        let text = json!({"type": "text", "text": text});
        run(format!(
            "INSERT INTO message VALUES ('{message}', 'ses_1', {time}, {time}, '{data}');
            INSERT INTO part VALUES ('{part}', '{message}', 'ses_1', {time}, '{text}')"
        ));
    };
    let mark = |second: i64, revert: &str| {
        run(format!(
            "UPDATE session SET revert = {revert}, time_updated = {}",
            START + second * 1000
        ));
    };
    let texts = || {
        lake.ingest(std::slice::from_ref(&path));
        let runs = vec![("opencode".into(), "ses_1".into())];
        let mut all = conversations(
            &lake.store.view().unwrap(),
            runs,
            &DatasetOptions::default(),
        )
        .unwrap();
        let messages: Vec<Value> =
            serde_json::from_str(&all.next().unwrap().unwrap().messages).unwrap();
        Vec::from_iter(
            messages
                .iter()
                .map(|message| message["content"].as_str().unwrap()),
        )
        .join(" ")
    };
    say(1, "user", "One");
    say(2, "assistant", "1");
    say(3, "user", "Wrong");
    say(4, "assistant", "?");
    say(5, "assistant", "??");
    assert_eq!(texts(), "One 1 Wrong ?\n??");

    let undo = format!(
        "'{}'",
        json!({"messageID": id("msg", 3), "diff": "+ secret"})
    );
    mark(6, &undo);
    assert_eq!(texts(), "One 1");
    mark(7, "NULL");
    assert_eq!(texts(), "One 1 Wrong ?\n??");

    run(format!(
        "DELETE FROM message WHERE id >= '{}'",
        id("msg", 3)
    ));
    mark(8, "NULL");
    say(9, "user", "Two");
    say(10, "assistant", "2");
    assert_eq!(texts(), "One 1 Two 2");
}
