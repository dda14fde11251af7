//! What a worker hands over to be held.

use runlake_formats::facts::{Findings, Layout, Packed, Packing};
use runlake_formats::id::Id;
use runlake_formats::text::Text;

use super::links::BlockLinks;
use super::repeats::{Notes, RecordIds, record_ids};

/// Takes the findings of one record after another.
#[derive(Default)]
pub(crate) struct ParcelBuilder {
    records: usize,
    /// `None` if the repeats are left out already.
    ids: Option<Vec<Id>>,
    notes: Notes,
    packing: Packing,
}

pub(crate) struct Parcel {
    pub(super) ids: RecordIds,
    pub(super) notes: Notes,
    pub(super) rows: Vec<Rows>,
}

/// The rows of one kind.
pub(super) struct Rows {
    pub(super) bytes: Vec<u8>,
    pub(super) links: BlockLinks,
    pub(super) layout: Layout,
}

impl ParcelBuilder {
    pub(crate) fn new(has_repeats: bool) -> Self {
        Self {
            ids: has_repeats.then(Vec::new),
            ..Self::default()
        }
    }

    /// Takes what calls depend on out of `found`, which has the findings of the next record.
    pub(crate) fn add(&mut self, id: Id, format: &Text, is_unread: bool, found: &mut Findings) {
        let record = self.records;
        self.records += 1;
        let Notes { formats, unread } = &mut self.notes;
        if formats
            .last()
            .is_none_or(|(_, last)| !Text::ptr_eq(last, format))
        {
            formats.push((record as u32, format.clone()));
        }
        if is_unread {
            unread.push(record as u32);
        }
        if let Some(ids) = &mut self.ids {
            ids.push(id);
        }
        self.packing.add(record, found);
    }

    pub(crate) fn finish(self) -> Parcel {
        Parcel {
            ids: record_ids(&self.ids.unwrap_or_default()),
            notes: self.notes,
            rows: self.packing.finish().into_iter().map(Rows::new).collect(),
        }
    }
}

impl Parcel {
    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        let rows = self
            .rows
            .iter()
            .map(|rows| rows.bytes.len() + rows.links.size());
        self.ids.entries.length() + rows.sum::<usize>()
    }
}

impl Rows {
    pub(super) fn new(packed: Packed) -> Self {
        Self {
            links: BlockLinks::new(&packed.links, packed.joins_previous),
            bytes: packed.bytes,
            layout: packed.layout,
        }
    }
}
