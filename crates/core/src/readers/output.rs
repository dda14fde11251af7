//! Where a reader puts what it finds in a record.

use std::any::Any;
use std::borrow::Cow;
use std::rc::Rc;

use foldhash::HashSet;
use runlake_json::json::{Json, readable};
use runlake_json::redact::RULES_VERSION;
use serde::de::DeserializeOwned;

use super::excerpt::{CHAT_SUMMARY_BYTES, CHAT_TITLE_BYTES, result_text};
use super::residue::Residue;
use super::tally::note;
use super::{Arrival, Carried, Generic, Given, Reader, Tally, Unread, otlp, unread, wrapped_ids};
use crate::id::{Id, is_strong};
use crate::resolve::{Findings, Stamp, Wanted};
use crate::schema::{Document, Memory, Message, ToolCall};
use crate::settings::Settings;
use crate::store::Row;
use crate::text::{PRUNED, SUMMARY_BYTES, TITLE_BYTES, Text, clip, clipped};
use crate::time::Time;

/// What a reader says of a record as a whole.
#[derive(Default)]
pub(crate) struct Head<'a> {
    /// In place of the reader's name.
    pub(super) format: Option<&'static str>,
    pub(super) key: Option<Cow<'a, str>>,
    pub(super) run_id: Option<Cow<'a, str>>,
    pub(super) record_type: Option<Cow<'a, str>>,
    pub(super) created_at: Option<Time>,
    /// The labels that the format offers.
    pub(super) labels: &'a [(&'a str, Option<&'a str>)],
}

/// The whole of a tool call's arguments and result, as far as one record has them.
pub(crate) struct ToolText {
    /// The id of the row in `tool_calls`.
    pub(crate) call: Id,
    pub(crate) arguments: Option<String>,
    pub(crate) result: Option<String>,
}

/// What is known of the record being read.
#[derive(Default)]
struct Current<'a> {
    json: Json<'a>,
    reader: &'static str,
    record_type: Option<Text>,
    title: Option<String>,
    summary: Option<String>,
    tail: Option<Text>,
    /// A reader took its token counts, or knows them to be repeats.
    is_counted: bool,
    /// If it is pruned, the findings of the records before it, which are kept apart from its own.
    earlier: Option<Box<Findings>>,
}

/// Collects the documents and findings of many records, one record at a time.
pub(crate) struct Output<'a> {
    pub(crate) documents: Vec<Document<'a>>,
    pub(crate) found: Findings,
    pub(crate) tally: Tally,
    pub(super) settings: &'a Settings,
    pub(super) arrival: Arrival,
    pub(super) stamp: Stamp,
    pub(super) residue: Residue,
    pub(super) shared: HashSet<Text>,
    wanted: Wanted,
    pub(super) given: (Option<Text>, Given),
    /// The labels that the last record was offered, which `stamp` still holds as JSON.
    pub(super) offered: Option<Vec<(String, String)>>,
    /// Those of its labels that it hands down to the spans below it.
    pub(super) handed_labels: Option<Text>,
    /// Is filled if it is there.
    pub(crate) tool_texts: Option<Vec<ToolText>>,
    pub(super) last_resource: Option<Rc<otlp::Resource>>,
    current: Current<'a>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(settings: &'a Settings, wanted: Wanted) -> Self {
        Self {
            documents: Vec::new(),
            found: Findings::default(),
            tally: Tally::default(),
            settings,
            arrival: Arrival::default(),
            stamp: Stamp::default(),
            residue: Residue::default(),
            shared: HashSet::default(),
            wanted,
            given: Default::default(),
            offered: None,
            handed_labels: None,
            tool_texts: None,
            last_resource: None,
            current: Current::default(),
        }
    }

    /// Turns to the next record.
    pub(crate) fn begin(&mut self, json: Json<'a>, reader: &'static str, arrival: Arrival) {
        if arrival.given != self.given.0 {
            self.given = (
                arrival.given.clone(),
                Given::parse(arrival.given.as_deref()),
            );
            self.stamp.given_model = self.given.1.model.clone();
            let set = Some(&self.given.1.set).filter(|set| !set.is_empty());
            self.stamp.set_labels = set
                .and_then(|set| serde_json::to_string(set).ok())
                .map(Text::from);
            self.offered = None;
        }
        self.stamp.doc_id = arrival.doc_id;
        self.stamp.position = arrival.position;
        let mut earlier = None;
        if arrival.pruned_at.is_some() {
            self.residue = Residue::noted(arrival.residue.as_deref());
            earlier = Some(Box::new(std::mem::take(&mut self.found)));
        }
        self.arrival = arrival;
        self.current = Current {
            json,
            reader,
            earlier,
            ..Current::default()
        };
    }

    /// Adds the record's row of `documents`. `custom_type` is the user's own name for its type.
    pub(crate) fn end(&mut self, body: &'a str, raw: Option<&'a str>, custom_type: Option<&str>) {
        self.count_record(custom_type);
        if let Some(earlier) = self.current.earlier.take() {
            let mut own = std::mem::replace(&mut self.found, *earlier);
            own.prune(body, |title| !title.contains(PRUNED));
            self.found.append(own);
            self.describe(Some(PRUNED.into()), Some(PRUNED.into()));
            self.tally.has_pruned = true;
            self.residue = Residue::NotNeeded;
        }
        if !self.wants_text() {
            return;
        }
        let Current {
            record_type,
            title,
            summary,
            tail,
            ..
        } = std::mem::take(&mut self.current);
        let record_type = custom_type.map(|name| self.share(name)).or(record_type);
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
        } = std::mem::take(&mut self.arrival);
        self.documents.push(Document {
            doc_id,
            key: self.stamp.key.clone(),
            format: self.stamp.format.clone(),
            labels: self.stamp.labels.clone(),
            run_id: self.stamp.run_id.clone(),
            title: title.unwrap_or_else(|| gist(CHAT_TITLE_BYTES)).into(),
            summary: summary.unwrap_or_else(|| gist(CHAT_SUMMARY_BYTES)).into(),
            record_type,
            created_at: self.stamp.created_at,
            ingested_at,
            source,
            position,
            log,
            context: context.and_then(Carried::into_stored),
            follows,
            given,
            body: body.into(),
            raw: raw.map(Cow::from),
            pruned_at,
            residue,
            credential_rules,
            texts: None,
            holes: None,
            tail,
        });
    }

    fn count_record(&mut self, custom_type: Option<&str>) {
        match self.tally.records.get_mut(&self.stamp.format) {
            Some(records) => *records += 1,
            None => self.tally.records.extend([(self.stamp.format.clone(), 1)]),
        }
        self.tally.unscanned += u64::from(self.arrival.credential_rules < Some(RULES_VERSION));
        if let Some(name) = custom_type {
            note(&mut self.tally.used_types, name);
        }
        if !self.current.is_counted
            && wrapped_ids::request_of_body(&self.arrival.source).is_none()
            && let Some(field) = unread::find(self.current.json, self.telemetry_resource())
        {
            self.tally.unread += 1;
            let Arrival {
                source, position, ..
            } = &self.arrival;
            self.tally.first_unread.get_or_insert_with(|| Unread {
                source: source.to_string(),
                position: *position,
                field,
            });
        }
    }

    /// The resource of a span or event, which describes a process and none of its calls.
    fn telemetry_resource(&self) -> Json<'a> {
        if self.current.reader == otlp::Otlp.name() {
            self.current.json.get(otlp::RESOURCE)
        } else {
            Json::default()
        }
    }

    /// Whether anything but calls is wanted. If not, a reader may skip the rest.
    pub(super) fn wants_text(&self) -> bool {
        self.wanted.has_documents()
    }

    /// Whether messages, tool calls and runs are wanted. If not, a reader need only describe the record.
    pub(super) fn wants_rows(&self) -> bool {
        self.wanted == Wanted::Everything
    }

    /// The context that the reader's `follow` gave the record.
    pub(super) fn context<C: Any + Clone + DeserializeOwned + Default>(&self) -> C {
        self.arrival
            .context
            .as_ref()
            .and_then(Carried::value)
            .unwrap_or_default()
    }

    /// The same for a reader whose contexts are not JSON.
    pub(super) fn context_text(&self) -> Option<Text> {
        self.arrival.context.clone()?.into_stored()
    }

    /// The key of a record that names none: the one given, or else its log's.
    pub(super) fn log_key(&self) -> Text {
        self.given
            .1
            .key
            .clone()
            .unwrap_or_else(|| self.arrival.log.clone())
    }

    /// One allocation for all equal names.
    pub(super) fn share(&mut self, text: &str) -> Text {
        self.shared.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.shared.insert(text.clone());
            text
        })
    }

    pub(super) fn name(&mut self, value: Json) -> Option<Text> {
        Some(self.share(&value.name()?))
    }

    /// Sets what all rows of the record share.
    pub(super) fn head(&mut self, head: Head) {
        fn set(slot: &mut Option<Text>, text: Option<&str>) {
            if slot.as_deref() != text {
                *slot = text.map(Text::from);
            }
        }
        let format = head.format.unwrap_or(self.current.reader);
        if &*self.stamp.format != format {
            self.stamp.format = self.share(format);
        }
        set(
            &mut self.stamp.key,
            self.given.1.key.as_deref().or(head.key.as_deref()),
        );
        set(&mut self.stamp.run_id, head.run_id.as_deref());
        let record_type = head.record_type.filter(|_| self.wants_text());
        self.current.record_type = record_type.map(|name| self.share(&clip(&name, TITLE_BYTES)));
        self.stamp.created_at = head.created_at.or(self.given.1.time);
        self.stamp.time_is_given = head.created_at.is_none() && self.given.1.time.is_some();
        self.label(self.current.json, head.labels);
    }

    /// Sets the title and summary. Where there is none, the type and the start of the record stand in.
    pub(super) fn describe(&mut self, title: Option<Cow<str>>, summary: Option<Cow<str>>) {
        let bounded = |text: Cow<str>, limit| -> String {
            if text.len() > limit {
                clip(&text, limit).into_owned()
            } else {
                text.into_owned()
            }
        };
        self.current.title = title.map(|title| bounded(title, TITLE_BYTES));
        self.current.summary = summary.map(|summary| bounded(summary, SUMMARY_BYTES));
    }

    /// Says that the record ends in `tail`, as many others do.
    pub(super) fn share_tail(&mut self, tail: Text) {
        self.current.tail = Some(tail);
    }

    /// Describes the record as one message of a chat.
    pub(super) fn describe_chat(&mut self, speaker: &str, text: Option<&str>) {
        let text = text.map(str::trim_start).filter(|text| !text.is_empty());
        let title = text.map_or_else(
            || speaker.into(),
            |text| {
                let (start, ellipsis) = clipped(text, CHAT_TITLE_BYTES);
                [speaker, ": ", start, ellipsis].concat()
            },
        );
        self.describe(
            Some(title.into()),
            text.map(|text| clip(text, CHAT_SUMMARY_BYTES)),
        );
    }

    /// Emits the record as a message and describes it so.
    pub(super) fn chat(&mut self, id: Option<Cow<str>>, role: &str, content: Option<String>) {
        self.describe_chat(role, content.as_deref());
        if !self.wants_rows() {
            return;
        }
        let role = Some(self.share(role));
        let identity = id
            .as_deref()
            .filter(|id| !is_strong(id))
            .map(|_| self.stamp.doc_id);
        self.found.messages.add(Message {
            identity,
            ..self.stamp.message(id, role, content)
        });
    }

    /// Emits [`Stamp::run`].
    pub(super) fn run(&mut self, title: Option<&str>) {
        let last = self.found.runs.last_mut();
        if last.is_some_and(|last| self.stamp.extend_run(last, title.is_some())) {
            return;
        }
        if let Some(run) = self.stamp.run(title) {
            self.found.runs.add(run);
        }
    }

    /// Offers the record as the current one of its key and type.
    pub(super) fn memory(&mut self, record_type: &str) {
        let Arrival {
            doc_id,
            ingested_at,
            position,
            ..
        } = self.arrival;
        let memory = Memory {
            key: self.log_key(),
            record_type: self.share(record_type),
            doc_id,
            created_at: self.stamp.created_at,
            body: self.current.json.raw().into(),
            ingested_at,
            position,
        };
        self.found.memory.add(memory);
    }

    /// The record as it arrived.
    pub(super) fn record(&self) -> Json<'a> {
        self.current.json
    }

    /// Reads a record that only looked like this reader's.
    pub(super) fn read_as_json(&mut self, record: Json) {
        self.current.reader = Generic.name();
        Generic.read(record, self);
    }

    /// Emits a tool's call, its result or both, and returns the id of the row.
    pub(super) fn tool(&mut self, mut call: ToolCall, arguments: Json, result: Json) -> Id {
        call.measure();
        self.note_tool(&call, arguments, result);
        let id = call.id();
        if self.wants_rows() {
            self.found.tool_calls.add(call);
        }
        id
    }

    pub(super) fn note_tool(&mut self, call: &ToolCall, arguments: Json, result: Json) {
        if let Some(texts) = &mut self.tool_texts {
            texts.push(ToolText {
                call: call.id(),
                arguments: arguments.text().map(Cow::into_owned),
                result: result_text(result, usize::MAX),
            });
        }
    }

    /// Says that whatever counts the record holds are accounted for, so that it is not reported as unread.
    pub(super) fn account_for_counts(&mut self) {
        self.current.is_counted = true;
    }
}
