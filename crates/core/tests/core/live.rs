//! Files that grow, pipes that stay open, and the bodies of requests.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::prelude::*;
use runlake_core::Progress;
use runlake_core::live::request::{Limits as RequestLimits, Payload, Refusal, Signal, decode};
use runlake_core::ops::ingest::IngestOptions;
use runlake_core::ops::verify::verify;
use runlake_core::source::Input;

use crate::lake::*;
use crate::records::*;

fn with_bookmarks() -> Lake {
    Lake::with_limits(Limits::default().with_bookmarks())
}

fn calls(numbers: std::ops::Range<usize>) -> String {
    lines(&Vec::from_iter(
        numbers.map(|number| claude("s", number, MORNING, 5, "text")),
    ))
}

#[track_caller]
fn await_calls(lake: &Lake, count: u64) {
    let has_them = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        lake.count("usage") == count
    });
    assert!(has_them, "{} of {count}", lake.count("usage"));
}

/// How many bytes an ingest of `content` as `log.jsonl` reads.
fn bytes_read(lake: &Lake, content: &str) -> u64 {
    let read = Arc::new(AtomicU64::new(0));
    let counter = read.clone();
    let progress = Progress::new(move |done, _| _ = counter.fetch_max(done, Ordering::Relaxed));
    lake.ingest_with(
        &[lake.write("log.jsonl", content)],
        &IngestOptions::default().with_progress(progress),
    );
    read.load(Ordering::Relaxed)
}

#[test]
fn a_file_read_as_it_grows_gives_what_it_gives_whole() {
    let mut random = StdRng::seed_from_u64(1);
    let mut logs: Vec<_> = files(fixture("../../sample_data"))
        .into_iter()
        .map(|path| {
            (
                path.file_name().unwrap().to_owned(),
                std::fs::read(&path).unwrap(),
            )
        })
        .collect();
    let tick =
        json!({"ts": 1, "model": "gpt-4o", "usage": {"prompt_tokens": 5, "completion_tokens": 1}});
    let repeats = lines([&tick, &tick, &json!({"ts": 2}), &json!({}), &tick, &tick].repeat(3));
    logs.push((
        "repeats.jsonl".into(),
        format!("\u{feff}{repeats}{{broken\n{repeats}").into(),
    ));
    let [growing, whole] = [with_bookmarks(), Lake::new()];
    for (name, bytes) in logs {
        let mut ends: Vec<usize> = (0..4)
            .map(|_| random.random_range(8..bytes.len()))
            .collect();
        ends.sort_unstable();
        for end in ends.into_iter().chain([bytes.len()]) {
            // A line that is cut after an inner object would be damage, for any reader.
            let end = (end..bytes.len())
                .find(|end| bytes[end - 1] != b'}')
                .unwrap_or(bytes.len());
            growing.ingest(&[growing.write(&name, &bytes[..end])]);
        }
        whole.ingest(&[whole.write(&name, &bytes)]);
    }
    assert_same(&growing.tables(), &whole.tables(), "growing");
    let places = "doc_id, position, context, follows";
    assert_eq!(
        growing.select("documents", places),
        whole.select("documents", places)
    );
    verify(&growing.store).unwrap();
}

#[test]
fn only_what_was_appended_is_read() {
    let lake = with_bookmarks();
    bytes_read(&lake, &calls(0..200));
    assert_eq!(
        bytes_read(&lake, &calls(0..201)),
        calls(200..201).len() as u64
    );
    let summary = lake.add_bytes("log.jsonl", calls(0..202) + "{bad\n");
    assert_eq!(
        (summary.new, summary.known, summary.rejects[0].line),
        (1, 201, 203)
    );
}

#[test]
fn a_file_that_was_rewritten_is_read_from_its_start() {
    for (rewritten, expected) in [
        (calls(200..450), 450),
        (calls(200..210), 210),
        (calls(0..100) + &calls(200..350), 350),
        (calls(0..100) + &calls(900..901) + &calls(101..200), 201),
        (calls(0..100) + &calls(900..901) + &calls(101..201), 202),
    ] {
        let lake = with_bookmarks();
        lake.add_bytes("log.jsonl", calls(0..200));
        // The clock of the file system moves on.
        std::thread::sleep(Duration::from_millis(20));
        lake.add_bytes("log.jsonl", rewritten);
        assert_eq!(lake.count("usage"), expected);
    }
}

#[test]
fn an_edit_in_the_middle_of_a_long_log_is_found_as_it_grows_or_once_it_rests() {
    let edited = |end| calls(100..200) + &calls(900..901) + &calls(201..end);
    for keeps_growing in [true, false] {
        let lake = Lake::with_limits(
            Limits::default()
                .with_bookmarks()
                .with_stretch_bytes(4 << 10),
        );
        lake.add_bytes("log.jsonl", calls(100..300));
        let path = lake.write("log.jsonl", edited(301));
        assert_eq!(lake.ingest(std::slice::from_ref(&path)).new, 1);
        if keeps_growing {
            let new: u64 = (302..312)
                .map(|end| lake.add_bytes("log.jsonl", edited(end)).new)
                .sum();
            assert_eq!(new, 11);
        } else {
            assert_eq!(lake.ingest(&[path]).new, 1);
        }
    }
}

#[test]
fn a_bad_line_is_reported_once_and_a_file_that_is_not_json_every_time() {
    let lake = Lake::new();
    let log = |end| format!("{}{{bad\n{}", calls(0..2), calls(2..end));
    let rejected = [3, 3, 4].map(|end| lake.add_bytes("log.jsonl", log(end)).rejected);
    assert_eq!((rejected, lake.count("rejects")), ([1, 0, 0], 1));
    assert_eq!(
        [(); 2].map(|()| lake.add_bytes("a.json", "a,b\n1,2\n").rejected),
        [1, 1]
    );
}

#[test]
fn erase_leaves_nothing_in_a_bookmark() {
    let lake = with_bookmarks();
    let log = |end| {
        lines(&Vec::from_iter((0..end).map(|number| {
            claude("a-secret-session", number, MORNING, 5, "text")
        })))
    };
    lake.add_bytes("log.jsonl", log(3));
    lake.erase_where(|_| true, false);
    lake.add_bytes("log.jsonl", log(3));
    assert_eq!(lake.holders("a-secret-session"), NONE);
}

#[test]
fn an_open_pipe_is_committed_through_an_erase_and_a_stop() {
    let lake = Lake::of([
        claude("old", 1000, MORNING, 5, "x"),
        claude("older", 1001, MORNING, 5, "x"),
    ]);
    lake.erase("older");
    let (reader, mut writer) = std::io::pipe().unwrap();
    let options = IngestOptions::default();
    let summary = std::thread::scope(|scope| {
        let _stop = options.stop.clone().drop_guard();
        let ingesting = scope.spawn(|| {
            let pipe = Input::pipe("pipe", || Ok(Box::new(reader)));
            ingest_input(&lake.store, pipe, &options)
        });
        write!(writer, "\n{}", calls(0..10)).unwrap();
        await_calls(&lake, 11);
        lake.erase("old");
        lake.store.compact(true).unwrap();
        write!(writer, "{}", calls(10..30)).unwrap();
        await_calls(&lake, 30);
        write!(writer, "{}", calls(30..40).trim_end()).unwrap();
        options.stop.cancel();
        ingesting.join().unwrap().unwrap()
    });
    assert_eq!(
        (summary.new, summary.rejected, lake.count("usage")),
        (40, 0, 40)
    );
    verify(&lake.store).unwrap();
}

#[test]
fn a_compressed_pipe_is_taken_by_the_member_and_loses_nothing_at_a_stop() {
    let lake = Lake::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let options = IngestOptions::default();
    std::thread::scope(|scope| {
        let _stop = options.stop.clone().drop_guard();
        let ingesting = scope.spawn(|| {
            let pipe = Input::pipe("pipe", || Ok(Box::new(reader)));
            ingest_input(&lake.store, pipe, &options)
        });
        writer.write_all(&gzip(calls(0..10).as_bytes())).unwrap();
        await_calls(&lake, 10);
        let mut unfinished = flate2::write::GzEncoder::new(&writer, Default::default());
        unfinished.write_all(calls(10..20).as_bytes()).unwrap();
        unfinished.flush().unwrap();
        options.stop.cancel();
        assert_eq!(ingesting.join().unwrap().unwrap().new, 20);
    });
}

const LIMITS: RequestLimits = RequestLimits {
    body_bytes: 16 << 20,
};

#[test]
fn bodies_that_would_swell_are_refused() {
    let is_too_large =
        |body, payload| matches!(decode(body, payload, LIMITS), Err(Refusal::TooLarge(_)));
    assert!(is_too_large(
        gzip(&vec![b' '; LIMITS.body_bytes + 1]),
        Payload::Records
    ));
    assert!(is_too_large(
        [0x0A, 0].repeat(1 << 20),
        Payload::Protobuf(Signal::Traces)
    ));
    let resource = json!({"attributes": attributes(&json!({"a": "x".repeat(1 << 20)}))});
    let request = json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": vec![json!({"flags": 1}); 100]}]}]});
    assert!(is_too_large(
        request.to_string().into(),
        Payload::Json(Signal::Logs)
    ));
}

#[test]
fn a_received_request_gives_the_documents_of_the_same_request_in_a_file() {
    let span = |number: usize| json!({"traceId": "ab".repeat(16), "spanId": format!("{number:016x}"), "name": "step"});
    let scope = |name: &str, spans: std::ops::Range<usize>| json!({"scope": {"name": name}, "spans": Vec::from_iter(spans.map(span))});
    let resource = json!({"attributes": attributes(&json!({"service.name": "shop"}))});
    let spans = json!({"resourceSpans": [
        {"resource": resource, "scopeSpans": [scope("a", 1..150), scope("b", 150..152)]},
        {"scopeSpans": [{"spans": [span(152)]}]}]});
    let events = json!({"resourceLogs": [{"resource": resource, "scopeLogs": [{"logRecords": [{"body": {"stringValue": "a"}}]}]}]});
    for (request, signal, count) in [(spans, Signal::Traces, 152), (events, Signal::Logs, 1)] {
        let decoded = decode(format!("{request:#}").into(), Payload::Json(signal), LIMITS).unwrap();
        let received = Lake::new();
        assert_eq!(
            received.add_bytes("received.jsonl", decoded.text).new,
            count
        );
        let columns = "doc_id, format, record_type, body";
        assert_eq!(
            received.select("documents", columns),
            Lake::of([request]).select("documents", columns)
        );
    }
}

#[test]
fn white_space_does_not_count_towards_the_limit_of_a_request() {
    let resource = format!(r#"{{{} "attributes": []}}"#, " ".repeat(1 << 20));
    let events = vec![r#"{"flags": 1}"#; 100].join(",");
    let request = format!(
        r#"{{"resourceLogs": [{{"resource": {resource}, "scopeLogs": [{{"logRecords": [{events}]}}]}}]}}"#
    );
    let decoded = decode(request.into(), Payload::Json(Signal::Logs), LIMITS).unwrap();
    assert!(decoded.record_bytes < 10_000, "{}", decoded.record_bytes);
}
