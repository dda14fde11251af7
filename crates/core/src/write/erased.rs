//! What an erasure keeps out of later records, besides whole documents: their later versions, the entries of a history, and
//! a log's name.

use runlake_formats::id::{Id, is_strong};
use runlake_formats::reader::Format;
use runlake_formats::text::Text;
use runlake_json::json::Json;
use runlake_store::schema::Table;
use runlake_store::{Result, View};

/// The tombstone of all [versions](Format::versions) of a record.
pub(crate) fn of_versions(format: &dyn Format, record: Json) -> Option<Id> {
    Some(Id::of("versions").and_id(format.versions(record)?))
}

/// The tombstone of an entry in a [history](Format::history).
pub(crate) fn of_entry(entry: Json) -> Option<Id> {
    of_entry_id(&entry.get("id").name()?)
}

pub(crate) fn of_entry_id(id: &str) -> Option<Id> {
    is_strong(id).then(|| Id::of("entry").and(id))
}

/// The list `history` without its erased entries, if it has any.
pub(super) fn without_erased(history: Json, view: &View) -> Result<Option<String>> {
    if !history.first().exists() {
        return Ok(None);
    }
    let erased = view.present(Table::Tombstones, history.items().filter_map(of_entry))?;
    let is_kept = |entry: &Json| of_entry(*entry).is_none_or(|id| !erased.contains(&id));
    let kept: Vec<&str> = history.items().filter(is_kept).map(Json::raw).collect();
    Ok((!erased.is_empty()).then(|| format!("[{}]", kept.join(","))))
}

/// The tombstone of the name that a log has from an erased record.
pub(crate) fn of_log(name: &str) -> Id {
    Id::of("log").and(name)
}

/// What such a log is called instead.
pub(crate) fn new_name(name: &str) -> Text {
    of_log(name).to_string().into()
}
