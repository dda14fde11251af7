//! Streams every message of `sample_data` through a function, and writes the results as Parquet.

use std::sync::Arc;

use runlake::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use runlake::{DocumentStore, FromPathsOptions};

fn count_words(messages: RecordBatch) -> runlake::Result<RecordBatch> {
    let texts = messages["content"].as_string::<i32>().iter();
    let words: Int64Array = texts
        .map(|text| Some(text?.split_whitespace().count() as i64))
        .collect();
    let columns = [
        ("doc_id", messages["doc_id"].clone(), false),
        ("words", Arc::new(words) as ArrayRef, true),
    ];
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "out/words.parquet".into());
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/sample_data");
    // Reading files blocks, so it comes before the runtime.
    let (store, _) = DocumentStore::from_paths(&[sample], &FromPathsOptions::default())?;
    let writing = store.reprocess("SELECT doc_id, content FROM messages", &out, count_words);
    let rows = tokio::runtime::Runtime::new()?.block_on(writing)?;
    println!("wrote {rows} rows to {out}");
    Ok(())
}
