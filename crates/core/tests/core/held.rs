//! Findings that wait in memory give the calls that a store has.

use std::path::PathBuf;

use runlake_core::ops::ingest;
use runlake_core::source::discover;
use runlake_formats::reader::Wanted;
use runlake_formats::rows::Call;
use runlake_store::schema::{Stored, Table};
use runlake_store::{Sizes, Store};

use crate::lake::*;
use crate::records::*;

fn stored_calls(store: &Store) -> Vec<Call> {
    store.view().unwrap().pick(Some).unwrap()
}

/// Checks that the sink of sums gives the calls of `lake`, and returns how many files it wrote.
#[track_caller]
fn files_written(lake: &Lake, paths: &[PathBuf], sizes: Sizes) -> usize {
    let store = temporary_store(sizes);
    let found = discover(paths).unwrap();
    let (summary, batches) = ingest::sum(&store, found, &Default::default(), |batch| {
        Call::decode(batch)
    })
    .unwrap();
    let mut calls = [batches.concat(), stored_calls(&store)].concat();
    let mut expected = stored_calls(&lake.store);
    for calls in [&mut calls, &mut expected] {
        calls.sort_by(|a, b| a.call_id.cmp(&b.call_id));
        // A sum does not show it, and it is not the same for a record that has a credential.
        calls
            .iter_mut()
            .for_each(|call| call.doc_id = Default::default());
    }
    assert_eq!(calls, expected, "{paths:?}");
    assert_eq!(summary.calls, calls.len() as i64);
    assert_eq!(summary.new, lake.count("documents"), "{paths:?}");
    store.view().unwrap().state.files.len()
}

/// `lake` has `paths` and nothing else.
#[track_caller]
pub fn assert_same_calls_in_memory(lake: &Lake, paths: &[PathBuf]) {
    assert_eq!(files_written(lake, paths, ROOMY), 0);
}

/// One trace, whose root repeats the sum of its `calls`.
fn trace(calls: usize) -> Vec<Value> {
    let tokens =
        |count| json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": count});
    let call = |number: usize| span(&format!("c{number:03}"), "aa", tokens(10));
    let root = span("aa", "", tokens(10 * calls));
    (0..calls).map(call).chain([root]).collect()
}

#[test]
fn what_outgrows_memory_is_spilled_and_meets_its_later_copies() {
    let lake = Lake::new();
    let copy = |output| (0..60).map(move |call| claude("s", call, MORNING, output, ""));
    let records = Vec::from_iter(copy(1).chain(trace(30)).chain(copy(7)));
    let paths = [lake.write("log.jsonl", lines(&records))];
    lake.ingest(&paths);
    assert_eq!(lake.totals(), (90, 60 * 107 + 300));
    assert_same_calls_in_memory(&lake, &paths);
    assert!(files_written(&lake, &paths, TINY) > 0);
}

#[test]
fn a_trace_or_session_that_is_larger_than_a_batch_is_spilled() {
    let session = (0..30).map(|call| claude("s", call, MORNING, 1, ""));
    for records in [trace(30), session.collect()] {
        let lake = Lake::new();
        let paths = [lake.write("log.jsonl", lines(&records))];
        assert_eq!(lake.ingest(&paths).calls, 30);
        let sizes = Sizes {
            held_bytes: usize::MAX,
            ..TINY
        };
        assert!(files_written(&lake, &paths, sizes) > 0);
    }
}

#[test]
fn a_record_that_many_files_repeat_is_read_once_however_the_jobs_overtake_each_other() {
    let lake = Lake::new();
    // The job of the first copy takes longer than that of the second.
    let file = |number: usize| {
        let spaces = " ".repeat([200_000, 3_000][number % 2]);
        let record = claude("s", number / 2, MORNING, 1, "").to_string();
        lake.write(
            format!("{number:03}.jsonl"),
            record.replacen(',', &format!(",{spaces}"), 1) + "\n",
        )
    };
    let paths = Vec::from_iter((0..60).map(file));
    assert_eq!(lake.ingest(&paths).calls, 30);
    assert_same_calls_in_memory(&lake, &paths);
}

#[test]
fn a_repeat_is_known_however_many_records_come_between() {
    let lake = Lake::new();
    let record = lines(&[claude("s", 1, MORNING, 1, "")]);
    let paths = [
        lake.write("a.jsonl", &record),
        lake.write("b.jsonl", "{}\n".repeat(650_000)),
        lake.write("c.jsonl", &record),
    ];
    let store = temporary_store(Sizes {
        job_bytes: 64 << 10,
        ..Sizes::default()
    });
    let found = discover(&paths).unwrap();
    let (summary, _) = ingest::sum(&store, found, &Default::default(), |_| Ok(())).unwrap();
    assert_eq!((summary.new, summary.known), (650_001, 1));
}

#[test]
fn a_store_without_its_sightings_takes_no_more_records() {
    let lake = Lake::new();
    let paths = [lake.write("log.jsonl", lines(&trace(3)))];
    let temporary = Lake::temporary(&paths, Wanted::Documents, ROOMY);
    let view = temporary.store.view().unwrap();
    let counts = [Table::Usage, Table::Sightings, Table::Facts].map(|table| view.count(table));
    assert_eq!(counts, [3, 0, 0]);

    let found = discover(&paths).unwrap();
    let outcome = ingest::add(
        &temporary.store,
        found,
        &Default::default(),
        Wanted::Calls,
        None,
    );
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("takes no more records")
    );
}

#[test]
fn what_the_sums_spill_holds_no_credential() {
    let secret = format!("sk-{}", "a1B2c3D4".repeat(5));
    let lake = Lake::new();
    let lines_of = |call| {
        let mut line = claude(&secret, call, MORNING, 1, "");
        line["cwd"] = format!("/work/{secret}").into();
        let fields = json!({"session.id": secret, "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5});
        let usage = json!({"input_tokens": call + 1, "output_tokens": 1});
        [
            line,
            span(&format!("c{call:03}"), "", fields),
            json!({"timestamp": time(MORNING), "type": "session_meta", "payload": {"id": format!("{call}"), "cwd": format!("/work/{secret}")}}),
            json!({"timestamp": time(MORNING), "type": "event_msg", "payload": {"type": "token_count",
                "info": {"total_token_usage": usage, "last_token_usage": usage}}}),
        ]
    };
    let paths = Vec::from_iter(
        (0..40).map(|call| lake.write(format!("{call}.jsonl"), lines(&lines_of(call)))),
    );
    // The store is on the disk only so that its bytes can be searched.
    let spill = Lake::with_sizes(TINY);
    let (summary, _) = ingest::sum(
        &spill.store,
        discover(&paths).unwrap(),
        &Default::default(),
        |_| Ok(()),
    )
    .unwrap();
    assert_eq!((summary.calls, spill.count("usage")), (120, 120));
    assert_eq!(spill.holders(&secret), NONE);
}
