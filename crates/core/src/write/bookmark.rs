//! Bookmarks, with which a file that has grown is read only from where the last ingest ended.

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::rows::Bookmark;
use runlake_json::redact::RULES_VERSION;
use runlake_store::settings::Settings;
use runlake_store::{Result, View};
use serde::{Deserialize, Serialize};

use super::Log;
use crate::source::place::Place;
use crate::source::{Content, Input};

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    /// See [`terms`].
    pub(super) terms: Id,
    pub(super) place: Place,
    pub(super) log: Log,
}

/// Changes whenever the same records would leave a log in another state, or would have to be held against other
/// `options`.
pub(super) fn terms(view: &View, settings: &Settings, options: Id) -> Id {
    let kinds_of_ids = [view.has_v1_ids(), view.has_second_rules_ids()].map(u8::from);
    let rules = RULES_VERSION.to_le_bytes();
    settings
        .reading_digest()
        .and(kinds_of_ids)
        .and(rules)
        .and_id(options)
}

impl State {
    pub(super) fn to_row(&self) -> Option<Bookmark> {
        Some(Bookmark {
            id: self.place.stamp.identity,
            state: serde_json::to_string(self).ok()?,
        })
    }
}

/// The bookmarks that the store has in `inputs`, by the identity of their files.
pub(crate) fn find(
    view: &View,
    settings: &Settings,
    options: Id,
    inputs: &[Input],
) -> Result<HashMap<Id, State>> {
    let files = inputs.iter().filter_map(|input| match &input.content {
        Content::File(_, stamp) if stamp.size >= view.files.sizes.bookmark_bytes => {
            Some(stamp.identity)
        }
        _ => None,
    });
    let terms = terms(view, settings, options);
    let states = view
        .rows_with::<Bookmark>(files)?
        .into_iter()
        .filter_map(|row| {
            let state: State = serde_json::from_str(&row.state).ok()?;
            (state.terms == terms).then_some((row.id, state))
        });
    Ok(states.collect())
}
