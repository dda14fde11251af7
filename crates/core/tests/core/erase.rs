//! An erasure takes all of its target, and nothing else.

use runlake_core::ops::ingest::IngestOptions;
use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

#[test]
fn a_key_takes_its_own_rejects_only() {
    let lake = Lake::new();
    let torn = |session| format!("{{\"sessionId\":\"{session}\",\"text\":\"of {session}\n");
    lake.add_bytes(
        "log.jsonl",
        torn("s1")
            + &lines(&[claude("s1", 1, MORNING, 1, "a")])
            + &torn("s10")
            + &lines(&[claude("s10", 2, MORNING, 1, "b")]),
    );
    lake.erase("s1");
    assert_eq!(lake.select("rejects", "line"), "3");
}

#[test]
fn a_label_from_a_pointer_takes_the_rejects_that_show_it() {
    let lake = Lake::new();
    lake.write("store/settings.toml", "[labels]\ntenant = '/org'");
    let log = |org: &str| {
        format!(
            "{{\"org\": \"{org}\", \"q\": \"{org} asks\n{}\n",
            json!({"org": org})
        )
    };
    lake.add_bytes("log.jsonl", log("acme") + &log("acme2"));
    lake.erase_where(|row| row["labels"] == r#"{"tenant":"acme"}"#, false);
    assert_eq!(lake.holders("acme asks"), NONE);
    assert_eq!((lake.count("rejects"), lake.count("documents")), (1, 1));
}

#[test]
fn a_log_does_not_keep_the_id_of_its_erased_first_record() {
    let id = |number| format!("chatcmpl-AbCdEfGh1234Xyz{number}q");
    let calls = |count| (0..count).map(|number| chat(id(number), "gpt-4o", MORNING, 10, 1));
    let lake = Lake::of(calls(2));
    lake.erase_where(|row| row["position"] == 1, false);
    assert_eq!(lake.holders(&id(0)), NONE);
    lake.add("renamed.jsonl", calls(3));
    assert_eq!(lake.holders(&id(0)), NONE);
    let documents = lake.rows("documents");
    assert_eq!(documents[0]["log"], documents[1]["log"]);
    assert_eq!(lake.totals(), (2, 22));
}

#[test]
fn erased_text_stays_out_when_its_file_is_renamed() {
    let log = || {
        [
            said("user", "private words"),
            said("assistant", "private answer"),
        ]
    };
    let lake = Lake::of(log());
    lake.erase_where(|_| true, false);
    assert_eq!(lake.add("other/name.jsonl", log()).erased, 2);
    assert_eq!(lake.holders("private"), NONE);
}

#[test]
fn a_memory_file_that_is_written_again_brings_only_its_new_runs() {
    let run = |text: &str| {
        let artifact = json!({"type": "TextArtifact", "value": text});
        json!({"type": "Run", "id": format!("5d41402abc4b2a76b9719d91101{}", text.len()), "input": artifact, "output": artifact})
    };
    for keeps_usage in [Some(false), Some(true), None] {
        let lake = Lake::new();
        lake.add(
            "memory.json",
            [json!({"runs": [run("private words")], "metadata": {}})],
        );
        match keeps_usage {
            Some(keeps_usage) => drop(lake.erase_where(|_| true, keeps_usage)),
            None => drop(lake.prune(THE_END)),
        }
        lake.add(
            "memory.json",
            [json!({"runs": [run("private words"), run("later")], "metadata": {}})],
        );
        assert_eq!(lake.holders("private"), NONE);
        assert!(lake.select("runs", "title").ends_with("later"));
    }
}

#[test]
fn the_whole_copy_of_a_call_survives_its_partial_one_under_new_prices() {
    let copy = |session, output| {
        let mut line = claude(session, 1, MORNING, output, "text");
        line["message"]["model"] = "our-model".into();
        line
    };
    let lake = Lake::new();
    lake.add("whole.jsonl", [copy("a", 50)]);
    lake.add("partial.jsonl", [copy("b", 1)]);
    lake.write(
        "store/settings.toml",
        "[[prices]]\nmodel = 'our-model'\ninput = 1.0\noutput = 2.0",
    );
    lake.erase("b");
    assert_eq!(lake.totals(), (1, 150));
}

#[test]
fn large_messages_never_share_a_file_that_is_too_large_to_decode() {
    let lake = Lake::new();
    let text = "a".repeat(5 << 20);
    for call in 0..6 {
        lake.add(
            &format!("{call}.jsonl"),
            [claude(&call.to_string(), call, MORNING, 1, &text)],
        );
    }
    lake.erase("0");
    lake.store.compact(true).unwrap();
    let view = lake.store.view().unwrap();
    let limits: Vec<u64> = view
        .state
        .files_of(Table::Messages)
        .iter()
        .map(|file| file.text_bytes >> 20)
        .collect();
    assert_eq!(limits.iter().sum::<u64>(), 25);
    // A file ends with the message that takes it past 16 MiB.
    assert!(
        limits.iter().all(|mebibytes| *mebibytes <= 20),
        "{limits:?}"
    );
}

#[test]
fn keeping_usage_leaves_the_totals_without_text_or_labels() {
    let lake = Lake::new();
    lake.write("store/settings.toml", "[labels]\naccount = '/account_id'");
    let of_customer = |call| {
        let mut line = claude("s", call, MORNING, 5, "private words");
        line["cwd"] = format!("/work/acme-site/{}", "src".repeat(call)).into();
        line["account_id"] = "acme-77".into();
        line
    };
    let log = lake.write(
        "log.jsonl",
        lines(&[of_customer(0), of_customer(1)]) + "{\"private\n{}\n",
    );
    lake.ingest_with(
        std::slice::from_ref(&log),
        &IngestOptions::default().with_label("tenant", "acme"),
    );
    lake.add("other.jsonl", [claude("t", 2, MORNING, 5, "public")]);
    let figures = || {
        lake.select(
            "usage",
            "call_id, run_id, created_at, total_tokens, cost_usd",
        )
    };
    let before = figures();

    let summary = lake.erase_where(|row| row["labels"].as_str().unwrap().contains("acme"), true);
    assert_eq!(
        (
            summary.pruned,
            summary.removed["usage"],
            summary.removed["rejects"]
        ),
        (3, 0, 1)
    );
    for _ in 0..2 {
        assert_eq!(
            [lake.holders("acme"), lake.holders("private")].concat(),
            NONE
        );
        assert_eq!(figures(), before);
        assert!(lake.select("messages", "content").ends_with("public"));
        lake.rebuild();
        lake.ingest(std::slice::from_ref(&log));
    }
}

#[test]
fn keeping_usage_leaves_no_user_of_a_gateway_whichever_is_the_label() {
    let lake = Lake::new();
    lake.ingest(&[fixture("captures/litellm-proxy/input/otlp/traces.jsonl.gz")]);
    let users = ["default_user_id", "user-7"];
    assert!(users.iter().all(|user| !lake.holders(user).is_empty()));
    lake.erase_where(|_| true, true);
    for user in users {
        assert_eq!(lake.holders(user), NONE, "{user}");
    }
}
