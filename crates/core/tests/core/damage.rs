//! Damage costs only itself.

use crate::lake::*;
use crate::records::*;

fn response(number: i64) -> String {
    let mut response = chat(format!("chatcmpl-{number:020}"), "m", MORNING, 10, 1);
    response["choices"] = json!([{"message": {"content": "a \"café\" {\"x\": [1.5, true]}"}, "logprobs": [null, -0.5e3]}]);
    response.to_string()
}

/// The calls, the rejects and the pending files that some bytes give.
fn outcome(bytes: impl AsRef<[u8]>) -> (u64, u64, usize) {
    let lake = Lake::new();
    let summary = lake.add_bytes("log.jsonl", bytes);
    (lake.count("usage"), summary.rejected, summary.pending.len())
}

#[test]
fn zeros_around_a_record_are_passed_over() {
    let [a, b, c] = [1, 2, 3].map(response);
    let zeros = "\0".repeat(5_000);
    assert_eq!(
        outcome(format!("{zeros}{a}{zeros}\n{b}\0\0{c}\n{zeros}")),
        (3, 0, 0)
    );
    assert_eq!(
        outcome(format!("{a}\n{}{zeros}{b}\n{c}\n", &b[..40])),
        (3, 1, 0)
    );
    assert_eq!(outcome(format!("{a}{}{zeros}{c}", &b[..40])), (2, 1, 0));
}

#[test]
fn a_record_after_a_write_that_was_torn_at_any_byte_is_read() {
    let torn = response(0).into_bytes();
    for ending in ["\n", ""] {
        let mut log = response(998).into_bytes();
        for length in 1..torn.len() {
            log.extend(
                [
                    &torn[..length],
                    response(length as i64).as_bytes(),
                    ending.as_bytes(),
                ]
                .concat(),
            );
        }
        log.extend(response(999).bytes());
        let tears = torn.len() as u64 - 1;
        assert_eq!(outcome(log), (tears + 2, tears, 0), "{ending:?}");
    }
}

#[test]
fn a_record_that_is_cut_at_any_byte_gives_no_false_one() {
    let whole = response(0).into_bytes();
    let log: Vec<u8> = (1..whole.len())
        .flat_map(|length| [&whole[..length], b"\n", response(1).as_bytes(), b"\n"].concat())
        .collect();
    let lake = Lake::new();
    lake.add_bytes("log.jsonl", log);
    assert_eq!(lake.count("documents"), 1);
}

#[test]
fn much_text_before_the_first_record_is_one_reject() {
    let text = "2026-07-20 08:00:00, INFO starting up\n".repeat(300_000);
    let lake = Lake::new();
    let summary = lake.add_bytes("log.jsonl", format!("{text}{}\n", response(1)));
    assert_eq!(lake.totals(), (1, 11));
    assert!(
        summary.rejects[0]
            .reason
            .starts_with("the text before line")
            && summary.rejected == 1,
        "{summary:?}"
    );
    assert!(
        lake.add_bytes("text.jsonl", text).rejects[0]
            .reason
            .starts_with("the file is not JSON")
    );
}

#[test]
fn nothing_is_taken_from_a_member_that_fails_its_checksum() {
    let log = format!("{}\n", response(2));
    let mut stored = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    std::io::Write::write_all(&mut stored, log.as_bytes()).unwrap();
    let good = stored.finish().unwrap();
    let mut bad = good.clone();
    bad[memchr::memmem::find(&good, b"\"prompt_tokens\":1").unwrap() + 16] = b'9';
    let first = gzip(format!("{}\n", response(1)).as_bytes());

    let lake = Lake::new();
    assert_eq!(
        lake.add_bytes("log.jsonl.gz", [&first[..], &bad].concat())
            .failures
            .len(),
        1
    );
    assert_eq!(lake.totals(), (1, 11));
    assert!(
        lake.add_bytes("log.jsonl.gz", [first, good].concat())
            .failures
            .is_empty()
    );
    assert_eq!(lake.totals(), (2, 22));
}

#[test]
fn json_nested_in_strings_does_not_overflow_the_stack() {
    let mut text = r#"{"api_key":"S3CRET"}"#.to_string();
    for _ in 0..40 {
        let quoted = text
            .replace('\\', "\\u005c")
            .replace('"', "\\u0022")
            .replacen("{\\u0022", "{\\\"", 1);
        text = format!(
            r#"{{"a":{}"{quoted}"{}}}"#,
            "[".repeat(180),
            "]".repeat(180)
        );
    }
    assert_eq!(outcome(format!("{text}\n{}\n", response(1))), (1, 0, 0));
}

#[test]
fn a_collectors_stream_of_protobuf_is_read_as_it_grows() {
    let requests = files(fixture("captures/claude-code-protobuf/otlp"))
        .into_iter()
        .map(|path| std::fs::read(path).unwrap());
    let stream: Vec<u8> = requests
        .flat_map(|request| [&(request.len() as u32).to_be_bytes()[..], &request].concat())
        .collect();
    let lake = Lake::new();
    assert_eq!(
        lake.add_bytes("otlp.pb", &stream[..stream.len() - 10])
            .pending
            .len(),
        1
    );
    assert_eq!(lake.add_bytes("otlp.pb.gz", gzip(&stream)).rejected, 0);
    let separate = Lake::new();
    separate.ingest(&[fixture("captures/claude-code-protobuf/otlp")]);
    assert_same(&lake.tables(), &separate.tables(), "from the stream");
}

#[test]
fn json_that_starts_like_protobuf_is_json() {
    assert_eq!(
        outcome(format!("\n{:#}\n", chat("x", "m", MORNING, 1, 1))),
        (1, 0, 0)
    );
    assert_eq!(outcome(format!("\0\0\0\0\n{}\n", response(1))), (1, 0, 0));
}
