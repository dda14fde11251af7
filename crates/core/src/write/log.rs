//! What a record's place in its log decides: its identity, position and context. This is the one
//! step that must see an input's records in order.

use foldhash::{HashMap, HashSet};

use super::record::{Record, Refusal};
use crate::id::Id;
use crate::readers::{Arrival, Trail};
use crate::schema::Reject;
use crate::text::{Text, clip};
use crate::time::Time;
use runlake_models::json::Node;

#[derive(Default)]
pub struct Log {
    pub trail: Trail,
    /// What the log is known by, once its first record is seen, and the hash of that.
    name: Option<(Text, Id)>,
    position: i64,
    /// Every record is a new event, whatever it holds, and arrives after this time even if the clock went back.
    appending_after: Option<Time>,
    /// The hashes of records without an id, and how often each of them came again.
    seen: HashSet<u64>,
    repeats: HashMap<u64, u32>,
    /// A record was refused or is unfinished.
    pub(super) incomplete: bool,
}

impl Log {
    pub(super) fn new(file_name: &str) -> Self {
        Self {
            trail: Trail::new(file_name),
            ..Self::default()
        }
    }

    /// A known log, of which `position` records have been seen.
    pub(super) fn at(name: Option<Text>, position: i64) -> Self {
        Self {
            name: name.map(|name| (name.clone(), Id::of(&*name))),
            position,
            ..Self::default()
        }
    }

    /// A log that a program appends to.
    pub fn appending(name: &str, position: i64, last_arrival: Time) -> Self {
        Self {
            appending_after: Some(last_arrival),
            ..Self::at(Some(name.into()), position)
        }
    }

    pub(super) fn records(&self) -> i64 {
        self.position
    }

    /// The identity of `content` as one event of this log. Counting equal records, rather than
    /// going by position, keeps ids when a log is rewritten with other lines left out.
    fn event(&mut self, content: Id) -> Id {
        let mut repeat = 0;
        if !self.seen.insert(content.prefix()) {
            repeat = *self
                .repeats
                .entry(content.prefix())
                .and_modify(|count| *count += 1)
                .or_insert(1);
        }
        let log = self
            .name
            .as_ref()
            .map_or_else(|| Id::of(&*self.trail.file_name), |name| name.1);
        log.and_id(content).and(repeat.to_le_bytes())
    }

    /// `common` has the values that all records of the input share.
    pub(super) fn accept(&mut self, record: &Record, nodes: &[Node], common: &Arrival) -> Arrival {
        let (log, _) = self.name.get_or_insert_with(|| {
            let by_content = || {
                format!(
                    "{}-{:012x}",
                    self.trail.file_name,
                    record.content.prefix() >> 16
                )
            };
            let name: Text = record
                .id
                .as_deref()
                .map_or_else(|| by_content().into(), |id| clip(id, 200).into());
            (name.clone(), Id::of(&*name))
        });
        let log = log.clone();
        let doc_id = match (self.appending_after.is_some(), record.is_its_content) {
            (true, _) => Id::random(),
            (false, true) => record.content,
            (false, false) => self.event(record.content),
        };
        self.position += 1;
        let context = record
            .format
            .follow(record.json(nodes), doc_id, &mut self.trail);
        let ingested_at = self.appending_after.map_or(common.ingested_at, |last| {
            common.ingested_at.max(Time(last.0 + 1))
        });
        Arrival {
            doc_id,
            log,
            context,
            position: self.position,
            ingested_at,
            source: common.source.clone(),
            given: common.given.clone(),
        }
    }

    /// Lets a record that is not read have its say in the context of later ones.
    pub(super) fn pass(&mut self, record: &Record, nodes: &[Node]) {
        self.position += 1;
        record
            .format
            .follow(record.json(nodes), Id::default(), &mut self.trail);
    }

    pub(super) fn reject(
        &mut self,
        Refusal { reason, bytes }: Refusal,
        line: u64,
        common: &Arrival,
    ) -> Reject {
        self.position += 1;
        self.incomplete = true;
        Reject {
            reject_id: self.event(Id::of(&bytes).and("reject")),
            source: common.source.clone(),
            line: line as i64,
            reason,
            bytes,
            position: self.position,
            log: self.name.as_ref().map(|name| name.0.clone()),
            given: common.given.clone(),
        }
    }
}
