//! New facts of every kind, in a list for each. This is what lets a format bring a rule without registering it.

use std::any::Any;

use runlake_json::json::Parsed;
use runlake_json::redact::Rules;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::links::Links;
use super::working_set::{FactRule, Facts};
use super::{Changes, Lookup, Result};
use crate::pack::{Packer, Unpacker};
use crate::rows::HeldRow;

/// Reads one packed fact, and adds it to its list.
pub(super) type UnpackFact = fn(&mut Unpacker, &mut FactLists);

/// A `Vec` of one kind of fact.
pub(super) trait FactList: Any + Send + Sync {
    fn count(&self) -> usize;
    fn bytes(&self) -> usize;

    fn is_separable(&self) -> bool;
    fn rows_mut(&mut self) -> Vec<HeldRow<'_>>;
    fn texts_mut(&mut self) -> Vec<&mut Option<String>>;
    fn history_entries(&self) -> Vec<&str>;
    fn keep_text_holders(&mut self);
    fn redact(&mut self);
    fn pack(&self, row: usize, to: &mut Packer, links: &mut Links);
    fn unpacker(&self) -> UnpackFact;
    fn move_to(self: Box<Self>, lists: &mut FactLists);
    fn resolve(self: Box<Self>, store: &dyn Lookup, changes: &mut Changes) -> Result<()>;
}

impl<T: FactRule> FactList for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn bytes(&self) -> usize {
        self.iter()
            .map(|fact| T::BYTES + 3 * fact.text_bytes())
            .sum()
    }

    fn is_separable(&self) -> bool {
        self.iter().all(T::is_separable)
    }

    fn rows_mut(&mut self) -> Vec<HeldRow<'_>> {
        self.iter_mut().filter_map(T::row_mut).collect()
    }

    fn texts_mut(&mut self) -> Vec<&mut Option<String>> {
        self.iter_mut().flat_map(T::texts_mut).collect()
    }

    fn history_entries(&self) -> Vec<&str> {
        self.iter().filter_map(T::history_entry).collect()
    }

    fn keep_text_holders(&mut self) {
        self.retain_mut(|fact| fact.row_mut().is_some() || !fact.texts_mut().is_empty());
    }

    fn redact(&mut self) {
        self.iter_mut().for_each(redact);
    }

    fn pack(&self, row: usize, to: &mut Packer, links: &mut Links) {
        self[row].pack(to);
        self[row].link(links);
    }

    fn unpacker(&self) -> UnpackFact {
        |from, lists| lists.extend(T::unpack(from))
    }

    fn move_to(self: Box<Self>, lists: &mut FactLists) {
        lists.extend(*self);
    }

    fn resolve(self: Box<Self>, store: &dyn Lookup, changes: &mut Changes) -> Result<()> {
        let mut facts = Facts::new(store);
        T::resolve(*self, &mut facts, changes)?;
        facts.save(changes)
    }
}

#[derive(Default)]
pub(crate) struct FactLists(pub(super) Vec<Box<dyn FactList>>);

impl FactLists {
    pub(crate) fn extend<T: FactRule>(&mut self, facts: impl IntoIterator<Item = T>) {
        for list in &mut self.0 {
            let list: &mut dyn Any = &mut **list;
            if let Some(list) = list.downcast_mut::<Vec<T>>() {
                list.extend(facts);
                return;
            }
        }
        self.0.push(Box::new(Vec::from_iter(facts)));
    }

    pub(super) fn append(&mut self, other: Self) {
        for list in other.0 {
            list.move_to(self);
        }
    }

    /// No rule edits a row of another, so their order does not matter.
    pub(super) fn resolve(self, store: &dyn Lookup, changes: &mut Changes) -> Result<()> {
        for list in self.0 {
            list.resolve(store, changes)?;
        }
        Ok(())
    }
}

/// Replaces the credentials in `row`. The rules are for JSON, and that way they reach every field, whichever a row gains later.
pub(super) fn redact<T: Serialize + DeserializeOwned>(row: &mut T) {
    let json = serde_json::to_string(row).unwrap_or_default();
    let clean = Rules::Current.clean(Parsed::new(&json).root());
    if let Some(clean) = clean.and_then(|clean| serde_json::from_str(&clean).ok()) {
        *row = clean;
    }
}
