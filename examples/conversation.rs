//! Records a conversation, reopens the store and prints the conversation's Arrow batch.

use runlake::DocumentStore;
use runlake::arrow::util::pretty::print_batches;
use runlake::chrono::Utc;
use runlake::foundation_ai::{MessageApi, Messages, SessionRecord, Usage};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;

    let session = MessageApi::new(DocumentStore::open(folder.path())?, "tides");
    session.append(Messages { timestamp: Some(Utc::now()), ..Messages::text("user", "When is high tide?") }).await?;
    let answer = Messages {
        timestamp: Some(Utc::now()),
        model: Some("gpt-4o".into()),
        usage: Some(Usage { input: 12, output: 7, ..Usage::default() }),
        ..Messages::text("assistant", "At ten past six.")
    };
    let memory = SessionRecord::WorkingMemory { facts: vec!["High tide is at 06:10.".into()] };
    session.append_many([answer.into(), memory]).await?;
    drop(session);

    let store = DocumentStore::open_existing(folder.path())?;
    Ok(print_batches(&[store.export_as_arrow("tides", ..).await?])?)
}
