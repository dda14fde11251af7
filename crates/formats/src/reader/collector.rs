//! Running the readers over records, and collecting their documents and findings.

use std::borrow::Cow;

use foldhash::HashSet;
use runlake_json::json::{Json, readable};
use runlake_json::redact::RULES_VERSION;
use runlake_models::TypeOverride;

use super::arrival::{Arrival, Given};

use super::excerpt::{CHAT_SUMMARY_BYTES, CHAT_TITLE_BYTES};
use super::format::{Format, begin_accounting};
use super::log_state::RecordContext;
use super::needs::Needs;
use super::output::{Current, Output, ReaderSettings};
use super::residue::Residue;
use super::stats::{Unread, note};
use super::wrapped_ids;
use crate::rows::Document;
use crate::text::{PRUNED, Text, clip};

/// A record whose format is known.
pub struct Recognised<'a> {
    pub format: &'static dyn Format,
    /// The user's own type that it is of.
    pub custom_type: Option<&'a TypeOverride>,
    /// What its reader sees.
    pub json: Json<'a>,
    /// The values of the `body` and `raw` columns.
    pub body: &'a str,
    pub raw: Option<&'a str>,
}

pub struct Collector<'a> {
    /// One for each record, if documents are wanted.
    pub documents: Vec<Document<'a>>,
    /// The length of an end of the last one's body that many records share.
    pub shared_end: usize,
    pub output: Output<'a>,
    /// The text that `output.given` was parsed from. Most records have that of the one before.
    given_text: Option<Text>,
}

impl<'a> Collector<'a> {
    pub fn new(settings: ReaderSettings<'a>, needs: Needs) -> Self {
        Self {
            documents: Vec::new(),
            shared_end: 0,
            output: Output::new(settings, needs),
            given_text: None,
        }
    }

    #[inline]
    pub fn read(&mut self, record: &Recognised<'a>, arrival: Arrival) {
        self.output.arrival = arrival;
        self.read_arrived(record);
    }

    fn read_arrived(&mut self, record: &Recognised<'a>) {
        self.turn_to(record);
        if self.output.arrival.pruned_at.is_some() {
            self.read_pruned(record);
        } else {
            record.format.read(record.json, &mut self.output);
            self.output.close_accounts(record.json);
        }
        self.count(record);
        if self.output.needs.documents {
            self.add_document(record);
        }
    }

    /// Reads a record that is about to be pruned, as the first of this collector. Returns the value of its `residue`
    /// column, and the ids and names that its skeleton must keep, in lower case.
    pub fn read_to_prune(
        &mut self,
        record: &Recognised<'a>,
        arrival: Arrival,
    ) -> (Option<Text>, HashSet<String>) {
        self.output.residue = Residue::Recording {
            values: Default::default(),
            names: Vec::new(),
        };
        self.read(record, arrival);
        let output = &mut self.output;
        let Residue::Recording { values, names } = std::mem::take(&mut output.residue) else {
            // It was pruned before, and has its residue.
            return Default::default();
        };
        let found = &output.found;
        let mut all: Vec<&str> = names.iter().map(String::as_str).collect();
        all.extend(output.interned.iter().map(|name| &**name));
        all.extend(output.stamp.key.as_deref());
        all.extend(output.stamp.run_id.as_deref());
        for (_, sighting) in found.sightings.iter() {
            all.extend(sighting.response_id.as_deref());
            all.extend(sighting.request_id.as_deref());
        }
        all.extend(found.tool_calls.iter().map(|(_, call)| &*call.tool_call_id));
        all.extend(
            found
                .messages
                .iter()
                .map(|(_, message)| &*message.message_id),
        );
        let residue = if values.is_empty() {
            None
        } else {
            serde_json::to_string(&values).ok().map(Text::from)
        };
        (residue, all.into_iter().map(str::to_lowercase).collect())
    }

    fn turn_to(&mut self, record: &Recognised<'a>) {
        let output = &mut self.output;
        let arrival = &output.arrival;
        if arrival.given != self.given_text {
            self.given_text = arrival.given.clone();
            output.given = Given::parse(arrival.given.as_deref());
            output.stamp.given_model = output.given.model.clone();
            output.stamp.set_labels = if output.given.set.is_empty() {
                None
            } else {
                serde_json::to_string(&output.given.set)
                    .ok()
                    .map(Text::from)
            };
            output.labels = Default::default();
        }
        output.stamp.doc_id = arrival.doc_id;
        output.stamp.position = arrival.position;
        output.record = Current {
            json: record.json,
            custom_type: record.custom_type,
            format: record.format.name(),
            ..Current::default()
        };
        begin_accounting(record.format, record.json, output);
    }

    /// A skeleton's placeholders must not reach rows as if they were text, so its findings are collected apart.
    fn read_pruned(&mut self, record: &Recognised<'a>) {
        let output = &mut self.output;
        output.residue = Residue::replaying(output.arrival.residue.as_deref());
        let earlier = std::mem::take(&mut output.found);
        record.format.read(record.json, output);
        output.close_accounts(record.json);
        let mut own = std::mem::replace(&mut output.found, earlier);
        own.prune(record.body, |title| !title.contains(PRUNED));
        output.found.append(own);
        output.describe(Some(PRUNED.into()), Some(PRUNED.into()));
        output.stats.has_pruned = true;
        output.residue = Residue::NotNeeded;
    }

    /// Adds the record to the statistics, as unread too if it has counts that its reader did not take.
    fn count(&mut self, record: &Recognised) {
        let Output {
            stats,
            stamp,
            arrival,
            ledger,
            ..
        } = &mut self.output;
        match stats.records.get_mut(&stamp.format) {
            Some(records) => *records += 1,
            None => stats.records.extend([(stamp.format.clone(), 1)]),
        }
        stats.unscanned += u64::from(arrival.credential_rules < Some(RULES_VERSION));
        if let Some(custom) = record.custom_type {
            note(&mut stats.used_types, &custom.name);
        }

        if let Some(field) = ledger.unread.take()
            && wrapped_ids::request_of_body(&arrival.source).is_none()
        {
            stats.unread += 1;
            stats.first_unread.get_or_insert_with(|| Unread {
                source: arrival.source.to_string(),
                position: arrival.position,
                field,
            });
        }
    }

    fn add_document(&mut self, record: &Recognised<'a>) {
        let Current {
            record_type,
            title,
            summary,
            shared_end,
            ..
        } = std::mem::take(&mut self.output.record);
        self.shared_end = shared_end;
        let record_type = match record.custom_type {
            Some(custom) => Some(self.output.intern(&custom.name)),
            None => record_type,
        };
        let body = record.body;
        let gist = |limit| clip(&readable(body, limit), limit).into_owned();
        let title = title.or_else(|| Some(record_type.as_deref()?.into()));
        let Arrival {
            doc_id,
            ingested_at,
            source,
            position,
            log,
            context,
            follows,
            given,
            pruned_at,
            residue,
            credential_rules,
        } = std::mem::take(&mut self.output.arrival);
        let stamp = &self.output.stamp;
        self.documents.push(Document {
            doc_id,
            key: stamp.key.clone(),
            format: stamp.format.clone(),
            labels: stamp.labels.clone(),
            run_id: stamp.run_id.clone(),
            title: title.unwrap_or_else(|| gist(CHAT_TITLE_BYTES)).into(),
            summary: summary.unwrap_or_else(|| gist(CHAT_SUMMARY_BYTES)).into(),
            record_type,
            created_at: stamp.created_at,
            ingested_at,
            source,
            position,
            log,
            context: context.and_then(RecordContext::into_stored),
            follows,
            given,
            body: body.into(),
            raw: record.raw.map(Cow::from),
            pruned_at,
            residue,
            credential_rules,
            title_quotes: Default::default(),
            summary_quotes: Default::default(),
        });
    }
}
