//! The `call_id` of messages and tool calls.
//!
//! A call's id can depend on all its sightings, and its counts can come in a later record than its reply. So unless a
//! reader is certain of the id, the row names a sighting, and takes the id of whichever call that one is folded into.

use foldhash::{HashMap, HashSet};
use runlake_formats::id::Id;
use runlake_formats::rows::{Call, Edits, FromCall, Message, Row, Sighting, ToolCall, call_key};
use runlake_store::{Result, StoredRow, View};

/// By the ids and aliases of sightings.
#[derive(Default)]
pub(super) struct CallIds {
    /// Those that rows of this commit name.
    wanted: HashSet<Id>,
    /// Those whose call has changed, which stored rows may name.
    moved: Vec<Id>,
    known: HashMap<Id, String>,
}

impl CallIds {
    pub(super) fn wanted_by(messages: &Edits<Message>, tool_calls: &Edits<ToolCall>) -> Self {
        fn named<R: FromCall>(edits: &Edits<R>) -> impl Iterator<Item = Id> {
            edits.0.values().filter_map(|edit| edit.row()?.sighting())
        }
        Self {
            wanted: named(messages).chain(named(tool_calls)).collect(),
            ..Self::default()
        }
    }

    /// Says that `sighting` is now part of the call `call_id`, or of none. It still has the call that it was stored with.
    pub(super) fn note(&mut self, sighting: &Sighting, call: Option<(Id, &str)>) {
        let has_moved =
            sighting.call != call.map(|(id, _)| id) && sighting.certain_call_id().is_none();
        for name in sighting.names() {
            if has_moved {
                self.moved.push(name);
            }
            if let Some((_, call_id)) = call
                && (has_moved || self.wanted.contains(&name))
            {
                self.learn(name, call_id);
            }
        }
    }

    /// Should two calls share an alias, the order in which they are seen must not matter.
    fn learn(&mut self, name: Id, call_id: &str) {
        let known = self.known.entry(name).or_insert_with(|| call_id.into());
        if call_id < known.as_str() {
            *known = call_id.into();
        }
    }

    /// Has `edits` reach the stored rows whose call has changed.
    pub(super) fn touch_rows<R: FromCall + StoredRow>(
        &mut self,
        view: &View,
        edits: &mut Edits<R>,
    ) -> Result<()> {
        for row in view.rows_with::<R>(self.moved.iter().copied().map(call_key))? {
            self.wanted.extend(row.sighting());
            edits.touch(row.id());
        }
        Ok(())
    }

    /// Finds the calls of the wanted sightings that this commit has not seen.
    pub(super) fn look_up_the_rest(&mut self, view: &View) -> Result<()> {
        let unknown = self
            .wanted
            .iter()
            .filter(|name| !self.known.contains_key(*name));
        let sightings = view
            .rows_with::<Sighting>(unknown.flat_map(|name| [*name, Sighting::alias_key(*name)]))?;
        let calls =
            view.rows_with::<Call>(sightings.iter().filter_map(|sighting| sighting.call))?;
        let calls: HashMap<Id, String> = calls
            .into_iter()
            .map(|call| (call.id(), call.call_id))
            .collect();
        for sighting in sightings {
            if let Some(call_id) = sighting.call.and_then(|call| calls.get(&call)) {
                sighting.names().for_each(|name| self.learn(name, call_id));
            }
        }
        Ok(())
    }

    pub(super) fn give_to(&self, row: &mut impl FromCall) {
        if let (call_id, Some(name)) = row.call_mut()
            && self.wanted.contains(name)
        {
            *call_id = self.known.get(name).cloned();
        }
    }
}
