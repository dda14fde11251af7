//! Rows that depend on other records: the [`spans`] of a trace, the [`threads`] of Codex, the
//! [`structures`] of Griptape, the [`steps`] of OpenCode, and the events that an agent's files [`shadows`].
//!
//! Each keeps its facts in the hidden table `facts`, filed under the keys by which a later record
//! will look for them. So a commit reads the neighbours of what it adds, and never a whole trace,
//! family of forks or day.

pub mod shadows;
pub mod spans;
pub mod steps;
pub mod structures;
pub mod threads;

use foldhash::{HashMap, HashSet};
use indexmap::map::Entry;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Changes, Fate};
use crate::id::Id;
use crate::schema::{Fact, Ids};
use crate::store::{ById, Finder, View};
use crate::{Error, ErrorKind, Result};

/// Something that is kept as a fact. No two kinds share an id or a key.
pub(super) trait Filed: Serialize + DeserializeOwned + Send + Sync {
    fn id(&self) -> Id;

    fn keys(&self) -> Vec<Id> {
        Vec::new()
    }
}

pub(super) fn row(fact: &impl Filed) -> Result<Fact> {
    let mut payload = Vec::with_capacity(512);
    rmp_serde::encode::write_named(&mut payload, fact).map_err(Error::internal)?;
    Ok(Fact {
        id: fact.id(),
        keys: Ids(fact.keys()),
        payload,
    })
}

pub(super) fn parse<T: Filed>(row: &Fact) -> Result<T> {
    rmp_serde::from_slice(&row.payload).map_err(|error| {
        let message = format!(
            "the store's fact {} cannot be read; `runlake rebuild` derives it again",
            row.id
        );
        Error::new(ErrorKind::Damaged, message).with_source(error)
    })
}

/// The facts of one kind that a commit has read or changed.
struct Facts<T> {
    finder: Finder<Fact>,
    /// Each with whether it has changed.
    all: ById<(T, bool)>,
    /// The facts that are, or earlier in this commit were, under each key.
    filed: HashMap<Id, Vec<Id>>,
    /// New facts that are not in `filed` yet. Most are never looked for.
    unfiled: Vec<Id>,
    /// The keys that facts have left in this commit, each with the fact.
    left: HashSet<(Id, Id)>,
}

impl<T: Filed> Facts<T> {
    fn new(view: &View) -> Self {
        Self {
            finder: Finder::new(view),
            all: ById::default(),
            filed: HashMap::default(),
            unfiled: Vec::new(),
            left: HashSet::default(),
        }
    }

    /// Reads the stored facts with any of `keys` as their id or as a key. Asking for many at once is quicker.
    fn load(&mut self, keys: impl IntoIterator<Item = Id>) -> Result<()> {
        for row in self.finder.find(keys)? {
            if let Entry::Vacant(slot) = self.all.entry(row.id) {
                slot.insert((parse(&row)?, false));
                for key in row.keys.0 {
                    self.filed.entry(key).or_default().push(row.id);
                }
            }
        }
        Ok(())
    }

    /// A fact that was loaded or put.
    fn get(&self, id: Id) -> Option<&T> {
        self.all.get(&id).map(|(fact, _)| fact)
    }

    /// The ids of the facts under `key`.
    fn under(&mut self, key: Id) -> Result<Vec<Id>> {
        self.load([key])?;
        self.file_new();
        let ids = self.filed.get(&key).into_iter().flatten();
        Ok(ids
            .copied()
            .filter(|id| !self.left.contains(&(key, *id)))
            .collect())
    }

    fn file_new(&mut self) {
        for id in std::mem::take(&mut self.unfiled) {
            for key in self.get(id).map(T::keys).unwrap_or_default() {
                self.filed.entry(key).or_default().push(id);
            }
        }
    }

    fn put(&mut self, fact: T) {
        let id = fact.id();
        let Some(before) = self.get(id).map(T::keys) else {
            self.unfiled.push(id);
            self.all.insert(id, (fact, true));
            return;
        };
        self.file_new();
        let after = fact.keys();
        for key in after.iter().filter(|key| !before.contains(key)) {
            if !self.left.remove(&(*key, id)) {
                self.filed.entry(*key).or_default().push(id);
            }
        }
        self.left.extend(
            before
                .iter()
                .filter(|key| !after.contains(key))
                .map(|key| (*key, id)),
        );
        self.all.insert(id, (fact, true));
    }

    fn save(self, changes: &mut Changes) -> Result<()> {
        if changes.fate == Fate::Dropped {
            return Ok(());
        }
        let all = Vec::from_iter(self.all.into_values()).into_par_iter();
        let changed = all.filter_map(|(fact, is_changed)| is_changed.then(|| row(&fact)));
        for row in changed.collect::<Result<Vec<_>>>()? {
            changes.facts.replace(row);
        }
        Ok(())
    }
}
