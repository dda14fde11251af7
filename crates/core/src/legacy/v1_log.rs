//! Finding the records of a log under the [ids that format version 1 gave](super::v1_ids).

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::text::Text;
use runlake_store::Result;
use runlake_store::schema::Table;

use super::second_rules;
use super::v1_ids::{event_id, log_name};
use crate::write::latest::Latest;
use crate::write::record::Parsed;

/// One log, as version 1 saw it.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct V1Log {
    /// What it may have been called. Empty before its first record.
    names: Vec<Text>,
    #[serde(skip)]
    repeats: HashMap<u64, u32>,
    /// A record was not in the store, so those after it were not there either. An equal one is another log's.
    has_ended: bool,
}

impl V1Log {
    /// Whether the ids of later records do not depend on `repeats`.
    pub(crate) fn can_resume(&self) -> bool {
        self.has_ended || self.repeats.is_empty()
    }

    /// For each of the log's next records, the id that the store has it under. Also the log's
    /// stored name, if its first record is among them.
    pub(crate) fn find(
        &mut self,
        latest: &Latest,
        file_name: &str,
        records: &[Parsed],
    ) -> Result<(Vec<Option<Id>>, Option<Text>)> {
        let first = if self.names.is_empty() {
            records
                .iter()
                .position(|parsed| parsed.outcome.is_ok() && !parsed.is_salvaged)
        } else {
            None
        };
        let possible: Vec<Vec<Id>> = records
            .iter()
            .map(|parsed| self.possible_ids(parsed, file_name))
            .collect();
        let stored = latest.seen(&possible.concat())?;
        let mut found = Vec::new();
        for (ids, parsed) in possible.iter().zip(records) {
            let usable = if self.has_ended {
                let bundle = parsed.old.as_ref().and_then(|old| old.bundle);
                &ids[..bundle.map_or(0, |bundle| bundle.len()).min(ids.len())]
            } else {
                ids
            };
            let id = usable.iter().copied().find(|id| stored.contains(id));
            self.has_ended |= id.is_none() && parsed.outcome.is_ok() && !parsed.is_salvaged;
            found.push(id);
        }
        let Some(first) = first.and_then(|place| found[place]) else {
            return Ok((found, None));
        };
        let marked = latest.ask(|view| {
            view.lookup(
                Table::Index,
                self.names.iter().map(|name| first.and(&**name)),
            )
        })?;
        let name = self
            .names
            .iter()
            .find(|name| marked.iter().any(|(id, _)| *id == first.and(&***name)));
        Ok((found, name.cloned()))
    }

    /// The ids of its bundle come first, if it has one: version 1 stored some whole.
    fn possible_ids(&mut self, parsed: &Parsed, file_name: &str) -> Vec<Id> {
        let clean = match &parsed.outcome {
            _ if parsed.is_salvaged => return Vec::new(),
            Ok(record) => record.marks.content,
            Err(refusal) => Id::of(&refusal.bytes).and("reject"),
        };
        // Another writer may have brought such ids into the store since the record was parsed.
        let (as_written, bundle, log_names) = match &parsed.old {
            Some(old) => (old.as_written, old.bundle, &old.log_names[..]),
            None => (clean, None, &[][..]),
        };
        let mut contents = vec![as_written, clean];
        // `prune --credentials` may have run under the second rules.
        let then = second_rules::marks(parsed).map(|marks| marks.content);
        contents.extend(then.filter(|then| !contents.contains(then)));
        if self.names.is_empty() && parsed.outcome.is_ok() {
            let wholes = bundle.unwrap_or([as_written, clean]);
            self.names = log_names.to_vec();
            self.names
                .extend(wholes.map(|whole| log_name(file_name, whole)));
            self.names.dedup();
        }
        contents.dedup();
        let mut ids: Vec<Id> = bundle.into_iter().flatten().collect();
        for content in contents {
            let repeat = self.repeats.entry(content.prefix());
            let repeat = *repeat.and_modify(|count| *count += 1).or_insert(0);
            if self.names.is_empty() {
                ids.push(event_id(file_name, content, repeat));
            }
            for name in &self.names {
                ids.push(event_id(name, content, repeat));
                ids.extend(bundle.map(|[bundle, _]| event_id(name, bundle, 0)));
            }
            ids.push(content);
        }
        ids
    }
}
