//! Bringing a store of an earlier format version up to date.
//!
//! Such a store is read as it is. Its first write is preceded by one commit that derives every
//! table again, with the same document ids and the stored prices. Until that commit stands, the
//! store is untouched.

use runlake_store::{FORMAT_VERSION, Result, Store, View};

use crate::Progress;
use crate::rederive::{Plan, rederive};

/// Does nothing to a store in today's format.
pub fn migrate(store: &Store, progress: &Progress) -> Result<()> {
    if store.view()?.state.format_version == FORMAT_VERSION {
        return Ok(());
    }
    tracing::info!("migrating the store to format version {FORMAT_VERSION}");
    store.transact(|draft| {
        if draft.state.format_version < FORMAT_VERSION {
            rederive(
                &View::clone(draft),
                draft,
                &Plan {
                    progress: progress.clone(),
                    ..Plan::default()
                },
            )?;
        }
        Ok(())
    })
}
