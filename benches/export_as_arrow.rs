//! Prints the seconds that opening a store and reading one key as Arrow take. `run.py` calls it.

use std::time::Instant;

use runlake::DocumentStore;

#[tokio::main]
async fn main() -> runlake::Result<()> {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    let [store, key] = &arguments[..] else {
        eprintln!("usage: cargo bench --bench export_as_arrow -- STORE KEY");
        return Ok(());
    };
    let start = Instant::now();
    let batch = DocumentStore::open_existing(store)?
        .export_as_arrow(key, ..)
        .await?;
    assert!(batch.num_rows() > 0, "the store has no key {key}");
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
