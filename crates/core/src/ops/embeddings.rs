//! Storing the embeddings of documents.

use crate::Result;
use crate::ops::prune::pruned_among;
use crate::resolve::Edits;
use crate::schema::{Embedding, Table};
use crate::store::Store;

/// Commits embeddings, except those of documents that were erased or pruned.
pub fn add_embeddings(store: &Store, rows: Vec<Embedding>) -> Result<()> {
    store.transact(|draft| {
        let ids = || rows.iter().map(|row| row.doc_id);
        let mut gone = draft.present(Table::Tombstones, ids())?;
        gone.extend(pruned_among(draft, ids())?);
        Edits::merging(
            rows.iter()
                .filter(|row| !gone.contains(&row.doc_id))
                .cloned(),
        )
        .apply(draft)
    })
}
