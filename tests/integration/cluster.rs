//! `runlake worker` and `--workers`, as separate processes on loopback.

use crate::support::*;

fn with_secret(mut lake: Lake) -> Lake {
    lake.environment
        .push(("RUNLAKE_CLUSTER_TOKEN", "dummy-token".into()));
    files(project("sample_data"))
        .chunks(15)
        .for_each(|files| _ = lake.ingest(&strs(files)));
    lake
}

fn two_workers(lake: &Lake) -> ([Running; 2], String) {
    let mut workers = [(); 2].map(|()| lake.start(&["worker", "--listen", "127.0.0.1:0"]));
    let addresses = workers.each_mut().map(Running::first_line).join(",");
    (workers, addresses)
}

fn gives_the_same_rows(lake: Lake) {
    let lake = with_secret(lake);
    let (_workers, addresses) = two_workers(&lake);
    for query in queries() {
        assert_eq!(
            lake.json(&["sql", "-f", &query, "--workers", &addresses]),
            lake.json(&["sql", "-f", &query]),
            "{query}"
        );
        let plan = lake.ok(&[
            "sql",
            "--format",
            "csv",
            &format!("EXPLAIN ANALYZE {}", read(&query)),
            "--workers",
            &addresses,
        ]);
        let has_scalar_subquery = read(&query).contains("= (SELECT");
        assert!(
            has_scalar_subquery || (plan.contains("DistributedExec") && plan.contains("tasks=2")),
            "{query}"
        );
    }
    let exported = lake.json(&["export", "--out", "out", "--workers", &addresses]);
    assert_eq!(exported, lake.json(&["export", "--out", "alone"]));
}

#[test]
fn two_workers_give_the_same_rows() {
    gives_the_same_rows(Lake::new());
}

#[test]
#[ignore = "needs an S3 server"]
fn two_workers_give_the_same_rows_on_s3() {
    gives_the_same_rows(Lake::on_s3());
}

#[test]
fn a_worker_lost_in_mid_query_is_an_error() {
    let lake = with_secret(Lake::new());
    let (mut workers, addresses) = two_workers(&lake);
    let endless = "SELECT unnest(range(0, 10000 + position)) AS n FROM documents";
    let mut query = lake.start(&["sql", "--format", "csv", endless, "--workers", &addresses]);
    assert_eq!(query.first_line(), "n");
    workers[1].0.kill().unwrap();
    query.finish().ends(1, "worker");
    drop(workers);
    lake.run(&[
        "sql",
        "-o",
        "a.csv",
        "SELECT * FROM documents",
        "--workers",
        &addresses,
    ])
    .ends(1, "worker");
    assert!(!lake.path("a.csv").exists());
}

#[test]
fn a_worker_needs_the_secret_its_own_store_and_tls_beyond_loopback() {
    let mut lake = with_secret(Lake::new());
    let other = with_secret(Lake::new());
    let (_workers, addresses) = two_workers(&lake);
    let query = [
        "sql",
        "SELECT model, count(*) FROM usage GROUP BY 1",
        "--workers",
        &addresses,
    ];
    other.run(&query).ends(1, "another store");
    lake.run(&["worker", "--listen", "0.0.0.0:0"])
        .ends(1, "needs TLS");
    lake.environment = vec![("RUNLAKE_CLUSTER_TOKEN", "wrong".into())];
    lake.run(&query).ends(1, "another RUNLAKE_CLUSTER_TOKEN");
    lake.environment.clear();
    lake.run(&["worker"]).ends(1, "shared secret");
}

#[test]
#[ignore = "needs openssl"]
fn workers_speak_tls() {
    let lake = with_secret(Lake::new());
    let options = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    Output::from(
        lake.program("openssl")
            .args(options.split_whitespace())
            .output()
            .unwrap(),
    )
    .ends(0, "");
    let tls = [
        "worker",
        "--listen",
        "127.0.0.1:0",
        "--tls-cert",
        "cert.pem",
        "--tls-key",
        "key.pem",
        "--tls-ca",
        "cert.pem",
    ];
    let mut workers = [(); 2].map(|()| lake.start(&tls));
    let addresses = workers
        .each_mut()
        .map(|worker| format!("https://{}", worker.first_line()))
        .join(",");
    let query = [
        "sql",
        "SELECT model, count(*) FROM usage GROUP BY 1 ORDER BY 1",
        "--workers",
        &addresses,
    ];
    lake.run(&query).ends(1, "certificate");
    assert_eq!(
        lake.ok(&[&query[..], &["--tls-ca", "cert.pem"]].concat()),
        lake.ok(&query[..2])
    );
}

#[test]
fn a_worker_lost_before_the_first_row_is_done_without() {
    let lake = with_secret(Lake::new());
    let (workers, addresses) = two_workers(&lake);
    let query = "SELECT model, count(*) FROM usage GROUP BY 1 ORDER BY 1";
    let [lost, _other] = workers;
    drop(lost);
    assert_eq!(
        lake.ok(&["sql", query, "--workers", &addresses]),
        lake.ok(&["sql", query])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn everyday_statements_agree_with_and_without_workers() {
    let lake = with_secret(Lake::new());
    // Some workers then get no rows of a table.
    lake.ok(&["compact"]);
    let (_workers, addresses) = two_workers(&lake);
    let alone = runlake::DocumentStore::open_existing(&lake.store).unwrap();
    let workers = runlake::Workers::new(&Vec::from_iter(addresses.split(',')), "dummy-token", None);
    let together = alone.clone().with_workers(workers.unwrap());
    let rows = async |store: &runlake::DocumentStore, query: &str| {
        let mut writer = arrow::json::ArrayWriter::new(Vec::new());
        writer.write(&store.query(query).await.ok()?).unwrap();
        writer.finish().unwrap();
        // Floats depend on the order in which they are added.
        let cell = |value: &Value| {
            value
                .as_f64()
                .map_or(value.to_string(), |number| format!("{number:.9e}"))
        };
        let row = |row: &Value| json!(Vec::from_iter(row.as_object().unwrap().values().map(cell)));
        Some(sorted(
            serde_json::from_slice::<Vec<Value>>(&writer.into_inner())
                .unwrap()
                .iter()
                .map(row)
                .collect(),
        ))
    };
    let statements: String = files(project("tests/fixtures/sql"))
        .iter()
        .map(read)
        .collect();
    let mut zone = "";
    let mut answered = 0;
    for statement in statements
        .lines()
        .filter(|line| line.starts_with("SET") || line.contains(" from "))
    {
        if statement.starts_with("SET") {
            zone = statement;
            continue;
        }
        let query = format!("{zone}; {statement}");
        let expected = rows(&alone, &query).await;
        answered += usize::from(expected.is_some());
        assert_eq!(rows(&together, &query).await, expected, "{query}");
    }
    assert!(answered > 180, "{answered}");
}
