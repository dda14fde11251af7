//! The facts that a rule has at hand during one commit.

use foldhash::{HashMap, HashSet};
use indexmap::map::Entry;
use rayon::prelude::*;

use super::links::Links;
use super::{Changes, Find, Lookup, Payload, Result, decode, encode};
use crate::id::Id;
use crate::pack::{Packer, Unpacker};
use crate::rows::{ById, Fact, HeldRow};

/// About how much memory a fact takes by the end of its commit.
pub(super) const FACT_BYTES: usize = 2_500;

/// A kind of fact, with the rule that turns it into rows. A reader emits one with `Output::add_fact`.
pub(crate) trait FactRule: Payload {
    /// About how much memory one takes by the end of its commit, without its texts.
    const BYTES: usize = FACT_BYTES;

    /// Puts the `new` ones among the `facts`, and changes the rows that follow from them. It must give the same rows
    /// however the facts are divided among commits, and load only those that the new ones lead to.
    fn resolve(new: Vec<Self>, facts: &mut Facts<Self>, changes: &mut Changes) -> Result<()>;

    /// Its other fields than [`Self::row_mut`] that can hold what a user, a model or a tool wrote, which pruning replaces. There is no default, so
    /// that no text is forgotten.
    fn texts_mut(&mut self) -> Vec<&mut Option<String>>;

    /// The message or tool call that it holds. That one's texts are pruned, and stored as quotes, like any other's.
    fn row_mut(&mut self) -> Option<HeldRow<'_>> {
        None
    }

    /// Whether it can be taken out of a store with the records of its key and run. That holds if no other record gives
    /// a fact with its id, or if the row that it holds then has that record among its origins. Otherwise `erase` and
    /// `label` derive every table again.
    fn is_separable(&self) -> bool {
        false
    }

    /// The length of its unbounded parts.
    fn text_bytes(&self) -> usize {
        0
    }

    /// Its id in the `Format::history` that it comes from. Once it is pruned, later copies of the file lose that entry.
    fn history_entry(&self) -> Option<&str> {
        None
    }

    /// Names the keys that it shares with the facts that it could bear on, which lets `--from` resolve the others
    /// apart and on every core. By default, all facts of a kind belong together.
    fn link(&self, links: &mut Links) {
        links.seek(Id::of(std::any::type_name::<Self>()));
    }

    /// Writes it for the time that it waits there. A kind with very many facts gains by using `pack_fields!`.
    fn pack(&self, to: &mut Packer) {
        // Writing to memory fails only for a type that the store could not keep either.
        rmp_serde::encode::write_named(&mut to.bytes, self).ok();
    }

    fn unpack(from: &mut Unpacker) -> Option<Self> {
        rmp_serde::from_slice(from.bytes).ok()
    }
}

/// The facts of one kind that a commit has read or changed.
pub(crate) struct Facts<T> {
    finder: Box<dyn Find<Fact>>,
    /// Each with whether it has changed.
    pub(super) all: ById<(T, bool)>,
    /// The facts that are, or earlier in this commit were, under each key.
    filed: HashMap<Id, Vec<Id>>,
    /// New facts that are not in `filed` yet. Most are never looked for.
    unfiled: Vec<Id>,
    /// The keys that facts have left in this commit, each with the fact.
    left: HashSet<(Id, Id)>,
}

impl<T: Payload> Facts<T> {
    pub(super) fn new(store: &dyn Lookup) -> Self {
        Self {
            finder: store.facts(),
            all: ById::default(),
            filed: HashMap::default(),
            unfiled: Vec::new(),
            left: HashSet::default(),
        }
    }

    /// Reads the stored facts with any of `keys` as their id or as a key. Asking for many at once is quicker.
    pub(crate) fn load(&mut self, keys: impl IntoIterator<Item = Id>) -> Result<()> {
        for row in self.finder.find(&mut keys.into_iter())? {
            if let Entry::Vacant(slot) = self.all.entry(row.id) {
                slot.insert((decode(&row)?, false));
                for key in row.keys.0 {
                    self.filed.entry(key).or_default().push(row.id);
                }
            }
        }
        Ok(())
    }

    /// A fact that was loaded or put.
    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        self.all.get(&id).map(|(fact, _)| fact)
    }

    /// The ids of the facts under `key`.
    pub(crate) fn under(&mut self, key: Id) -> Result<Vec<Id>> {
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

    pub(crate) fn put(&mut self, fact: T) {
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

    /// Adds the facts that have changed to `changes`, if that keeps any.
    pub(super) fn save(self, changes: &mut Changes) -> Result<()> {
        let Some(rows) = &mut changes.facts else {
            return Ok(());
        };
        let all = Vec::from_iter(self.all.into_values()).into_par_iter();
        let changed = all
            .filter(|(_, is_changed)| *is_changed)
            .map(|(fact, _)| encode(fact.id(), fact.keys(), &fact));
        for row in changed.collect::<Result<Vec<_>>>()? {
            rows.replace(row);
        }
        Ok(())
    }
}
