//! Storing the embeddings of documents.

use runlake_formats::rows::{Edits, Embedding};
use runlake_store::schema::Table;
use runlake_store::{Result, Store};

use super::prune::pruned_among;

/// Commits embeddings, except those of documents that were erased or pruned.
pub fn add_embeddings(store: &Store, rows: Vec<Embedding>) -> Result<()> {
    store.transact(|draft| {
        let ids = || rows.iter().map(|row| row.doc_id);
        let mut gone = draft.present(Table::Tombstones, ids())?;
        gone.extend(pruned_among(draft, ids())?);
        draft.apply(Edits::merging(
            rows.iter()
                .filter(|row| !gone.contains(&row.doc_id))
                .cloned(),
        ))
    })
}
