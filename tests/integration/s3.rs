//! What is particular to S3, seen through a proxy on loopback. The store's own tests run on S3 too.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand::prelude::*;

use crate::support::http::{response, serve};
use crate::support::records::*;
use crate::support::*;

#[test]
#[ignore = "needs an S3 server"]
fn racing_writers_survive_errors_and_timeouts() {
    let random = Mutex::new(StdRng::seed_from_u64(1));
    let injected = Arc::new(Mutex::new([0; 4]));
    let counts = injected.clone();
    let mut lake = Lake::on_s3_at(serve(move |request| {
        // Commits are where a failure is ambiguous, so they fail most.
        let odds = if request.header("if-none-match").is_some() {
            12
        } else {
            150
        };
        let fault = random.lock().unwrap().random_range(0..odds);
        if fault < 4 {
            counts.lock().unwrap()[fault] += 1;
        }
        let answer = if matches!(fault, 0 | 1) {
            Vec::new()
        } else {
            request.forward(s3_port())
        };
        match fault {
            0 | 2 => response(500, "", "injected"),
            1 | 3 => (std::thread::sleep(Duration::from_secs(4)), answer).1,
            _ => answer,
        }
    }));
    lake.environment.push(("AWS_TIMEOUT", "3s".into()));
    crate::store::race(&lake, 4);
    assert!(injected.lock().unwrap().iter().all(|count| *count > 0));
}

#[test]
#[ignore = "needs an S3 server"]
fn requests_are_few_and_fetch_only_what_is_needed() {
    let log = Arc::new(Mutex::new(Vec::new()));
    let seen = log.clone();
    let lake = Lake::on_s3_at(serve(move |request| {
        let answer = request.forward(s3_port());
        seen.lock().unwrap().push(answer.len());
        answer
    }));
    let measure = |arguments: &[&str]| {
        log.lock().unwrap().clear();
        lake.ok(arguments);
        let (requests, bytes) = log
            .lock()
            .map(|log| (log.len(), log.iter().sum::<usize>()))
            .unwrap();
        println!("{requests} requests, {bytes} bytes: {arguments:?}");
        (requests, bytes)
    };
    let mut ingests = Vec::new();
    for call in 0..50 {
        lake.write_lines("log.jsonl", [claude("s", call, MORNING, 1, "")]);
        ingests.push(measure(&["ingest", "log.jsonl"]).0);
        assert!(measure(&["sql", "SELECT count(*) FROM usage"]).0 <= 10);
    }
    ingests.sort_unstable();
    // The others also merge small files.
    assert!(ingests[20] < 20 && ingests[49] < 70, "{ingests:?}");
    let mut random = StdRng::seed_from_u64(1);
    let mut noise = || {
        (0..500)
            .map(|_| format!("{:016x}", random.random::<u64>()))
            .collect::<String>()
    };
    lake.write_lines(
        "log.jsonl",
        (50..550).map(|call| claude("s", call, MORNING, 1, &noise())),
    )
    .ingest(&["log.jsonl"]);
    measure(&["usage"]);
    let narrow = measure(&["sql", "SELECT max(key) FROM documents"]);
    let wide = measure(&["sql", "SELECT max(body) FROM documents"]);
    assert!(narrow.1 * 10 < wide.1);
}

#[test]
#[ignore = "needs an S3 server"]
fn logs_can_be_read_from_s3() {
    let lake = Lake::on_s3();
    let port = s3_port();
    let client = object_store::aws::AmazonS3Builder::new()
        .with_endpoint(format!("http://127.0.0.1:{port}"))
        .with_allow_http(true);
    let client = client
        .with_bucket_name("runlake")
        .with_access_key_id("dummy-key")
        .with_secret_access_key("dummy-secret");
    let client = client.build().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let logs = format!("{}-logs", lake.store);
    for (name, id) in [("a.jsonl", 1), ("deep/b c.JSON", 2), ("notes.txt", 3)] {
        let path = object_store::path::Path::parse(format!(
            "{}/{name}",
            logs.trim_start_matches("s3://runlake/")
        ))
        .unwrap();
        runtime
            .block_on(object_store::ObjectStoreExt::put(
                &client,
                &path,
                chat(id, "m", MORNING, 1, 1).to_string().into(),
            ))
            .unwrap();
    }
    assert_eq!(lake.ingest(&[&format!("{logs}/a.jsonl")])["new"], 1);
    let summary = lake.ingest(&[&logs]);
    assert_eq!(
        ["new", "known", "passed_over"].map(|count| summary[count].clone()),
        [1, 1, 1]
    );
    lake.run(&["ingest", &format!("{logs}/missing")])
        .ends(1, "nothing to read");
}

#[test]
fn a_server_that_ignores_conditional_puts_is_refused() {
    let written = Arc::new(Mutex::new(Vec::new()));
    let puts = written.clone();
    let lake = Lake::on_s3_at(serve(move |request| {
        match request.head[0].split(' ').collect::<Vec<_>>()[..] {
            ["PUT", path, _] => {
                (
                    puts.lock().unwrap().push(path.to_owned()),
                    response(200, "etag: \"1\"\r\n", ""),
                )
                    .1
            }
            ["GET", path, _] if path.contains("list-type") => {
                response(200, "", "<ListBucketResult></ListBucketResult>")
            }
            ["GET", ..] => response(404, "", ""),
            _ => response(
                200,
                "",
                "<DeleteResult><Deleted><Key>RUNLAKE</Key></Deleted></DeleteResult>",
            ),
        }
    }));
    lake.write("a.json", "{}")
        .run(&["ingest", "a.json"])
        .ends(1, "ignores conditional puts");
    assert!(
        written
            .lock()
            .unwrap()
            .iter()
            .all(|path| path.ends_with("/RUNLAKE"))
    );
}

#[test]
fn missing_credentials_are_an_immediate_error() {
    let asked = Arc::new(Mutex::new(0));
    let count = asked.clone();
    let port = serve(move |_| (*count.lock().unwrap() += 1, response(404, "", "")).1);
    let mut lake = Lake::on_s3_at(port);
    lake.environment.truncate(1);
    lake.environment
        .push(("AWS_METADATA_ENDPOINT", format!("http://127.0.0.1:{port}")));
    lake.run(&["usage"]).ends(1, "AWS_ACCESS_KEY_ID");
    assert_eq!(*asked.lock().unwrap(), 0);
}
