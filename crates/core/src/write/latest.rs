//! Asking the store between commits.

use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use runlake_formats::id::Id;
use runlake_store::schema::Table;
use runlake_store::sync::lock;
use runlake_store::{Result, Store, View};

/// A recent view, which is exchanged if another writer takes its files away.
pub(crate) struct Latest {
    store: Store,
    view: Mutex<Option<Arc<View>>>,
}

impl Latest {
    pub(crate) fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            view: Mutex::default(),
        }
    }

    /// Lets go of the view, which keeps dead files on the disk.
    pub(crate) fn forget(&self) {
        *lock(&self.view) = None;
    }

    pub(crate) fn view(&self) -> Result<Arc<View>> {
        let mut held = lock(&self.view);
        match &*held {
            Some(view) => Ok(view.clone()),
            None => Ok(held.insert(Arc::new(self.store.view()?)).clone()),
        }
    }

    pub(crate) fn ask<T>(&self, mut question: impl FnMut(&View) -> Result<T>) -> Result<T> {
        let mut view = self.view()?;
        loop {
            let answer = question(&view);
            if answer.is_ok() {
                return answer;
            }
            self.store.catch_up()?;
            self.forget();
            let newer = self.view()?;
            if newer.state.version == view.state.version {
                return answer;
            }
            view = newer;
        }
    }

    /// Those of `ids` that are stored, rejected or erased.
    pub(crate) fn seen(&self, ids: &[Id]) -> Result<HashSet<Id>> {
        self.ask(|view| {
            let mut seen = HashSet::default();
            for table in [Table::Documents, Table::Rejects, Table::Tombstones] {
                seen.extend(view.present(table, ids.iter().copied())?);
            }
            Ok(seen)
        })
    }
}
