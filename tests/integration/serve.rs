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
