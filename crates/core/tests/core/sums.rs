//! The sums of `usage --from` have the calls that a store has, however much memory there is.

use std::path::PathBuf;

use runlake_formats::rows::Call;
use runlake_store::schema::Table;

use crate::lake::*;
use crate::records::*;

/// The sums over `paths`, which are checked to have the calls and the unread records of `lake`.
#[track_caller]
pub fn sums_agreeing_with(lake: &Lake, paths: &[PathBuf], limits: Limits) -> Summed {
    let mut summed = sum_paths(&temporary_store(limits), paths);
    let view = lake.store.view().unwrap();
    let mut expected: Vec<Call> = view.pick(Some).unwrap();
    for calls in [&mut summed.calls, &mut expected] {
        calls.sort_by(|a, b| a.call_id.cmp(&b.call_id));
        // A sum shows neither the stop reason nor the document, whose id is not the same if it has a credential.
        for call in calls {
            call.doc_id = Default::default();
            call.stop_reason = None;
            // Nor does it show the stated cost, which this reader adds up only when it is wanted.
            if &*call.format == "foundation_ai" {
                call.reported_cost_usd = None;
            }
        }
    }
    assert_eq!(summed.calls, expected, "{paths:?}");
    assert_eq!(summed.summary.calls, expected.len() as i64);
    assert_eq!(summed.summary.unread, view.state.meta.unread, "{paths:?}");
    summed
}

/// `lake` has `paths` and nothing else.
#[track_caller]
pub fn assert_same_calls_in_memory(lake: &Lake, paths: &[PathBuf]) {
    // Only jobs of many lines pass over any, and only small ones cross the bounds of a job and of memory.
    for limits in [ROOMY, Limits::default()] {
        assert!(!sums_agreeing_with(lake, paths, limits).has_written);
    }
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
    assert!(sums_agreeing_with(&lake, &paths, TINY).has_written);
}

#[test]
fn a_trace_or_session_may_be_larger_than_memory() {
    let session = (0..30).map(|call| claude("s", call, MORNING, 1, ""));
    for records in [trace(30), session.collect()] {
        let lake = Lake::new();
        let paths = [lake.write("log.jsonl", lines(&records))];
        assert_eq!(lake.ingest(&paths).calls, 30);
        assert!(sums_agreeing_with(&lake, &paths, TINY).has_written);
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
    let summary = sums_agreeing_with(&lake, &paths, ROOMY).summary;
    assert_eq!((summary.new, summary.known), (30, 30));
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
fn an_unread_record_counts_once_however_many_files_have_it() {
    let lake = Lake::new();
    let record = |id| json!({"uuid": id, "spent": {"deep": {"tokens_in": 5}}});
    let paths = [
        lake.write("a.jsonl", lines(&[record("a")])),
        lake.write("b.jsonl", lines(&[record("a"), record("b")])),
    ];
    let ingested = lake.ingest(&paths);
    let summed = sums_agreeing_with(&lake, &paths, ROOMY).summary;
    assert_eq!(summed.unread, 2);
    assert_eq!(summed.first_unread, ingested.first_unread);
    assert_eq!(summed.formats, ingested.formats);
    let temporary = Lake::temporary(&paths, &[Table::Usage], ROOMY);
    assert_eq!(temporary.store.view().unwrap().state.meta.unread, 2);
}

#[test]
fn a_short_file_that_unpacks_to_many_jobs_is_read_whole() {
    let lake = Lake::new();
    let text = "so ".repeat(1_000);
    let records = Vec::from_iter((0..100).map(|call| claude("s", call, MORNING, 1, &text)));
    let packed = zstd::encode_all(lines(&records).as_bytes(), 3).unwrap();
    // It is taken for one job, and has more than twenty.
    let limits = ROOMY.with_job_bytes(4 * packed.len() + 1);
    assert!(lines(&records).len() > 80 * packed.len());
    let paths = [
        lake.write("a.jsonl.zst", &packed),
        lake.write("b.jsonl.zst", &packed),
    ];
    let store = Lake::with_limits(limits);
    let summary = store.ingest(&paths);
    assert_eq!((summary.new, summary.known, summary.calls), (100, 100, 100));
    assert_eq!(
        sums_agreeing_with(&store, &paths, limits).summary.known,
        100
    );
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
