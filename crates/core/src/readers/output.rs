//! Where a reader puts what it finds in a record.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::Tokens;
use crate::id::Id;
use crate::schema::{
    Call, Document, Fact, Flags, Memory, Message, Rows, Run, ToolCall, WORST_RANK,
};
use crate::settings::Settings;
use crate::text::{Text, clip};
use crate::time::Time;
use runlake_models::json::{Json, minify};

pub(super) const TITLE_BYTES: usize = 200;
pub(super) const SUMMARY_BYTES: usize = 500;
/// How much of a tool's arguments or result a message shows.
pub(super) const PREVIEW_BYTES: usize = 200;
/// A chat message has no title or summary of its own, and a short start of it does for each.
const CHAT_TITLE_BYTES: usize = 56;
pub(super) const CHAT_SUMMARY_BYTES: usize = 160;

/// What the user said of the records at ingest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Given {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Text>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
}

impl Given {
    /// The value of the `given` column.
    pub fn text(&self) -> Option<Text> {
        serde_json::to_string(self)
            .ok()
            .filter(|_| *self != Self::default())
            .map(Text::from)
    }
}

/// How a record arrived: all that `documents` holds besides what is derived from the body.
#[derive(Clone, Default)]
pub struct Arrival {
    pub doc_id: Id,
    pub ingested_at: Time,
    pub source: Text,
    pub position: i64,
    pub log: Text,
    pub context: Option<Text>,
    pub given: Option<Text>,
}

/// Which tables are built.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wanted {
    Everything,
    /// `usage` alone.
    Calls,
}

/// What a reader says of a record as a whole.
#[derive(Default)]
pub struct Head<'a> {
    pub(super) key: Option<Cow<'a, str>>,
    pub(super) run_id: Option<Cow<'a, str>>,
    pub(super) record_type: Option<Cow<'a, str>>,
    pub(super) created_at: Option<Time>,
    /// Labels that the format offers.
    pub(super) labels: [Option<(&'static str, Cow<'a, str>)>; 2],
}

/// What every row from one record has in common.
#[derive(Clone, Default)]
pub struct Stamp {
    pub(super) doc_id: Id,
    pub(super) key: Option<Text>,
    pub(super) format: Text,
    pub(super) labels: Text,
    pub(super) run_id: Option<Text>,
    pub(super) created_at: Option<Time>,
    pub(super) position: i64,
    given_model: Option<Text>,
    flags: Flags,
}

impl Stamp {
    pub(super) fn of(fact: &Fact) -> Self {
        let Fact {
            doc_id,
            key,
            format,
            labels,
            run_id,
            created_at,
            given_model,
            flags,
            ..
        } = fact.clone();
        Self {
            doc_id,
            key,
            format,
            labels,
            run_id,
            created_at,
            position: 0,
            given_model,
            flags,
        }
    }

    pub(super) fn call(
        &self,
        call_id: impl Into<String>,
        model: Option<Text>,
        tokens: Tokens,
    ) -> Call {
        let mut flags = tokens.flags;
        flags.copy(Flags::TIME_GIVEN, self.flags);
        flags.set(
            Flags::MODEL_GIVEN,
            model.is_none() && self.given_model.is_some(),
        );
        Call {
            call_id: call_id.into(),
            doc_id: self.doc_id,
            key: self.key.clone(),
            format: self.format.clone(),
            labels: self.labels.clone(),
            run_id: self.run_id.clone(),
            created_at: self.created_at,
            provider: None,
            model: model.or_else(|| self.given_model.clone()),
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cache_read_tokens: tokens.cache_read,
            cache_write_tokens: tokens.cache_write,
            cache_write_1h_tokens: tokens.cache_write_1h,
            reasoning_tokens: tokens.reasoning,
            total_tokens: tokens.total(),
            web_searches: None,
            service_tier: None,
            cost_usd: None,
            reported_cost_usd: None,
            price_source: None,
            flags,
            weight: 0,
            // A copy that names no run has the weakest claim.
            credit_rank: if self.run_id.is_some() { 0 } else { WORST_RANK },
            credit_time: self.created_at,
        }
    }

    pub(super) fn message(
        &self,
        id: Option<Cow<str>>,
        role: Option<Text>,
        content: Option<String>,
    ) -> Message {
        Message {
            message_id: id.map_or_else(|| self.doc_id.to_string(), Cow::into_owned),
            doc_id: self.doc_id,
            key: self.key.clone(),
            format: self.format.clone(),
            labels: self.labels.clone(),
            run_id: self.run_id.clone(),
            created_at: self.created_at,
            position: self.position,
            role,
            sender: None,
            content,
            scope: None,
            rank: 0,
        }
    }

    pub(super) fn tool_call(&self, id: impl Into<String>, name: Option<Text>) -> ToolCall {
        ToolCall {
            tool_call_id: id.into(),
            doc_id: self.doc_id,
            key: self.key.clone(),
            format: self.format.clone(),
            labels: self.labels.clone(),
            run_id: self.run_id.clone(),
            created_at: self.created_at,
            name,
            is_error: None,
            duration_ms: None,
            ended_at: None,
            result_doc_id: None,
            scope: None,
            rank: 0,
        }
    }

    pub(super) fn tool_result(
        &self,
        id: impl Into<String>,
        name: Option<Text>,
        is_error: Option<bool>,
    ) -> ToolCall {
        let ended_at = self.created_at;
        let result_doc_id = Some(self.doc_id);
        ToolCall {
            is_error,
            ended_at,
            result_doc_id,
            rank: ToolCall::RESULT_ONLY,
            ..self.tool_call(id, name)
        }
    }

    /// A candidate that says the run was under way at this record's time, and offers a title.
    /// The earliest title wins, and the latest status.
    pub(super) fn run(&self, title: Option<&str>) -> Option<Run> {
        let order = self
            .created_at
            .map_or(WORST_RANK / 2 + self.position, |time| time.0);
        Some(Run {
            run_id: self.run_id.clone()?,
            key: self.key.clone(),
            format: self.format.clone(),
            labels: self.labels.clone(),
            title: title.map(|title| clip(title, TITLE_BYTES).into()),
            status: None,
            error: None,
            started_at: self.created_at,
            ended_at: self.created_at,
            calls: 0,
            total_tokens: None,
            cost_usd: None,
            uncounted_calls: 0,
            unpriced_calls: 0,
            origin_rank: self.created_at.map_or(WORST_RANK - 1, |time| time.0),
            title_rank: if title.is_some() { order } else { WORST_RANK },
            status_rank: self.created_at.map_or(WORST_RANK, |time| -time.0),
        })
    }
}

/// Collects the documents and rows of many records, one record at a time.
pub struct Output<'a, 's> {
    pub documents: Vec<Document<'a>>,
    pub rows: Rows,
    pub(super) settings: &'s Settings,
    wanted: Wanted,
    shared: HashSet<Text>,
    given: (Option<Text>, Given),
    /// The labels that the last record was offered, which `stamp` still holds as JSON.
    offered: [Option<(&'static str, Cow<'a, str>)>; 2],
    // The rest is about the record being read.
    record: Json<'a>,
    pub(super) arrival: Arrival,
    pub(super) stamp: Stamp,
    record_type: Option<Text>,
    title: Option<Cow<'a, str>>,
    summary: Option<Cow<'a, str>>,
    facts: i64,
}

impl<'a, 's> Output<'a, 's> {
    pub fn new(settings: &'s Settings, wanted: Wanted) -> Self {
        Self {
            documents: Vec::new(),
            rows: Rows::default(),
            settings,
            wanted,
            shared: HashSet::default(),
            given: Default::default(),
            offered: Default::default(),
            record: Json::default(),
            arrival: Arrival::default(),
            stamp: Stamp::default(),
            record_type: None,
            title: None,
            summary: None,
            facts: 0,
        }
    }

    /// Turns to the next record.
    pub fn begin(&mut self, record: Json<'a>, format: &str, arrival: Arrival) {
        if arrival.given != self.given.0 {
            let given = arrival
                .given
                .as_deref()
                .and_then(|given| serde_json::from_str(given).ok());
            self.given = (arrival.given.clone(), given.unwrap_or_default());
            self.stamp = Stamp {
                given_model: self.given.1.model.clone(),
                ..Stamp::default()
            };
        }
        if &*self.stamp.format != format {
            self.stamp.format = format.into();
        }
        self.stamp.doc_id = arrival.doc_id;
        self.stamp.position = arrival.position;
        self.record = record;
        self.arrival = arrival;
        self.facts = 0;
    }

    /// Adds the record's row of `documents`. `custom_type` is the user's own name for its type.
    pub fn end(&mut self, body: &'a str, raw: Option<&'a str>, custom_type: Option<&str>) {
        if !self.wants_text() {
            return;
        }
        let record_type = custom_type
            .map(|name| self.share(name))
            .or(self.record_type.take());
        let Arrival {
            doc_id,
            ingested_at,
            source,
            position,
            log,
            context,
            given,
        } = std::mem::take(&mut self.arrival);
        let gist = || minify(body, CHAT_SUMMARY_BYTES);
        let bounded = |text: Cow<'a, str>, limit| {
            if text.len() > limit {
                clip(&text, limit).into_owned().into()
            } else {
                text
            }
        };
        let title = self
            .title
            .take()
            .or_else(|| Some(record_type.as_deref()?.to_owned().into()));
        self.documents.push(Document {
            doc_id,
            key: self.stamp.key.clone(),
            format: self.stamp.format.clone(),
            labels: self.stamp.labels.clone(),
            run_id: self.stamp.run_id.clone(),
            title: bounded(
                title.unwrap_or_else(|| clip(&gist(), CHAT_TITLE_BYTES).into_owned().into()),
                TITLE_BYTES,
            ),
            summary: self.summary.take().map_or_else(
                || bounded(gist().into(), CHAT_SUMMARY_BYTES),
                |text| bounded(text, SUMMARY_BYTES),
            ),
            record_type,
            created_at: self.stamp.created_at,
            ingested_at,
            source,
            position,
            log,
            context,
            given,
            body: body.into(),
            raw: raw.map(Cow::from),
        });
    }

    /// Whether anything but calls is wanted. If not, a reader may skip the rest.
    pub(super) fn wants_text(&self) -> bool {
        self.wanted == Wanted::Everything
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

    /// Sets what all rows of the record share. A reader calls this first.
    pub(super) fn head(&mut self, head: Head<'_>) {
        let key = self.given.1.key.clone();
        for (slot, text) in [
            (&mut self.stamp.key, key.as_deref().or(head.key.as_deref())),
            (&mut self.stamp.run_id, head.run_id.as_deref()),
        ] {
            if slot.as_deref() != text {
                *slot = text.map(Text::from);
            }
        }
        self.record_type = head
            .record_type
            .filter(|_| self.wants_text())
            .map(|name| self.share(&clip(&name, TITLE_BYTES)));
        self.stamp.created_at = head.created_at.or(self.given.1.time);
        self.stamp.flags.set(
            Flags::TIME_GIVEN,
            head.created_at.is_none() && self.given.1.time.is_some(),
        );
        if self.stamp.labels.is_empty()
            || head.labels != self.offered
            || !self.settings.labels.is_empty()
        {
            self.offered = head
                .labels
                .map(|label| label.map(|(name, value)| (name, value.into_owned().into())));
            let offered = self
                .offered
                .iter()
                .flatten()
                .map(|(name, value)| (*name, Cow::from(&**value)));
            let pointed = self.settings.labels.iter().filter_map(|(name, pointer)| {
                Some((&**name, self.record.pointer(pointer).text()?))
            });
            let given = self
                .given
                .1
                .labels
                .iter()
                .map(|(name, value)| (&**name, value.into()));
            let labels: BTreeMap<&str, Cow<str>> = offered.chain(pointed).chain(given).collect();
            self.stamp.labels = self.share(&serde_json::to_string(&labels).unwrap_or_default());
        }
    }

    /// Sets the title and summary. Where there is none, the type and the start of the record stand in.
    pub(super) fn describe(&mut self, title: Option<Cow<'a, str>>, summary: Option<Cow<'a, str>>) {
        self.title = title;
        self.summary = summary;
    }

    /// Describes the record as one message of a chat.
    pub(super) fn describe_chat(&mut self, speaker: &str, text: Option<&str>) {
        let text = text.map(str::trim_start).filter(|text| !text.is_empty());
        let title = text.map_or_else(
            || speaker.into(),
            |text| [speaker, ": ", &clip(text, CHAT_TITLE_BYTES)].concat(),
        );
        self.describe(
            Some(title.into()),
            text.map(|text| clip(text, CHAT_SUMMARY_BYTES).into_owned().into()),
        );
    }

    /// Emits the record as a message and describes it so.
    pub(super) fn chat(
        &mut self,
        id: Option<Cow<str>>,
        role: &str,
        content: Option<String>,
        rank: i64,
    ) {
        self.describe_chat(role, content.as_deref());
        let role = Some(self.share(role));
        self.rows.messages.add(Message {
            rank,
            ..self.stamp.message(id, role, content)
        });
    }

    /// Emits [`Stamp::run`].
    pub(super) fn run(&mut self, title: Option<&str>) {
        if let Some(run) = self.stamp.run(title) {
            self.rows.runs.add(run);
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
        let key = self.log_key();
        let record_type = self.share(record_type);
        let body = self.record.raw().into();
        self.rows.memory.add(Memory {
            key,
            record_type,
            doc_id,
            created_at: self.stamp.created_at,
            body,
            ingested_at,
            position,
        });
    }

    /// Emits a fact for [`Format::resolve`](super::Format::resolve), which sees it with all others in `scope` and `link`.
    pub(super) fn fact(&mut self, scope: &str, link: Option<&str>, payload: &impl Serialize) {
        let Stamp {
            doc_id,
            key,
            format,
            labels,
            run_id,
            created_at,
            given_model,
            flags,
            ..
        } = self.stamp.clone();
        let scope = Id::of(&*format).and(scope);
        let link = link.map(|link| Id::of(&*format).and(link));
        let number = self.facts;
        let payload = serde_json::to_string(payload).unwrap_or_default();
        self.facts += 1;
        self.rows.facts.add(Fact {
            scope,
            link,
            doc_id,
            number,
            key,
            format,
            labels,
            run_id,
            created_at,
            given_model,
            flags,
            payload,
        });
    }
}

/// Each fact's stamp and payload.
pub(super) fn payloads<P: serde::de::DeserializeOwned>(facts: &[&Fact]) -> Vec<(Stamp, P)> {
    facts
        .iter()
        .filter_map(|fact| Some((Stamp::of(fact), serde_json::from_str(&fact.payload).ok()?)))
        .collect()
}

/// The start of a tool's arguments or result.
pub(super) fn preview(value: Json) -> Option<String> {
    Some(clip(&value.text_prefix(PREVIEW_BYTES)?, PREVIEW_BYTES).into())
}

/// A tool call as a message shows it.
pub(super) fn invocation(name: Json, arguments: Json) -> String {
    [
        &name.name().unwrap_or_default(),
        "(",
        &preview(arguments).unwrap_or_default(),
        ")",
    ]
    .concat()
}

/// The pieces of one message, a line apart.
pub(super) fn joined<S: Into<String> + AsRef<str>>(
    mut pieces: impl Iterator<Item = S>,
) -> Option<String> {
    let first: String = pieces.next()?.into();
    Some(pieces.fold(first, |text, piece| text + "\n" + piece.as_ref()))
}
