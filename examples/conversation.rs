//! Records a conversation, reopens the store and prints the conversation's Arrow batch.

use runlake::DocumentStore;
use runlake::arrow::util::pretty::print_batches;
use runlake::chrono::Utc;
use runlake::foundation_ai::{MessageApi, Messages, SessionRecord, Usage};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    // Opening a store blocks, so only the async calls go to the runtime.
    let runtime = tokio::runtime::Runtime::new()?;

    let session = MessageApi::new(DocumentStore::open(folder.path())?, "tides");
    let question = Messages {
        timestamp: Some(Utc::now()),
        ..Messages::text("user", "When is high tide?")
    };
    runtime.block_on(session.append(question))?;
    let answer = Messages {
        timestamp: Some(Utc::now()),
        model: Some("gpt-4o".into()),
        usage: Some(Usage {
            input: 12,
            output: 7,
            ..Usage::default()
        }),
        ..Messages::text("assistant", "At ten past six.")
    };
    let memory = SessionRecord::WorkingMemory {
        facts: vec!["High tide is at 06:10.".into()],
    };
    runtime.block_on(session.append_many([answer.into(), memory]))?;
    drop(session);

    let store = DocumentStore::open_existing(folder.path())?;
    let batch = runtime.block_on(store.export_as_arrow("tides", ..))?;
    Ok(print_batches(&[batch])?)
}
