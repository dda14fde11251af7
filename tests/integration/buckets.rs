//! Buckets as they are in the field: slow links, odd keys, plain servers and logins.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::support::http::{response, serve};
use crate::support::records::*;
use crate::support::*;

#[test]
fn objects_are_fetched_together_whatever_their_keys() {
    let mut keys = Vec::from_iter(
        (0..20).map(|number| format!("logs/{}{number}.jsonl", "/".repeat(number % 3))),
    );
    keys.extend(["logs/a\tb.jsonl", "logs/c&#x9;d.jsonl", "logs/./e.jsonl"].map(String::from));
    let body =
        |number: usize| chat(format!("chatcmpl-{number:016}"), "gpt-4o", MORNING, 1, 1).to_string();
    let modified = "last-modified: Mon, 20 Jul 2026 08:00:00 GMT\r\netag: \"1\"\r\n";
    let [waiting, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let port = serve(move |request| {
        let path = request.head[0].split(' ').nth(1).unwrap();
        if path.contains("list-type=2") {
            let objects = keys.iter().map(|key| {
                format!("<Contents><Key>{key}</Key><Size>{}</Size><LastModified>2026-07-20T08:00:00Z</LastModified></Contents>", body(0).len())
            });
            return response(
                200,
                "",
                format!(
                    "<ListBucketResult>{}</ListBucketResult>",
                    objects.collect::<String>()
                ),
            );
        }
        let is_signed = request
            .header("authorization")
            .is_some_and(|text| text.contains("/us-east-1/s3/"));
        let Some(number) = keys.iter().position(|key| {
            path == format!("/bucket/{key}")
                .replace("&#x9;", "\t")
                .replace('\t', "%09")
                && is_signed
        }) else {
            return response(404, "", "");
        };
        seen.fetch_max(waiting.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(300));
        waiting.fetch_sub(1, SeqCst);
        let length = body(number).len();
        response(
            206,
            &format!(
                "{modified}content-range: bytes 0-{}/{length}\r\n",
                length - 1
            ),
            body(number),
        )
    });
    let mut lake = Lake::on_s3_at(port);
    lake.store = "store".into();
    lake.run(&["ingest", "s3://bucket/logs"])
        .ends(1, "logs/./e.jsonl")
        .ends(1, "copy the object");
    assert_eq!(lake.csv("SELECT count(*) FROM usage"), "22");
    assert_eq!(
        lake.csv("SELECT count(*) FROM documents WHERE source LIKE 's3://bucket/logs///%'"),
        "6"
    );
    assert!(most.load(SeqCst) > 4);
}

#[test]
fn an_upload_that_fails_is_aborted() {
    let aborted = Arc::new(AtomicUsize::new(0));
    let seen = aborted.clone();
    let port = serve(
        move |request| match request.head[0].split(' ').collect::<Vec<_>>()[..] {
            ["POST", path, _] if path.contains("?uploads") => response(
                200,
                "",
                "<InitiateMultipartUploadResult><UploadId>u1</UploadId></InitiateMultipartUploadResult>",
            ),
            ["PUT", path, _] if path.contains("partNumber=2") => response(403, "", ""),
            ["PUT", ..] => response(200, "etag: \"1\"\r\n", ""),
            ["DELETE", path, _] if path.contains("uploadId=u1") => {
                seen.fetch_add(1, SeqCst);
                response(204, "", "")
            }
            ["GET", path, _] if path.contains("list-type") => {
                response(200, "", "<ListBucketResult></ListBucketResult>")
            }
            _ => response(404, "", ""),
        },
    );
    let mut lake = Lake::on_s3_at(port);
    lake.store = "store".into();
    lake.write("a.json", "{}").ingest(&["a.json"]);
    let long = "SELECT repeat('x', 12000000) AS text";
    lake.run(&["sql", long, "-o", "s3://bucket/long.csv"])
        .ends(1, "cannot write");
    assert_eq!(aborted.load(SeqCst), 1);
}

#[test]
fn no_client_goes_without_credentials() {
    let endpoint = format!("127.0.0.1:{}", serve(|_| response(500, "", "")));
    let mut lake = Lake::new();
    lake.environment = vec![
        ("GCE_METADATA_HOST", endpoint.clone()),
        ("GCE_METADATA_IP", endpoint.clone()),
        ("GOOGLE_BASE_URL", format!("http://{endpoint}")),
        ("AZURE_STORAGE_ENDPOINT", format!("http://{endpoint}")),
        ("IDENTITY_ENDPOINT", format!("http://{endpoint}")),
    ];
    for url in ["gs://bucket/lake", "az://container/lake"] {
        lake.run(&["verify", "--store", url])
            .ends(1, "no credentials");
    }
}

#[test]
#[ignore = "needs an S3 server"]
fn a_slow_link_and_a_server_without_bulk_delete_will_do() {
    let mut lake = Lake::on_s3_at(serve(|request| {
        if request.head[0].contains("?delete") {
            return response(400, "", "");
        }
        if request.body.len() > 256 << 10 {
            std::thread::sleep(Duration::from_secs(3));
        }
        request.forward(s3_port())
    }));
    lake.environment.push(("AWS_TIMEOUT", "2s".into()));
    let noise = || {
        (0..40_000)
            .map(|_| format!("{:016x} ", rand::random::<u64>()))
            .collect::<String>()
    };
    lake.write_lines("a.jsonl", [claude("s", 1, MORNING, 5, &noise())])
        .ingest(&["a.jsonl"]);
    lake.ok(&[
        "export",
        "documents",
        "--out",
        &format!("{}-out", lake.store),
    ]);
    lake.ok(&["erase", "--key", "s", "--yes"]);
    assert_eq!(lake.csv("SELECT count(*) FROM documents"), "0");
}

#[test]
#[ignore = "needs an S3 server and the AWS CLI"]
fn a_profile_gives_credentials_and_an_endpoint() {
    let mut lake = Lake::on_s3();
    let login = json!({"Version": 1, "AccessKeyId": "dummy-key", "SecretAccessKey": "dummy-secret", "Expiration": "2999-01-01T00:00:00Z"});
    let config = format!(
        "[profile team]\nregion = us-east-1\nendpoint_url = http://127.0.0.1:{}\ncredential_process = cat login.json\n",
        s3_port()
    );
    lake.write("login.json", login.to_string())
        .write(".aws/config", config);
    lake.environment = vec![
        ("PATH", std::env::var("PATH").unwrap()),
        ("HOME", lake.path("").display().to_string()),
        ("AWS_PROFILE", "team".into()),
    ];
    assert_eq!(lake.ingest(&[&project("sample_data/json")])["rejected"], 0);
    lake.environment.push(("AWS_PROFILE", "other".into()));
    lake.run(&["verify"])
        .ends(1, "no credentials for the AWS profile `other`");
}
