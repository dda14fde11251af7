//! `receive`, `ingest --watch` and pipes, as processes that are signalled and killed.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rand::prelude::*;

use crate::support::records::*;
use crate::support::*;

const JSON: &str = "content-type: application/json\r\n";
const PORTS: [&str; 5] = [
    "receive",
    "--listen",
    "127.0.0.1:0",
    "--grpc-listen",
    "127.0.0.1:0",
];
const KILLS: usize = 100;

fn address_of(receiver: &mut Running) -> String {
    receiver.first_line().rsplit('/').next().unwrap().into()
}

fn receive(lake: &Lake, arguments: &[&str]) -> (Running, String) {
    let mut receiver = lake.start(&[&PORTS, arguments].concat());
    let address = address_of(&mut receiver);
    (receiver, address)
}

/// The status and the whole reply, or 0 if there is none.
fn send(address: &str, start: &str, headers: &str, body: &[u8]) -> (u16, String) {
    let head = format!(
        "{start} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n",
        body.len()
    );
    let mut reply = Vec::new();
    if let Ok(mut stream) = TcpStream::connect(address) {
        stream
            .write_all(&[head.as_bytes(), body].concat())
            .and_then(|()| stream.read_to_end(&mut reply))
            .ok();
    }
    let reply = String::from_utf8_lossy(&reply);
    (
        reply
            .get(9..12)
            .and_then(|status| status.parse().ok())
            .unwrap_or(0),
        reply.into(),
    )
}

/// A call with `number` input tokens.
fn call_span(number: u64) -> Value {
    let fields = json!({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": number, "gen_ai.prompt": "High tide?"});
    json!({"traceId": format!("{number:032x}"), "spanId": format!("{number:016x}"), "startTimeUnixNano": "1784534400000000000", "attributes": attributes(&fields)})
}

fn request(spans: impl IntoIterator<Item = Value>) -> Vec<u8> {
    json!({"resourceSpans": [{"scopeSpans": [{"spans": Vec::from_iter(spans)}]}]})
        .to_string()
        .into()
}

fn sums(lake: &Lake) -> String {
    lake.run(&[
        "sql",
        "--format",
        "csv",
        "SELECT count(*), sum(input_tokens) FROM usage",
    ])
    .stdout
    .lines()
    .nth(1)
    .unwrap_or_default()
    .into()
}

/// Waits until the store has the calls from 1 to `last`, each once.
#[track_caller]
fn await_calls(lake: &Lake, last: u64) {
    let expected = format!("{last},{}", last * (last + 1) / 2);
    let has_them = (0..150).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        sums(lake) == expected
    });
    assert!(has_them, "{} is not {expected}", sums(lake));
}

#[test]
fn a_sender_that_stalls_with_all_the_memory_for_bodies_holds_up_no_other() {
    let lake = Lake::new();
    let (_receiver, address) = receive(&lake, &[]);
    let mut stalled = TcpStream::connect(&address).unwrap();
    let length = 16 << 20;
    write!(
        stalled,
        "POST /v1/records HTTP/1.1\r\ncontent-length: {length}\r\n\r\n"
    )
    .unwrap();
    stalled.write_all(&vec![b' '; length - 1]).unwrap();
    // The sockets' buffers may still have some megabytes of the first body.
    let mut body = request((1..=50).map(call_span));
    body.resize(length / 2, b' ');
    assert_eq!(send(&address, "POST /v1/traces", JSON, &body).0, 200);
    await_calls(&lake, 50);
}

#[test]
fn the_receiver_replies_as_otlp_says() {
    let mut lake = Lake::new();
    lake.environment
        .push(("RUNLAKE_RECEIVE_TOKEN", "dummy-token".into()));
    let (receiver, address) = receive(
        &lake,
        &["--label", "env=prod", "--no-text", "--max-body", "16"],
    );
    // Idle and stalled senders, more of them than are kept.
    let _stalled = Vec::from_iter((0..450).map(|_| {
        let mut stream = TcpStream::connect(&address).unwrap();
        write!(stream, "POST /v1/records HTTP/1.1\r\nauthorization: Bearer dummy-token\r\ncontent-length: 9000000\r\n\r\n{{").unwrap();
        stream
    }));
    let token = "authorization: Bearer dummy-token\r\n";
    let json = format!("{token}{JSON}");
    let packed = format!("{json}content-encoding: gzip\r\n");
    let basic = |pair: &str| {
        let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, pair);
        format!("{JSON}authorization: Basic {encoded}\r\n")
    };
    let good = request([call_span(1), call_span(2)]);
    let huge = vec![b' '; (16 << 20) + 100];
    let webhook = format!(
        "{}\n{{bad\n",
        chat("chatcmpl-0123456789abcdef", "gpt-4o", MORNING, 4, 1)
    );
    let cases: [(&str, &str, &[u8], u16, &str); 20] = [
        (
            "POST /api/public/otel/v1/traces",
            &basic("pk:dummy-token"),
            &good,
            200,
            "{}",
        ),
        (
            "POST /api/public/otel/v1/traces",
            &basic("dummy-token:wrong"),
            &good,
            401,
            "Bearer",
        ),
        ("POST /v1/traces", &json, br#"{"addedLater": 1}"#, 200, "{}"),
        ("GET /health", "", b"", 200, "ok"),
        ("POST /v1/traces", &json, &good, 200, "\r\n{}"),
        ("POST /v1/traces", &packed, &gzip(&good), 200, "\r\n{}"),
        ("POST /v1/traces", &json, b"{}", 200, "\r\n{}"),
        (
            "POST /v1/traces",
            &json,
            &request([call_span(3), call_span(0), json!({})]),
            200,
            r#""rejectedSpans":"2""#,
        ),
        (
            "POST /v1/records",
            token,
            webhook.as_bytes(),
            200,
            r#""accepted":1,"rejected":1"#,
        ),
        ("POST /v1/records", token, b"a,b", 400, "CSV"),
        ("POST /v1/traces", &json, &good[1..], 400, "not"),
        ("POST /v1/logs", &json, &good, 400, "resourceLogs"),
        (
            "POST /v1/traces",
            &format!("{token}content-type: application/x-protobuf\r\n"),
            b"\x0a\x7f",
            400,
            "protobuf",
        ),
        ("POST /v1/traces", &json, &huge, 413, "16 MiB"),
        ("POST /v1/traces", &packed, &gzip(&huge), 413, "16 MiB"),
        ("POST /v1/traces", token, &good, 415, "content type"),
        ("GET /v1/traces", &json, b"", 405, "POST"),
        ("POST /", &json, &good, 404, "/v1/traces"),
        (
            "POST /v1/traces",
            &format!("{JSON}authorization: Bearer wrong\r\n"),
            &request([call_span(8)]),
            401,
            "Bearer",
        ),
        (
            "POST /v1/traces",
            &format!("{json}origin: https://example.com\r\n"),
            &request([call_span(9)]),
            403,
            "web pages",
        ),
    ];
    for (start, headers, body, status, words) in cases {
        let reply = send(&address, start, headers, body);
        assert!(
            reply.0 == status && reply.1.contains(words),
            "{start} {headers}: {reply:?}"
        );
    }
    assert_eq!(
        lake.csv("SELECT count(*), sum(input_tokens) FROM usage WHERE labels->>'env' = 'prod'"),
        "4,10"
    );
    assert!(holders(lake.path(&lake.store), "High tide").is_empty());
    lake.write("same.json", good);
    assert_eq!(lake.ingest(&["same.json"])["new"], 0);
    drop(_stalled);
    receiver.signal("TERM");
    receiver.finish().ends(0, "receiving");
}

#[test]
fn requests_of_claude_code_give_what_their_files_give() {
    let folder = project("tests/fixtures/captures/claude-code-protobuf/otlp");
    let lake = Lake::new();
    let (_receiver, address) = receive(&lake, &[]);
    for (number, signal) in [(1, "traces"), (2, "logs"), (3, "metrics")] {
        let body = std::fs::read(format!("{folder}/00{number}-{signal}.pb")).unwrap();
        let headers = "content-type: application/x-protobuf\r\n";
        assert_eq!(
            send(&address, &format!("POST /v1/{signal}"), headers, &body).0,
            200
        );
    }
    assert_eq!(
        lake.csv("SELECT count(*), sum(total_tokens) FROM usage"),
        "2,14759"
    );
    assert_eq!(lake.ingest(&[&folder])["new"], 0);
}

#[test]
fn another_address_needs_the_token_and_tls() {
    let lake = Lake::new();
    for flag in ["--listen", "--grpc-listen"] {
        lake.run(&["receive", flag, "0.0.0.0:0"])
            .ends(1, "needs a token and TLS");
    }
    assert!(!lake.path(&lake.store).exists());
}

#[test]
fn a_store_that_cannot_be_written_has_senders_try_again() {
    let lake = Lake::new();
    let (_receiver, address) = receive(&lake, &[]);
    let data = lake.path(&lake.store).join("data");
    std::fs::write(&data, "in the way").unwrap();
    let post = || send(&address, "POST /v1/traces", JSON, &request([call_span(1)]));
    let (status, reply) = post();
    assert!(status == 503 && reply.contains("retry-after: 1"), "{reply}");
    assert_eq!(send(&address, "GET /health", "", b"").0, 503);
    std::fs::remove_file(data).unwrap();
    assert_eq!(
        (post().0, send(&address, "GET /health", "", b"").0),
        (200, 200)
    );
    assert_eq!(sums(&lake), "1,1");
}

#[test]
fn a_full_queue_has_senders_try_again() {
    let lake = Lake::new();
    let (_receiver, address) = receive(&lake, &[]);
    // Another writer has its turn, so nothing leaves the queue.
    let turn = std::fs::File::open(lake.path(&lake.store).join("RUNLAKE")).unwrap();
    turn.lock().unwrap();
    let body = format!("{{}}{}", " ".repeat(13 << 20));
    let (answer, answers) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| answer.send(send(&address, "POST /v1/records", "", body.as_bytes())));
        }
        let (status, reply) = answers.recv().unwrap();
        drop(turn);
        assert!(
            status == 503 && reply.contains("the queue is full"),
            "{reply}"
        );
    });
    assert_eq!(
        Vec::from_iter(answers.try_iter().map(|(status, _)| status)),
        [200; 3]
    );
}

#[test]
fn a_request_under_way_at_sigterm_is_answered() {
    let lake = Lake::new();
    let (receiver, address) = receive(&lake, &[]);
    let body = request([call_span(1)]);
    let mut stream = TcpStream::connect(&address).unwrap();
    write!(stream, "POST /v1/traces HTTP/1.1\r\n{JSON}expect: 100-continue\r\ntransfer-encoding: chunked\r\n\r\n").unwrap();
    stream
        .read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()])
        .unwrap();
    receiver.signal("TERM");
    while TcpStream::connect(&address).is_ok() {
        std::thread::sleep(Duration::from_millis(10));
    }
    write!(
        stream,
        "{:x}\r\n{}\r\n0\r\n\r\n",
        body.len(),
        String::from_utf8(body).unwrap()
    )
    .unwrap();
    assert!(
        std::io::read_to_string(stream)
            .unwrap()
            .starts_with("HTTP/1.1 200")
    );
    receiver.finish().ends(0, "1 new");
    assert_eq!(sums(&lake), "1,1");
}

#[test]
fn a_killed_receiver_loses_and_doubles_nothing() {
    let lake = Lake::new();
    let (mut receiver, address) = receive(&lake, &[]);
    let address = Mutex::new(address);
    let last = Mutex::new(0);
    let is_over = AtomicBool::new(false);
    let mut random = StdRng::seed_from_u64(1);
    std::thread::scope(|scope| {
        let sender = || {
            while !is_over.load(SeqCst) {
                let first = {
                    let mut last = last.lock().unwrap();
                    *last += 3;
                    *last - 2
                };
                let body = request((first..first + 3).map(call_span));
                let post = || {
                    let address = address.lock().unwrap().clone();
                    send(&address, "POST /v1/traces", JSON, &body).0
                };
                assert!((0..6000).any(|_| post() == 200 || {
                    std::thread::sleep(Duration::from_millis(5));
                    false
                }));
            }
        };
        for _ in 0..3 {
            scope.spawn(sender);
        }
        for kill in 0..KILLS {
            // However slow the machine, some requests get through.
            let before = *last.lock().unwrap();
            while kill % 4 == 0 && *last.lock().unwrap() == before {
                std::thread::sleep(Duration::from_millis(5));
            }
            std::thread::sleep(Duration::from_millis(random.random_range(0..150)));
            // No sender may reach the port once another test can have it.
            let mut address = address.lock().unwrap();
            receiver.0.kill().unwrap();
            (receiver, *address) = receive(&lake, &[]);
        }
        is_over.store(true, SeqCst);
    });
    drop(receiver);
    let last = *last.lock().unwrap();
    assert!(last > 30, "{last}");
    await_calls(&lake, last);
    assert_eq!(lake.csv("SELECT count(*) FROM documents"), last.to_string());
    lake.ok(&["verify"]);
}

/// A call with `number` input tokens and no id. Enough of them give a file a bookmark.
fn line(number: u64) -> String {
    let usage = json!({"prompt_tokens": number, "completion_tokens": 1});
    format!(
        "{}\n",
        json!({"object": "chat.completion", "created": MORNING as u64 + number, "model": "gpt-4o", "usage": usage, "text": "tide ".repeat(2000)})
    )
}

fn append(lake: &Lake, name: &str, text: &str) {
    std::fs::create_dir_all(lake.path(name).parent().unwrap()).unwrap();
    let file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(lake.path(name));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn watch_follows_growth_rotation_truncation_and_new_folders() {
    let lake = Lake::new();
    std::fs::create_dir(lake.path("logs")).unwrap();
    lake.write("one/app.log", line(1))
        .write("one/other.jsonl", line(1000));
    let watcher = lake.start(&["ingest", "--watch", "logs", "one/app.log"]);
    await_calls(&lake, 1);
    append(&lake, "logs/new/deep/a.jsonl", &(line(2) + &line(3)[..50]));
    await_calls(&lake, 2);
    append(&lake, "logs/new/deep/a.jsonl", &line(3)[50..]);
    append(&lake, "one/app.log", &line(4));
    std::fs::rename(lake.path("one/app.log"), lake.path("one/app.log.1")).unwrap();
    append(&lake, "one/app.log.1", &line(5));
    append(&lake, "one/app.log", &line(6));
    await_calls(&lake, 6);
    lake.write("logs/new/deep/a.jsonl", line(7));
    await_calls(&lake, 7);
    watcher.signal("TERM");
    watcher.finish().ends(0, "watching");
    lake.run(&["ingest", "--watch", "-"])
        .ends(1, "without --watch");
}

#[test]
fn a_local_watch_finds_an_agent_that_appears_later() {
    let mut lake = Lake::new();
    let home = lake.path("home").display().to_string();
    lake.environment
        .extend([("HOME", home.clone()), ("USERPROFILE", home)]);
    lake.write("home/.claude/projects/p/a.jsonl", line(1));
    let _watcher = lake.start(&["ingest", "--local", "--watch"]);
    await_calls(&lake, 1);
    lake.write("home/.codex/sessions/b.jsonl", line(2));
    // A change where it already watches spares the wait for its next look.
    append(&lake, "home/.claude/projects/p/a.jsonl", &line(3));
    await_calls(&lake, 3);
}

#[test]
fn a_killed_watch_loses_and_doubles_nothing() {
    let lake = Lake::with(&[&project("sample_data/json")]);
    std::fs::create_dir(lake.path("logs")).unwrap();
    let mut random = StdRng::seed_from_u64(1);
    let mut last = 0;
    for kill in 0..KILLS {
        let _watcher = lake.start(&["ingest", "--watch", "logs"]);
        // However slow the machine, some rounds get through.
        if kill % 10 == 9 {
            await_calls(&lake, last);
        }
        for _ in 0..random.random_range(0..12) {
            last += 1;
            let line = line(last);
            let (start, end) = line.split_at(random.random_range(0..line.len()));
            append(&lake, "logs/a.jsonl", start);
            std::thread::sleep(Duration::from_millis(random.random_range(0..60)));
            append(&lake, "logs/a.jsonl", end);
            if last % 70 == 0 {
                std::fs::rename(
                    lake.path("logs/a.jsonl"),
                    lake.path(&format!("logs/a.jsonl.{last}")),
                )
                .unwrap();
            }
        }
    }
    let _watcher = lake.start(&["ingest", "--watch", "logs"]);
    await_calls(&lake, last);
    assert_eq!(lake.csv("SELECT count(*) FROM rejects"), "0");
    lake.ok(&["verify"]);
}

#[test]
fn a_pipe_is_committed_when_idle_and_at_a_signal() {
    let lake = Lake::new();
    let mut ingest = Running(
        lake.command(&["ingest", "-"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut pipe = ingest.0.stdin.take().unwrap();
    (1..=20).for_each(|number| pipe.write_all(line(number).as_bytes()).unwrap());
    await_calls(&lake, 20);
    (21..=100).for_each(|number| pipe.write_all(line(number).as_bytes()).unwrap());
    ingest.signal("TERM");
    ingest.finish().ends(143, "with all that was read");
    assert_eq!(sums(&lake), "100,5050");
}
