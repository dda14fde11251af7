//! What an erasure keeps out of later records, besides whole documents: their later versions, the entries of a history, and
//! a log's name.

use runlake_formats::id::{Id, is_strong};
use runlake_formats::text::Text;
use runlake_json::json::{Json, Node};
use runlake_store::schema::Table;
use runlake_store::{Result, View};

use super::latest::Latest;
use super::record::Record;

/// The tombstone of all [versions](runlake_formats::reader::Format::versions) of a record.
pub(crate) fn of_versions(record: &Record, nodes: &[Node]) -> Option<Id> {
    let versions = record.format.versions(record.body(nodes))?;
    Some(Id::of("versions").and_id(versions))
}

/// Where a record is a version of an erased one, puts that tombstone in the place of its id.
pub(super) fn mark_versions<'r>(
    ids: &mut [Id],
    records: impl Iterator<Item = &'r Record<'r>>,
    nodes: &[Node],
    latest: &Latest,
) -> Result<()> {
    let tombstones = Vec::from_iter(records.map(|record| of_versions(record, nodes)));
    let erased =
        latest.ask(|view| view.present(Table::Tombstones, tombstones.iter().flatten().copied()))?;
    for (id, tombstone) in ids.iter_mut().zip(tombstones) {
        *id = tombstone
            .filter(|tombstone| erased.contains(tombstone))
            .unwrap_or(*id);
    }
    Ok(())
}

/// The tombstone of an entry in a [history](runlake_formats::reader::Format::history).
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
