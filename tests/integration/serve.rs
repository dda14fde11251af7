//! `runlake serve`, through a PostgreSQL client written in Rust. `tests/python` has the other clients.

use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, NoTls};

use crate::support::records::*;
use crate::support::*;

async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

#[tokio::test]
async fn a_client_reads_each_new_commit_and_can_change_nothing() {
    let mut lake = Lake::new();
    lake.environment
        .push(("RUNLAKE_PASSWORD", "made-up".into()));
    lake.write_lines("log.jsonl", [claude("s", 1, MORNING, 5, "")])
        .ingest(&["log.jsonl"]);
    let mut server = lake.start(&["serve", "--listen", "127.0.0.1:0"]);
    let url = server.first_line();

    let refused = connect(&format!("{url}?password=wrong")).await.unwrap_err();
    assert_eq!(refused.code(), Some(&SqlState::INVALID_PASSWORD));
    let client = connect(&format!("{url}?password=made-up")).await.unwrap();
    let statement = client
        .prepare("SELECT max(total_tokens) FROM usage WHERE key = $1")
        .await
        .unwrap();
    assert_eq!(
        client
            .query_one(&statement, &[&"s"])
            .await
            .unwrap()
            .get::<_, i64>(0),
        105
    );
    lake.write_lines("log.jsonl", [claude("s", 1, MORNING, 9, "")])
        .ingest(&["log.jsonl"]);
    assert_eq!(
        client
            .query_one(&statement, &[&"s"])
            .await
            .unwrap()
            .get::<_, i64>(0),
        109
    );

    let refusals = [
        ("DELETE FROM usage", SqlState::READ_ONLY_SQL_TRANSACTION),
        (
            "SELECT * INTO copy FROM usage",
            SqlState::READ_ONLY_SQL_TRANSACTION,
        ),
        ("SELECT * FROM nothing", SqlState::UNDEFINED_TABLE),
        ("SELECT nothing FROM usage", SqlState::UNDEFINED_COLUMN),
        ("SELECT FROM FROM (", SqlState::SYNTAX_ERROR),
    ];
    for (query, code) in refusals {
        assert_eq!(
            client.simple_query(query).await.unwrap_err().code(),
            Some(&code),
            "{query}"
        );
    }
}

#[tokio::test]
async fn an_idle_snapshot_keeps_only_its_own_files() {
    let lake = Lake::new();
    let store = runlake::DocumentStore::open(&lake.store).unwrap();
    let commit = |call: usize| {
        let line = claude("s", call, MORNING, 1, "").to_string();
        store
            .ingest_reader("log", line.as_bytes(), &Default::default())
            .unwrap();
    };
    commit(0);
    let mut server = lake.start(&["serve", "--listen", "127.0.0.1:0"]);
    let client = connect(&server.first_line()).await.unwrap();
    let calls = async || {
        let row = client
            .query_one("SELECT sum(output_tokens)::bigint FROM usage", &[])
            .await;
        row.unwrap().get::<_, i64>(0)
    };
    client
        .simple_query("BEGIN ISOLATION LEVEL REPEATABLE READ")
        .await
        .unwrap();
    assert_eq!(calls().await, 1);
    let stale_hint = read(lake.path("store/log/latest"));
    (1..120).for_each(commit);
    let [data, log] = ["store/data", "store/log"].map(|folder| files(lake.path(folder)).len());
    assert!(data < 40 && log < 60, "{data} data files and {log} entries");
    assert_eq!(calls().await, 1);
    assert_eq!(
        lake.write("store/log/latest", stale_hint).totals(),
        "120,12120"
    );

    client.simple_query("COMMIT").await.unwrap();
    assert_eq!(calls().await, 120);
    drop(server);
    assert_eq!(
        lake.json(&["compact"])["files_after"],
        files(lake.path("store/data")).len()
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_busy_join_ends_with_its_statement() {
    let lake = Lake::new();
    lake.write_lines(
        "log.jsonl",
        (0..5_000).map(|call| claude("s", call, MORNING, 1, "text")),
    )
    .ingest(&["log.jsonl"]);
    let mut server = lake.start(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--statement-timeout",
        "3",
    ]);
    let url = server.first_line();
    let stat = format!("/proc/{}/stat", server.0.id());
    let ticks = || -> u64 {
        let stat = read(&stat);
        let after_name = stat.rsplit(") ").next().unwrap().split(' ');
        after_name
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum()
    };
    let pause = async |millis| tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
    let joins = [
        "SELECT max(a.call_id || b.content || c.doc_id) FROM usage a, messages b, usage c",
        "SELECT count(*) FROM usage a, messages b, usage c WHERE md5(a.call_id || b.message_id || c.call_id) = 'x'",
        "SELECT count(*) FROM usage a JOIN usage b ON a.key = b.key AND md5(md5(a.call_id || b.call_id)) = 'x'",
        "SELECT count(*) FROM range(300000) a WHERE a.value / 1000000 IN (SELECT value / 1000000 FROM range(300000))",
    ];
    for (join, ending) in joins
        .into_iter()
        .zip(["disconnect", "cancel", "timeout", "cancel"])
    {
        let (client, connection) = tokio_postgres::connect(&url, NoTls).await.unwrap();
        let connection = tokio::spawn(connection);
        let cancel = client.cancel_token();
        let before = ticks();
        let query = tokio::spawn(async move { client.simple_query(join).await });
        while ticks() < before + 100 && !query.is_finished() {
            pause(20).await;
        }
        match ending {
            "disconnect" => connection.abort(),
            "cancel" => cancel.cancel_query(NoTls).await.unwrap(),
            _ => {}
        }
        assert!(query.await.unwrap().is_err());
        // Each of these would go on for minutes or hours. The count is of the server's own work, whatever else runs.
        let ended = ticks();
        loop {
            let before = ticks();
            pause(300).await;
            assert!(ticks() < ended + 200, "after a {ending}: {join}");
            if ticks() == before {
                break;
            }
        }
    }
}
