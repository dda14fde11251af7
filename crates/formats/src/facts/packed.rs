//! Findings in the form in which they wait, where nothing but calls is needed.

use std::any::{Any, TypeId};

use super::findings::Findings;
use super::links::{Link, Links};
use super::lists::UnpackFact;
use crate::id::Id;
use crate::pack::{Pack, Packer, Unpacker};
use crate::rows::{Sighting, TieKind};
use crate::text::Text;

/// A list that gets more than a few rows gets room for many. A sighting takes about so many bytes.
const FEW_ROWS: usize = 16;
const MANY_ROWS: usize = 2048;
const ROW_BYTES: usize = 192;

#[derive(Clone, Copy)]
enum Kind {
    Sighting,
    Span,
    Fact(TypeId, UnpackFact),
}

/// Rows of one kind.
pub struct Packed {
    pub bytes: Vec<u8>,
    pub links: Vec<Link>,
    /// For each row, whether it belongs with the one before it. No link says so.
    pub joins_previous: Vec<bool>,
    pub layout: Layout,
}

/// All that it takes to read the bytes of a [`Packed`], wherever those are kept.
pub struct Layout {
    kind: Kind,
    /// Where each row begins in the bytes, and where the last one ends.
    bounds: Vec<u32>,
    texts: Vec<Text>,
}

/// Packs the findings that calls depend on. Each row begins with the number of its record.
pub struct Packing {
    sightings: List,
    spans: List,
    facts: Vec<List>,
}

struct List {
    kind: Kind,
    packer: Packer,
    links: Links,
    bounds: Vec<u32>,
}

impl Default for Packing {
    fn default() -> Self {
        Self {
            sightings: List::new(Kind::Sighting),
            spans: List::new(Kind::Span),
            facts: Vec::new(),
        }
    }
}

impl Packing {
    /// Takes them out of `found`, which has those of one `record`.
    pub fn add(&mut self, record: usize, found: &mut Findings) {
        for sighting in found.sightings.drain() {
            self.sightings.add(record, |to, links| {
                Sighting::pack(&sighting, to);
                link_sighting(&sighting, links);
            });
        }
        for span in found.spans.drain(..) {
            self.spans.add(record, |to, links| {
                span.pack(to);
                span.keys().for_each(|key| links.seek(key));
            });
        }
        for facts in found.facts.0.drain(..) {
            let type_id = (&*facts as &dyn Any).type_id();
            let is_own =
                |list: &List| matches!(list.kind, Kind::Fact(other, _) if other == type_id);
            let place = self.facts.iter().position(is_own).unwrap_or_else(|| {
                self.facts
                    .push(List::new(Kind::Fact(type_id, facts.unpacker())));
                self.facts.len() - 1
            });
            for row in 0..facts.count() {
                self.facts[place].add(record, |to, links| facts.pack(row, to, links));
            }
        }
    }

    pub fn finish(self) -> Vec<Packed> {
        let lists = [self.sightings, self.spans].into_iter().chain(self.facts);
        let used = lists.filter(|list| list.bounds.len() > 1);
        used.map(List::finish).collect()
    }
}

impl List {
    fn new(kind: Kind) -> Self {
        Self {
            kind,
            packer: Packer::default(),
            links: Links::default(),
            bounds: vec![0],
        }
    }

    /// `pack` writes a row and names its links.
    fn add(&mut self, record: usize, pack: impl FnOnce(&mut Packer, &mut Links)) {
        if self.bounds.len() == FEW_ROWS {
            // Room that is never written costs nothing, and growing step by step would copy all twice.
            self.packer.bytes.reserve(MANY_ROWS * ROW_BYTES);
            self.links.all.reserve(MANY_ROWS * 3);
        }
        record.pack(&mut self.packer);
        pack(&mut self.packer, &mut self.links);
        self.links.end_row();
        self.bounds.push(self.packer.bytes.len() as u32);
    }

    fn finish(mut self) -> Packed {
        self.bounds.shrink_to_fit();
        self.packer.texts.shrink_to_fit();
        Packed {
            bytes: self.packer.bytes,
            links: self.links.all,
            joins_previous: self.links.joins_previous,
            layout: Layout {
                kind: self.kind,
                bounds: self.bounds,
                texts: self.packer.texts,
            },
        }
    }
}

impl Layout {
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Where `row` begins in the bytes. For the row after the last, that is their end.
    pub fn start(&self, row: usize) -> usize {
        self.bounds[row] as usize
    }

    pub fn has_sightings(&self) -> bool {
        matches!(self.kind, Kind::Sighting)
    }

    /// Adds the row that `bytes` begin with to `found`, if its record `counts`.
    pub fn unpack(&self, bytes: &[u8], counts: impl Fn(usize) -> bool, found: &mut Findings) {
        let from = &mut Unpacker {
            bytes,
            texts: &self.texts,
        };
        if !counts(usize::unpack(from)) {
            return;
        }
        match self.kind {
            Kind::Sighting => found.sightings.add_boxed(Pack::unpack(from)),
            Kind::Span => found.spans.push(Pack::unpack(from)),
            Kind::Fact(_, unpack) => unpack(from, &mut found.facts),
        }
    }
}

/// The keys that can make `sighting` one call with another, or change its call.
fn link_sighting(sighting: &Sighting, links: &mut Links) {
    links.seek(sighting.id);
    for id in sighting.strong_ids() {
        links.seek(Id::of(id));
    }
    if let Some(link) = sighting.link
        && link != sighting.id
    {
        links.seek(link);
    }
    for tie in &sighting.ties.0 {
        // A session's totals bear on all its buckets.
        if tie.kind == TieKind::Session {
            links.seek(tie.scope);
        } else {
            sighting.buckets(tie).for_each(|bucket| links.seek(bucket));
        }
    }
}
