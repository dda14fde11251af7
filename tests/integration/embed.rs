//! `runlake embed` and `search`, against a loopback mock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use crate::support::http::{Request, response, serve};
use crate::support::*;

/// An embedding server whose vectors count a text's letters, and come in reverse order.
struct Mock {
    url: String,
    embedded: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// `fault` gets the request's number and texts, and may answer in the server's place.
    fn new(
        fault: impl Fn(usize, &[String], &Request) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        let embedded = Arc::new(Mutex::new(Vec::new()));
        let requests = AtomicUsize::new(0);
        let seen = embedded.clone();
        let port = serve(move |request| {
            assert_eq!(request.head[0], "POST /v1/embeddings HTTP/1.1");
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let texts: Vec<String> = serde_json::from_value(body["input"].clone()).unwrap();
            fault(requests.fetch_add(1, Ordering::SeqCst), &texts, &request).unwrap_or_else(|| {
                let vector =
                    |text: &str| ['a', 'b', 'c'].map(|letter| text.matches(letter).count());
                let data = texts
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(index, text)| json!({"index": index, "embedding": vector(text)}));
                seen.lock().unwrap().extend(texts.clone());
                response(200, "", json!({"data": data.collect::<Vec<_>>()}))
            })
        });
        Self {
            url: format!("http://127.0.0.1:{port}/v1"),
            embedded,
        }
    }

    fn arguments<'a>(&'a self, model: &'a str) -> [&'a str; 9] {
        let titles = "SELECT doc_id, title AS text FROM documents";
        [
            "embed",
            "--endpoint",
            &self.url,
            "--model",
            model,
            "--batch-size",
            "2",
            "--query",
            titles,
        ]
    }

    /// The texts embedded since the last call.
    fn take(&self) -> String {
        let mut texts = std::mem::take(&mut *self.embedded.lock().unwrap());
        texts.sort();
        texts.join(" ")
    }
}

fn titled(titles: &[&str]) -> Lake {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        titles
            .iter()
            .map(|title| json!({"key": title, "title": title})),
    )
    .ingest(&["log.jsonl"]);
    lake
}

#[test]
fn only_what_is_missing_is_sent_and_search_finds_it() {
    let lake = titled(&["aab", "bbb", "aab", "cca", " "]);
    let mock = Mock::new(|_, _, _| None);
    let plan = lake.json(&[&mock.arguments("one")[..], &["--dry-run"]].concat());
    assert!(plan["texts"] == 3 && plan["bytes"] == 9 && mock.take().is_empty());
    for (model, sent) in [("one", "aab bbb cca"), ("one", ""), ("two", "aab bbb cca")] {
        lake.ok(&mock.arguments(model));
        assert_eq!(mock.take(), sent);
    }
    lake.write_lines(
        "more.jsonl",
        ["bbb", "abc"].map(|title| json!({"title": title})),
    )
    .ingest(&["more.jsonl"]);
    lake.ok(&["rebuild"]);
    lake.ok(&mock.arguments("one"));
    assert_eq!(mock.take(), "abc");
    lake.run(&["search", "c", "--endpoint", &mock.url])
        .ends(1, "one, two");
    assert_eq!(
        lake.json(&["search", "c", "--endpoint", &mock.url, "--model", "one"])[0]["title"],
        "cca"
    );

    lake.ok(&["export", "embeddings", "--out", "out"]);
    let vectors = parquet(&files(lake.path("out/embeddings"))[0])[0]["embedding"]
        .data_type()
        .clone();
    assert!(
        matches!(vectors, arrow::datatypes::DataType::List(item) if item.data_type() == &arrow::datatypes::DataType::Float32)
    );
    assert_eq!(
        lake.json(&["erase", "--key", "aab", "--yes"])["removed"]["embeddings"],
        4
    );
}

#[test]
fn throttling_failures_and_lost_connections_are_retried() {
    let mock = Mock::new(|number, texts, _| match number {
        0 => Some(response(429, "retry-after: 1\r\n", "slow down")),
        1 => Some(response(503, "", "busy")),
        2 => Some(Vec::new()),
        3 => Some(response(200, "", "{\"data\": []}")[..60].to_vec()),
        4 => {
            (
                std::thread::sleep(std::time::Duration::from_secs(3)),
                Some(Vec::new()),
            )
                .1
        }
        _ => texts
            .contains(&"refused".into())
            .then(|| response(400, "", "not this one")),
    });
    let lake = titled(&["a", "refused", "bb", "ccc", "ab"]);
    lake.run(&[&mock.arguments("m")[..], &["--timeout", "2"]].concat())
        .ends(3, "not this one");
    let rows = lake
        .csv("SELECT title, array_to_string(embedding, ' ') FROM embeddings JOIN documents USING (doc_id) ORDER BY 1");
    assert_eq!(
        rows.replace(".0", ""),
        "a,1 0 0;ab,1 1 0;bb,0 2 0;ccc,0 0 3"
    );
}

#[test]
fn gemini_leaves_out_an_index_of_zero_and_voyage_refuses_floats() {
    let mock = Mock::new(|_, _, request| {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        Some(match body["encoding_format"].as_str() {
            Some("float") => response(400, "", "accepted values are 'base64'"),
            _ => response(
                200,
                "",
                json!({"data": [{"index": 1, "embedding": [0, 1]}, {"embedding": [1, 0]}]}),
            ),
        })
    });
    let lake = titled(&["a", "b"]);
    lake.ok(&mock.arguments("m"));
    assert_eq!(
        lake.csv(
            "SELECT title FROM embeddings JOIN documents USING (doc_id) WHERE embedding[1] = 1"
        ),
        "a"
    );
}

#[test]
fn a_text_at_which_ollama_always_fails_is_passed_over() {
    let mock = Mock::new(|_, texts, _| {
        texts
            .contains(&"b".into())
            .then(|| response(500, "", "unsupported value: NaN"))
    });
    let lake = titled(&["a", "b", "c", "aa"]);
    lake.run(&mock.arguments("m")).ends(3, "NaN");
    assert_eq!(
        lake.csv("SELECT title FROM embeddings JOIN documents USING (doc_id) ORDER BY 1"),
        "a;aa;c"
    );
}

#[test]
fn throttling_without_retry_after_is_waited_out() {
    let first = std::sync::OnceLock::new();
    let mock = Mock::new(move |_, _, _| {
        (first
            .get_or_init(std::time::Instant::now)
            .elapsed()
            .as_secs()
            < 1)
        .then(|| response(429, "", "slow down"))
    });
    let lake = titled(&["a"]);
    lake.ok(&mock.arguments("m"));
    assert_eq!(mock.take(), "a");
}

#[test]
fn a_wrong_count_or_dimension_is_an_error() {
    let answering =
        |data: Value| Mock::new(move |_, _, _| Some(response(200, "", json!({"data": data}))));
    let lake = titled(&["a", "b"]);
    let first = json!({"index": 0, "embedding": [1, 2]});
    lake.run(&answering(json!([first])).arguments("m"))
        .ends(1, "wrong count");
    lake.run(&answering(json!([first, {"index": 1, "embedding": [1]}])).arguments("m"))
        .ends(1, "dimension");
    assert_eq!(lake.csv("SELECT count(*) FROM embeddings"), "0");
}

#[test]
fn the_key_is_sent_and_never_shown() {
    let mock = Mock::new(|_, _, request| {
        Some(response(
            401,
            "",
            format!("bad key {}", request.header("authorization")?),
        ))
    });
    let mut lake = titled(&["a"]);
    lake.environment
        .push(("RUNLAKE_EMBED_API_KEY", "dummy-secret".into()));
    assert!(
        !lake
            .run(&mock.arguments("m"))
            .ends(1, "bad key Bearer [REDACTED]")
            .stderr
            .contains("dummy-secret")
    );
}

#[test]
fn a_killed_run_resumes() {
    let (stalled, stalls) = mpsc::channel();
    let mock = Mock::new(move |number, _, _| {
        (number == 2).then(|| {
            stalled.send(()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(50));
            Vec::new()
        })
    });
    let lake = titled(&["a", "b", "c", "aa", "bb", "cc", "ab", "bc"]);
    let run = lake.start(&[&mock.arguments("m")[..], &["--concurrency", "1"]].concat());
    stalls.recv().unwrap();
    drop(run);
    assert_eq!(
        (lake.csv("SELECT count(*) FROM embeddings"), mock.take()),
        ("4".into(), "a aa b c".into())
    );
    lake.ok(&mock.arguments("m"));
    assert_eq!(
        (lake.csv("SELECT count(*) FROM embeddings"), mock.take()),
        ("8".into(), "ab bb bc cc".into())
    );
}
