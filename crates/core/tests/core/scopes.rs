//! `erase` and `label` derive again only what their documents have to do with, and give what deriving everything gives.

use rand::prelude::*;
use runlake_formats::formats;
use runlake_formats::rows::{Call, Message, Row, Sighting};
use runlake_formats::scenes::World;
use runlake_formats::text::Text;
use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

/// The hidden tables hold text and names too.
fn hidden_counts(lake: &Lake) -> [u64; 4] {
    let view = lake.store.view().unwrap();
    let [facts, sightings, tombstones] =
        [Table::Facts, Table::Sightings, Table::Tombstones].map(|table| view.count(table));
    [facts, sightings, tombstones, view.state.meta.unread]
}

/// Labels and erases some documents of `lake`, and of a twin that derives all again. Then both get `paths` once more.
fn change_both(lake: &Lake, paths: &[std::path::PathBuf], random: &mut StdRng, when: &str) {
    let twin = lake.twin(Limits::default().without_scopes());
    for step in 0..6 {
        let Some(chosen) = lake.rows("documents").choose(random).cloned() else {
            break;
        };
        let column = *["key", "run_id", "doc_id"].choose(random).unwrap();
        let column = if chosen[column].is_null() {
            "doc_id"
        } else {
            column
        };
        let is_chosen = |row: &Value| row[column] == chosen[column];
        let when = format!("{when}, step {step}, {column} {}", chosen[column]);
        match random.random_range(0..4) {
            0 => [lake, &twin]
                .iter()
                .for_each(|lake| lake.label_where(is_chosen, "team", "red")),
            action => {
                let receipt = |lake: &Lake| {
                    let mut summary = lake.erase_where(is_chosen, action == 1);
                    // These go by the order of the documents, and by which of them share a job.
                    summary.sample.clear();
                    summary
                        .surviving_copies
                        .values_mut()
                        .for_each(|count| *count = 1);
                    if action == 1 {
                        summary.surviving_copies.clear();
                    }
                    format!("{summary:?}")
                };
                assert_eq!(receipt(lake), receipt(&twin), "{when}");
            }
        }
        assert_same(&lake.tables(), &twin.tables(), &when);
        assert_eq!(hidden_counts(lake), hidden_counts(&twin), "{when}");
        let view = lake.store.view().unwrap();
        for file in view.state.files.iter() {
            assert!(view.is_indexed(file).unwrap(), "{when}: {}", file.name);
        }
    }
    let [ours, theirs] = [lake, &twin].map(|lake| lake.ingest(paths));
    assert_eq!(
        (ours.new, ours.erased),
        (theirs.new, theirs.erased),
        "{when}"
    );
    assert_same(&lake.tables(), &twin.tables(), when);
}

fn holds_for(scene: fn(&mut World)) {
    for seed in 0..std::env::var("RUNLAKE_SEEDS").map_or(3, |seeds| seeds.parse().unwrap()) {
        let mut world = World::new(seed);
        scene(&mut world);
        scene(&mut world);
        let lake = Lake::with_limits(if seed % 2 == 0 { TINY } else { ROOMY });
        let logs = world.logs.iter().enumerate();
        let paths = Vec::from_iter(
            logs.map(|(number, log)| lake.write(format!("{number}/log.jsonl"), lines(log))),
        );
        lake.ingest(&paths);
        change_both(
            &lake,
            &paths,
            &mut StdRng::seed_from_u64(seed),
            &format!("seed {seed}"),
        );
    }
}

macro_rules! scene_tests {
    ($($format:ident),*) => {$(
        #[test]
        fn $format() {
            holds_for(formats::$format::scene::write);
        }
    )*};
}

runlake_formats::with_format_modules!(scene_tests);

#[test]
fn captures_of_real_producers() {
    let folders = [
        "captures/claude-code",
        "captures/codex",
        "captures/litellm-proxy/input",
        "captures/sk/input",
        "captures/strands/input",
    ];
    for seed in 0..std::env::var("RUNLAKE_SEEDS").map_or(1, |seeds| seeds.parse().unwrap()) {
        for folder in folders {
            let lake = Lake::new();
            let paths = [fixture(folder)];
            lake.ingest(&paths);
            change_both(
                &lake,
                &paths,
                &mut StdRng::seed_from_u64(seed),
                &format!("{folder}, seed {seed}"),
            );
        }
    }
}

/// Forty sessions of eight calls, each ingested by itself. The last one is resumed from the first.
fn sessions() -> Lake {
    let lake = Lake::with_limits(Limits::default().with_rows_per_file(8));
    let call = |session: usize, call: usize| {
        claude(
            &format!("s{session}"),
            call,
            MORNING + call as i64,
            5,
            &format!("the words of call {call} in all their length"),
        )
    };
    let mut paths = Vec::new();
    for session in 0..40 {
        let copies = if session == 39 { 0..8 } else { 0..0 };
        let calls = copies.chain(8 * session..8 * session + 8);
        paths.push(lake.write(
            format!("{session:02}.jsonl"),
            lines(&Vec::from_iter(calls.map(|number| call(session, number)))),
        ));
    }
    lake.ingest(&paths);
    lake
}

#[test]
fn the_files_of_other_sessions_stay_as_they_are() {
    let changes: [fn(&Lake); 3] = [
        |lake| drop(lake.erase("s7")),
        |lake| drop(lake.erase("s0")),
        |lake| lake.label_where(|row| row["key"] == "s39", "team", "red"),
    ];
    for change in changes {
        let lake = sessions();
        let before = lake.store.view().unwrap();
        change(&lake);
        for table in [Table::Usage, Table::Messages] {
            let replaced = before
                .files_beyond(&lake.store.view().unwrap(), Some(table))
                .len();
            assert!(before.state.files_of(table).len() >= 40);
            assert!((1..=6).contains(&replaced), "{table:?}: {replaced}");
        }
    }
}

#[test]
fn the_index_forgets_all_that_an_erased_session_was_filed_under() {
    let lake = sessions();
    let is_erased = |key: &Option<Text>| key.as_deref() == Some("s7");
    let view = lake.store.view().unwrap();
    let sightings = view.pick(|row: Sighting| is_erased(&row.key).then_some(row));
    let sighting = sightings.unwrap().remove(0);
    let message = view.pick(|row: Message| is_erased(&row.key).then(|| row.id()));
    let alias = runlake_store::index::alias("key", "s7");
    let keys = [
        (Table::Documents, alias),
        (Table::Documents, sighting.doc_id),
        (Table::Usage, alias),
        (Table::Usage, sighting.call.unwrap()),
        (Table::Messages, alias),
        (Table::Messages, message.unwrap()[0]),
        (Table::Runs, alias),
        (Table::Sightings, sighting.id),
        (Table::Sightings, sighting.keys()[0]),
        (Table::Ties, sighting.ties.0[0].scope),
    ];
    let is_filed = || {
        let view = lake.store.view().unwrap();
        keys.map(|(table, id)| !view.lookup(table, [id]).unwrap().is_empty())
    };
    assert_eq!(is_filed(), [true; 10]);
    // This moves the rows to other files, and leaves their former entries behind.
    lake.label_where(|row| row["key"] == "s7", "team", "red");
    lake.erase("s7");
    assert_eq!(is_filed(), [false; 10]);
}

#[test]
fn the_index_forgets_the_ids_that_an_erased_trace_had_before_later_records_came() {
    let lake = sessions();
    let counts =
        serde_json::json!({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 9});
    lake.add("wrapper.jsonl", [span("aa", "", counts.clone())]);
    let view = lake.store.view().unwrap();
    let of_trace = |row: Sighting| (row.key.as_deref() == Some("ab12")).then_some(row.call?);
    let former_call = view.pick(of_trace).unwrap()[0];
    drop(view);
    // The call of the span below takes the place of the wrapper's.
    lake.add("call.jsonl", [span("bb", "aa", counts)]);
    let entries = || {
        let view = lake.store.view().unwrap();
        assert!(view.rows_with::<Call>([former_call]).unwrap().is_empty());
        view.lookup(Table::Usage, [former_call]).unwrap().len()
    };
    assert_eq!(entries(), 1);
    lake.erase("ab12");
    assert_eq!(entries(), 0);
}

#[test]
fn a_pruned_session_is_labelled_and_erased_like_any_other() {
    for folder in [
        "captures/strands/input",
        "captures/litellm-proxy/input",
        "captures/sk/input",
    ] {
        let lake = Lake::new();
        lake.ingest(&[fixture(folder)]);
        lake.prune(THE_END);
        lake.label_where(|_| true, "team", "red");
        assert!(
            lake.rows("messages")
                .iter()
                .all(|row| row["labels"].to_string().contains("red")),
            "{folder}"
        );
        lake.erase_where(|_| true, false);
        assert_eq!(
            (lake.count("messages"), hidden_counts(&lake)[0]),
            (0, 0),
            "{folder}"
        );
    }
}
