//! `runlake restore`, which makes a store as it was, and `runlake ingest EXPORT`, which only adds records.

use std::time::Instant;

use rand::prelude::*;

use crate::support::records::*;
use crate::support::*;

const DISCOUNT: &str = "[[prices]]\nmodel = '*'\nfactor = 0.5\n";

/// A call that costs $2.50 at the list price.
fn call(number: usize) -> Value {
    let mut call = chat(
        format!("chatcmpl-AbCdEfGh1234Xyz{number}q"),
        "gpt-4o",
        MORNING,
        1_000_000,
        0,
    );
    call["choices"] =
        json!([{"message": {"role": "assistant", "content": format!("reply {number}")}}]);
    call
}

/// A store with those settings and calls.
fn laptop(settings: &str, calls: impl IntoIterator<Item = usize>) -> Lake {
    let lake = Lake::new();
    lake.write("store/settings.toml", settings)
        .write_lines("log.jsonl", calls.into_iter().map(call))
        .ingest(&["log.jsonl"]);
    lake
}

fn exported(lake: &Lake, tables: &[&str]) -> String {
    lake.ok(&[&["export", "--out", "back up"], tables].concat());
    lake.path("back up").display().to_string()
}

#[test]
fn a_merge_takes_no_settings_and_names_them() {
    let first = laptop(&format!("{DISCOUNT}[retention]\ntext_days = 1"), [1]);
    let second = laptop("", [2]);
    let team = Lake::new();
    team.run(&["ingest", &exported(&first, &[]), &exported(&second, &[])])
        .ends(0, "[retention] text_days = 1")
        .ends(0, "[[prices]] for * (factor = 0.5)");
    team.write_lines("log.jsonl", [call(3)])
        .ingest(&["log.jsonl"]);
    assert_eq!(team.cost(), 7.5);
    assert_eq!(
        team.csv("SELECT count(*) FROM documents WHERE body LIKE '%reply%'"),
        "2"
    );
    assert!(!team.path("store/settings.toml").exists());
}

#[cfg(unix)]
#[test]
fn a_merge_deletes_nothing_and_says_how_to() {
    let own = laptop("", [1, 2, 3]);
    own.ok(&["erase", "--where", "position > 1", "--yes"]);
    let team = laptop("", [1, 2]);
    let output = team
        .run(&["ingest", &exported(&own, &[])])
        .ends(0, "1 record here had been erased");
    assert_eq!(team.cost(), 5.0);
    team.follow_advice(&output, "runlake erase");
    assert_eq!(
        (team.cost(), holders(&team.store, "reply 2").len()),
        (2.5, 0)
    );
    assert_eq!(team.run(&["ingest", &exported(&own, &[])]).stderr, "");
}

#[cfg(unix)]
#[test]
fn an_erasure_that_kept_usage_is_named_by_a_merge_too() {
    let own = laptop("", [1, 2]);
    own.ok(&["erase", "--where", "position = 2", "--keep-usage", "--yes"]);
    let team = laptop("", [1, 2]);
    let merge = ["ingest", &exported(&own, &[])];
    let output = team
        .run(&merge)
        .ends(0, "1 record here had been erased, but for their usage");
    team.follow_advice(&output, "runlake erase");
    let holds = |text| !holders(&team.store, text).is_empty();
    assert_eq!(
        (team.cost(), holds("reply 1"), holds("reply 2")),
        (5.0, true, false)
    );
    assert_eq!(team.run(&merge).stderr, "");
}

#[test]
fn a_type_or_label_that_has_left_the_settings_holds_until_a_rebuild() {
    let settings = "[labels]\ndesk = '/desk'\n[[types]]\nname = 'own'\nwhen = { '/kind' = 'own' }\n\
        model = '/llm'\ninput_tokens = '/sent'";
    let lake = laptop(settings, [1, 2]);
    let own = json!({"kind": "own", "llm": "gpt-4o", "sent": 1_000_000, "desk": "north"});
    lake.write_lines("own.jsonl", [own]).ingest(&["own.jsonl"]);
    lake.write("store/settings.toml", "");
    lake.ok(&["label", "a=b", "--where", "format = 'openai'"]);
    lake.ok(&["erase", "--where", "position = 2", "--yes"]);
    let restored = Lake::new();
    restored.ok(&["restore", &exported(&lake, &[])]);
    for lake in [&lake, &restored] {
        assert_eq!(lake.cost(), 5.0);
        assert_eq!(lake.csv("SELECT max(labels->>'desk') FROM usage"), "north");
    }
    assert!(read(restored.path("store/settings.toml")).contains("/sent"));
    lake.ok(&["rebuild"]);
    lake.ok(&["label", "a=c", "--where", "format = 'openai'"]);
    assert_eq!(lake.cost(), 2.5);
}

#[test]
fn a_merge_takes_labels_and_nothing_else_that_changes_records() {
    let team = Lake::new();
    for (user, number) in [("ana", 1), ("ben", 2)] {
        let own = laptop("", [number]);
        own.write("bad.jsonl", format!("{{}}\n{{\"of\": \"{user}\n{{}}\n"))
            .run(&["ingest", "bad.jsonl"])
            .ends(3, "");
        own.ok(&["label", "user=me", "--where", "true"]);
        let export = exported(&own, &[]);
        team.run(&["ingest", &export, "--key", "k"])
            .ends(1, "is an export");
        team.ingest(&[&export, "--label", &format!("user={user}")]);
    }
    team.ok(&["rebuild"]);
    assert_eq!(
        team.csv("SELECT labels->>'user' FROM usage ORDER BY 1"),
        "ana;ben"
    );
    assert_eq!(
        team.csv("SELECT given->'labels'->>'user' FROM rejects ORDER BY 1"),
        "ana;ben"
    );
}

#[test]
fn a_restore_keeps_each_cost_whichever_tables_were_exported() {
    for tables in [
        &[][..],
        &["documents"],
        &["documents", "usage", "--without", "usage.cost_usd"],
    ] {
        let lake = laptop(DISCOUNT, [1]);
        exported(&lake, tables);
        lake.write("store/settings.toml", "")
            .write_lines("log.jsonl", [call(2)])
            .ingest(&["log.jsonl"]);
        let restored = Lake::new();
        restored
            .run(&["restore", &exported(&lake, tables)])
            .ends(0, "a rebuild is due");
        assert_eq!(restored.cost(), 3.75);
        assert_same(&restored.tables(), &lake.tables(), &format!("{tables:?}"));
    }
}

#[test]
fn the_costs_beside_documents_are_no_table_and_lose_what_is_erased() {
    let lake = laptop("", [1, 2]);
    assert_eq!(
        lake.json(&["export", "documents", "--out", "out"])
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let others = || {
        Vec::from_iter(
            files(lake.path("out"))
                .into_iter()
                .filter(|path| !path.contains("/documents/")),
        )
    };
    assert!(others().iter().all(|path| !path.ends_with(".parquet")));
    assert_eq!(holders(lake.path("out"), "Xyz2q").len(), 2);
    lake.ok(&["erase", "--where", "position = 2", "--yes"]);
    lake.ok(&["export", "runs", "--out", "out"]);
    assert_eq!(holders(lake.path("out"), "Xyz2q"), [""; 0]);
    lake.ok(&["export", "--out", "out"]);
    assert!(others().iter().all(|path| !path.ends_with(".costs")));
}

#[test]
fn a_restore_shows_its_settings_and_keeps_erased_records_out() {
    let page = read(project("docs/settings.md"));
    let examples = page
        .split("```toml")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let settings = String::from_iter(examples).replace("text_days = 30", "text_days = 30000");
    let lake = laptop(&settings, [1, 2]);
    lake.write("map.csv", "model,family\ngpt-4o,four\n")
        .ok(&["label", "--map", "map.csv"]);
    lake.ok(&["erase", "--where", "position = 2", "--yes"]);

    let restored = Lake::new();
    let output = restored
        .run(&["restore", &exported(&lake, &[])])
        .ends(0, "");
    assert!(
        output.stdout.contains("settings.toml") && output.stderr.is_empty(),
        "{output:?}"
    );
    let file = read(restored.path("store/settings.toml"));
    for line in [
        "factor = 0.85",
        "text_days = 30000",
        "branch = \"/gitBranch\"",
        "name = \"gateway_call\"",
    ] {
        assert!(file.contains(line), "{file}");
    }
    assert_eq!(
        restored.csv("SELECT labels->>'family' FROM team_usage"),
        "four"
    );
    let summary = restored
        .write_lines("log.jsonl", [1, 2, 3].map(call))
        .ingest(&["log.jsonl"]);
    assert_eq!(
        [&summary["known"], &summary["erased"], &summary["new"]],
        [1, 1, 1]
    );
    assert_eq!(restored.cost(), 4.25);

    // The file alone says what holds.
    restored
        .write("store/settings.toml", "")
        .write_lines("log.jsonl", [call(4)])
        .ingest(&["log.jsonl"]);
    assert_eq!(restored.cost(), 6.75);
}

#[test]
fn a_restore_overwrites_nothing() {
    let source = laptop(DISCOUNT, [1]);
    let export = exported(&source, &[]);
    let used = laptop("", [2]);
    let before = contents(&used.store);
    used.run(&["restore", &export]).ends(1, "is not empty");
    assert!(contents(&used.store) == before);
    let with_view = laptop("", []);
    with_view.ok(&["view", "one", "SELECT 1"]);
    with_view.run(&["restore", &export]).ends(1, "is not empty");

    let lake = Lake::new();
    lake.run(&["restore", "missing"])
        .ends(1, "not a runlake export");
    assert!(!lake.path("store").exists());
    lake.write("store/settings.toml", "[retention]\ntext_days = 9")
        .run(&["restore", &export])
        .ends(1, "differs");
    assert_eq!(
        read(lake.path("store/settings.toml")),
        "[retention]\ntext_days = 9"
    );
}

/// Kills `arguments` at seeded moments, each time in a store that `prepare` has filled. `state` must then be as before
/// or as after, and the same command must finish the job.
fn survives_kills(prepare: impl Fn(&Lake), arguments: &[&str], state: &str) {
    let state_of = |lake: &Lake| {
        let output = lake.run(&["sql", "--format", "csv", state]);
        // A restore that is killed early has not even made its store.
        if output.stderr.contains("there is no store") {
            return String::new();
        }
        lake.ok(&["verify"]);
        output.ends(0, "").stdout.lines().skip(1).collect()
    };
    let prepared = || {
        let lake = Lake::new();
        prepare(&lake);
        lake
    };
    let calm = prepared();
    let before = state_of(&calm);
    let start = Instant::now();
    calm.ok(arguments);
    let life = start.elapsed();
    let after = state_of(&calm);
    assert_ne!(before, after);

    let mut random = StdRng::seed_from_u64(1);
    let mut kills = std::env::var("RUNLAKE_KILLS").map_or(4, |kills| kills.parse().unwrap());
    while kills > 0 {
        let lake = prepared();
        let mut running = lake.start(arguments);
        std::thread::sleep(life.mul_f64(random.random()));
        running.0.kill().unwrap();
        kills -= u32::from(running.finish().status.is_none());
        if state_of(&lake) != after {
            assert_eq!(state_of(&lake), before);
            lake.ok(arguments);
            assert_eq!(state_of(&lake), after);
        }
    }
}

#[test]
fn restore_rebuild_and_label_survive_being_killed() {
    let state = "SELECT labels, count(*), sum(cost_usd) FROM usage GROUP BY 1 ORDER BY 1";
    let source = laptop(DISCOUNT, 0..300);
    let export = exported(&source, &[]);
    survives_kills(|_| {}, &["restore", &export], state);
    let without_discount = |lake: &Lake| {
        for (path, bytes) in contents(&source.store) {
            lake.write(&path.replacen(&source.store, "store", 1), bytes);
        }
        lake.write("store/settings.toml", "");
    };
    survives_kills(without_discount, &["rebuild"], state);
    survives_kills(
        without_discount,
        &["label", "team=a", "--where", "position % 2 = 0"],
        state,
    );
}
