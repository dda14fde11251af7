//! What a record's place in its log decides: its id, position and context. This is the one step
//! that must see an input's records in order.

use runlake_formats::id::Id;
use runlake_formats::reader::{Arrival, LogState};
use runlake_formats::rows::Reject;
use runlake_formats::text::Text;
use runlake_json::json::Node;
use runlake_json::time::Time;
use runlake_store::schema::Table;
use runlake_store::{Result, View};

use super::erased;
use super::identity::{Chain, Shape, damage_id};
use super::latest::Latest;
use super::record::{Parsed, Record, Refusal};
use crate::legacy::old_log::{OldLog, OldRecords};
use crate::source::Receipt;

/// The `source` of records that a program appended one by one.
pub const APPENDED: &str = "MessageApi";

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Log {
    /// Bookmarks store it under this other name.
    #[serde(rename = "trail")]
    pub readers: LogState,
    /// What the log is known by, once its first record is seen.
    name: Option<Text>,
    position: i64,
    chain: Chain,
    #[serde(flatten)]
    old: OldLog,
    /// Every record is a new event, whatever it holds, and arrives after this time even if the clock went back.
    appending_after: Option<Time>,
    /// The id of the last record or reject. Damage is known by what it follows, and leaves the ids after it alone.
    last_id: Id,
    rejected: i64,
    #[serde(skip)]
    first_reason: Option<String>,
    /// It was taken up at a bookmark.
    #[serde(skip)]
    pub(super) is_resumed: bool,
    /// A record may repeat one from before the bookmark. Only reading the log from its start can tell.
    #[serde(skip)]
    pub(super) is_in_doubt: bool,
    /// Its first record has neither an id nor a time.
    #[serde(skip)]
    pub(super) begins_bare: bool,
    /// The sum of the ids that [`Self::digests`] was given.
    #[serde(skip)]
    pub(super) digest: Id,
}

/// What became of the records of a piece.
#[derive(Default)]
pub(super) struct Placed {
    pub(super) arrivals: Vec<Arrival>,
    pub(super) rejects: Vec<Reject>,
}

impl Log {
    pub(super) fn new(file_name: &str) -> Self {
        Self {
            readers: LogState::new(file_name),
            ..Self::default()
        }
    }

    /// A log that a program appends to, of which `position` records have been seen.
    pub fn appending(name: &str, position: i64, last_arrival: Time) -> Self {
        Self {
            name: Some(name.into()),
            position,
            appending_after: Some(last_arrival),
            ..Self::default()
        }
    }

    pub(super) fn name(&self) -> Option<Text> {
        self.name.clone()
    }

    /// The start of its digest after each of its next records.
    pub(super) fn digests(&mut self, arrivals: &[Arrival]) -> impl Iterator<Item = u64> {
        arrivals.iter().map(|arrival| {
            self.digest = self.digest.plus(arrival.doc_id);
            self.digest.prefix()
        })
    }

    pub(super) fn receipt(&self) -> Receipt {
        Receipt {
            accepted: (self.position - self.rejected) as u64,
            rejected: self.rejected as u64,
            reason: self.first_reason.clone(),
        }
    }

    /// Whether a bookmark holds all that later records need.
    pub(super) fn can_resume(&self) -> bool {
        self.old.can_resume()
    }

    /// Sets [`Self::is_in_doubt`] if the log's next `records` give cause.
    pub(super) fn look_for_repeats(&mut self, records: &[Parsed], latest: &Latest) -> Result<()> {
        if self.is_resumed && !self.is_in_doubt {
            let mut first_copies = Vec::new();
            for parsed in records {
                let today = parsed.marks().and_then(|marks| self.chain.uncounted(marks));
                let then = self.old.uncounted(parsed);
                first_copies.extend(today.into_iter().chain(then));
            }
            self.is_in_doubt = !latest.seen(&first_copies)?.is_empty();
        }
        Ok(())
    }

    /// Takes the log's next records. `common` has the values that they all share. `is_cached` if their job fits in the
    /// core's cache.
    pub(super) fn place(
        &mut self,
        records: &mut [Parsed],
        nodes: &[Node],
        is_cached: bool,
        common: &Arrival,
        latest: &Latest,
        placed: &mut Placed,
    ) -> Result<()> {
        let is_unnamed = self.name.is_none();
        let stored = match self.appending_after {
            None => self.old.find(latest, &self.readers.file_name, records)?,
            Some(_) => OldRecords::default(),
        };
        self.name = self.name.take().or(stored.log_name);
        if is_unnamed {
            latest.ask(|view| self.avoid_erased_name(records, view))?;
        }
        let mut old_ids = stored.ids.into_iter();
        for parsed in records {
            self.position += 1 + i64::from(parsed.skipped);
            let old_id = old_ids.next().flatten();
            match &mut parsed.outcome {
                Ok(record) => {
                    if !is_cached {
                        record.json(nodes).fetch();
                    }
                    placed
                        .arrivals
                        .push(self.accept(record, old_id, nodes, common));
                }
                Err(refusal) => {
                    placed
                        .rejects
                        .push(self.reject(refusal, old_id, parsed.line, common))
                }
            }
        }
        Ok(())
    }

    fn avoid_erased_name(&mut self, records: &[Parsed], view: &View) -> Result<()> {
        let first = records.iter().find_map(Parsed::marks);
        if let Some(name) = self.name.clone().or(first.map(|marks| marks.log_name()))
            && !view
                .present(Table::Tombstones, [erased::of_log(&name)])?
                .is_empty()
        {
            self.name = Some(erased::new_name(&name));
        }
        Ok(())
    }

    fn accept(
        &mut self,
        record: &Record,
        old_id: Option<Id>,
        nodes: &[Node],
        common: &Arrival,
    ) -> Arrival {
        let (doc_id, follows) = match self.appending_after {
            Some(_) => (Id::random(), None),
            None => self.chain.next(&record.marks),
        };
        self.last_id = doc_id;
        self.begins_bare |= self.name.is_none() && record.marks.shape == Shape::Bare;
        let doc_id = old_id.unwrap_or(doc_id);
        let earliest = self.appending_after.map(|last| Time(last.0 + 1));
        Arrival {
            doc_id,
            log: self
                .name
                .get_or_insert_with(|| record.marks.log_name())
                .clone(),
            context: record
                .format
                .follow(record.json(nodes), doc_id, &mut self.readers),
            follows,
            position: self.position,
            ingested_at: common
                .ingested_at
                .max(earliest.unwrap_or(common.ingested_at)),
            source: common.source.clone(),
            given: common.given.clone(),
            pruned_at: None,
            residue: None,
            credential_rules: common.credential_rules,
        }
    }

    fn reject(
        &mut self,
        refusal: &mut Refusal,
        old_id: Option<Id>,
        line: u64,
        common: &Arrival,
    ) -> Reject {
        self.rejected += 1;
        self.first_reason
            .get_or_insert_with(|| format!("line {line}: {}", refusal.reason));
        let reject_id = match &refusal.marks {
            Some(marks) => {
                self.name.get_or_insert_with(|| marks.log_name());
                self.chain.next(marks).0
            }
            // Of a file that is not JSON, no bytes are kept to know it by.
            None if refusal.bytes.is_empty() => self
                .last_id
                .and(&*self.readers.file_name)
                .and(&refusal.reason),
            None => damage_id(self.last_id, &refusal.bytes),
        };
        self.last_id = reject_id;
        Reject {
            reject_id: old_id.unwrap_or(reject_id),
            source: common.source.clone(),
            line: line as i64,
            reason: std::mem::take(&mut refusal.reason),
            bytes: std::mem::take(&mut refusal.bytes),
            position: self.position,
            log: self.name.clone(),
            given: common.given.clone(),
            logged_at: None,
            pruned_at: None,
        }
    }
}
