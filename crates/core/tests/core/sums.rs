//! The sums of `usage --from` have the calls that a store has, however much memory there is.

use std::path::PathBuf;

use runlake_formats::rows::Call;
use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

/// Checks that the sums over `paths` have the calls of `lake`, and returns whether memory ran out.
#[track_caller]
fn sums_agree(lake: &Lake, paths: &[PathBuf], limits: Limits) -> bool {
    let Summed {
        summary,
        mut calls,
        has_written,
    } = sum_paths(&temporary_store(limits), paths);
    let mut expected: Vec<Call> = lake.store.view().unwrap().pick(Some).unwrap();
    for calls in [&mut calls, &mut expected] {
        calls.sort_by(|a, b| a.call_id.cmp(&b.call_id));
        // A sum does not show it, and it is not the same for a record that has a credential.
        for call in calls {
            call.doc_id = Default::default();
        }
    }
    assert_eq!(calls, expected, "{paths:?}");
    assert_eq!(summary.calls, calls.len() as i64);
    assert_eq!(summary.new, lake.count("documents"), "{paths:?}");
    has_written
}

/// `lake` has `paths` and nothing else.
#[track_caller]
pub fn assert_same_calls_in_memory(lake: &Lake, paths: &[PathBuf]) {
    let has_written = sums_agree(lake, paths, ROOMY);
    assert!(!has_written);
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
fn a_call_meets_its_later_copies_when_memory_runs_out() {
    let lake = Lake::new();
    let copy = |output| (0..60).map(move |call| claude("s", call, MORNING, output, ""));
    let records = Vec::from_iter(copy(1).chain(trace(30)).chain(copy(7)));
    let paths = [lake.write("log.jsonl", lines(&records))];
    lake.ingest(&paths);
    assert_eq!(lake.totals(), (90, 60 * 107 + 300));
    assert_same_calls_in_memory(&lake, &paths);
    assert!(sums_agree(&lake, &paths, TINY));
}

#[test]
fn a_trace_or_session_may_be_larger_than_memory() {
    let session = (0..30).map(|call| claude("s", call, MORNING, 1, ""));
    for records in [trace(30), session.collect()] {
        let lake = Lake::new();
        let paths = [lake.write("log.jsonl", lines(&records))];
        assert_eq!(lake.ingest(&paths).calls, 30);
        assert!(sums_agree(&lake, &paths, TINY.with_memory_for_all_calls()));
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
    let store = temporary_store(Limits::default().with_job_bytes(64 << 10));
    let summary = sum_paths(&store, &paths).summary;
    assert_eq!((summary.new, summary.known), (650_001, 1));
}

#[test]
fn a_store_of_some_tables_takes_no_more_records() {
    let lake = Lake::new();
    let paths = [lake.write("log.jsonl", lines(&trace(3)))];
    let temporary = Lake::temporary(&paths, &[Table::Documents, Table::Usage], ROOMY);
    assert_eq!(temporary.count("usage"), 3);
    assert!(!keeps_links(&temporary.store));
    let outcome = build_tables(&temporary.store, &paths, &[Table::Usage]);
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("takes no more records")
    );
}

#[test]
fn what_the_sums_write_holds_no_credential() {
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
    let scratch = Lake::with_limits(TINY);
    let summary = sum_paths(&scratch.store, &paths).summary;
    assert_eq!((summary.calls, scratch.count("usage")), (120, 120));
    assert_eq!(scratch.holders(&secret), NONE);
}
