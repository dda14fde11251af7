//! What all rows from one record have in common, and the blank row of each table made from it.

use std::borrow::Cow;

use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use super::{Claim, Flags, Kind, Message, Presence, Run, Sighting, ToolCall, WORST_RANK};
use crate::id::Id;
use crate::text::{TITLE_BYTES, Text, clip};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stamp {
    pub doc_id: Id,
    pub key: Option<Text>,
    pub format: Text,
    pub labels: Text,
    pub run_id: Option<Text>,
    pub created_at: Option<Time>,
    pub position: i64,
    /// The model and the time were given at ingest, for records that have none.
    pub given_model: Option<Text>,
    pub time_is_given: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_labels: Option<Text>,
}

impl Stamp {
    /// So many messages of one record have positions of their own.
    pub(crate) const MESSAGES_PER_RECORD: i64 = 1 << 6;

    /// A sighting without counts, whose source is the format.
    #[inline(always)]
    pub(crate) fn sighting(&self, id: Id, model: Option<Text>) -> Sighting {
        let mut flags = Flags::NONE;
        flags.set(Flags::TIME_GIVEN, self.time_is_given);
        flags.set(
            Flags::MODEL_GIVEN,
            model.is_none() && self.given_model.is_some(),
        );
        Sighting {
            id,
            source: self.format.clone(),
            claim: if self.run_id.is_some() {
                Claim::Own
            } else {
                Claim::Unattached
            },
            claimed_at: self.created_at,
            doc_id: self.doc_id,
            key: self.key.clone(),
            format: self.format.clone(),
            labels: self.labels.clone(),
            run_id: self.run_id.clone(),
            created_at: self.created_at,
            model: model.or_else(|| self.given_model.clone()),
            flags,
            call: None,
            trust: Default::default(),
            weight: 0,
            traits: Default::default(),
            response_id: None,
            request_id: None,
            own_id: None,
            variant: None,
            link: None,
            ties: Default::default(),
            follows: None,
            ended_at: None,
            provider: None,
            input: None,
            output: None,
            cache_read: None,
            cache_write: None,
            cache_write_1h: None,
            reasoning: None,
            web_searches: None,
            service_tier: None,
            inference_geo: None,
            other_counts: None,
            reported_cost: None,
            duration_ms: None,
            status: None,
            error_kind: None,
            set_labels: self.set_labels.clone(),
            stop_reason: None,
            alias: None,
            origins: Default::default(),
        }
    }

    /// The `position` of the first message of this record, if that is as late as `time`.
    ///
    /// The millisecond orders the files of a run, and the place in its file the records of one millisecond. The last
    /// bits are for the messages of one record.
    pub(crate) fn position_at(&self, time: Option<Time>) -> i64 {
        const RECORDS: i64 = 1 << 14;
        match time {
            Some(time) => {
                let record = (time.0 / 1_000)
                    .saturating_mul(RECORDS)
                    .saturating_add(self.position % RECORDS);
                record.saturating_mul(Self::MESSAGES_PER_RECORD)
            }
            None => self.position * Self::MESSAGES_PER_RECORD,
        }
    }

    /// Its kind is that of plain text from `role`.
    pub fn message(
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
            position: self.position_at(self.created_at),
            kind: role.as_deref().map(Kind::from_role),
            role,
            content,
            sender: None,
            call_id: None,
            identity: None,
            claim: Claim::Own,
            sighting: None,
            content_row: None,
            content_quotes: Default::default(),
            origins: Default::default(),
        }
    }

    /// `identity` is needed unless `id` is strong.
    pub fn tool_call(
        &self,
        id: impl Into<String>,
        identity: Option<Id>,
        name: Option<Text>,
    ) -> ToolCall {
        ToolCall {
            tool_call_id: id.into(),
            doc_id: self.doc_id,
            key: self.key.clone(),
            format: self.format.clone(),
            labels: self.labels.clone(),
            run_id: self.run_id.clone(),
            created_at: self.created_at,
            name,
            identity,
            claim: if self.run_id.is_some() {
                Claim::Own
            } else {
                Claim::Unattached
            },
            ..ToolCall::default()
        }
    }

    /// A candidate that holds only the result of a tool call.
    pub fn tool_result(
        &self,
        id: impl Into<String>,
        identity: Option<Id>,
        is_error: Option<bool>,
    ) -> ToolCall {
        ToolCall {
            is_error,
            ended_at: self.created_at,
            result_doc_id: Some(self.doc_id),
            claim: Claim::ResultOnly,
            ..self.tool_call(id, identity, None)
        }
    }

    /// A candidate that says the run was under way at this record's time, and offers a title. The earliest title wins.
    pub fn run(&self, title: Option<&str>) -> Option<Run> {
        let order = self
            .created_at
            .map_or(WORST_RANK / 2 + self.position, |time| time.0);
        Some(Run {
            key: self.key.clone(),
            labels: self.labels.clone(),
            title: title.map(|title| clip(title, TITLE_BYTES).into()),
            started_at: self.created_at,
            ended_at: self.created_at,
            origin_rank: self.created_at.map_or(WORST_RANK - 1, |time| time.0),
            title_rank: if title.is_some() { order } else { WORST_RANK },
            presence: Presence::Always,
            ..Run::blank(
                self.format.clone(),
                self.run_id.clone()?,
                self.labels.clone(),
            )
        })
    }

    /// Merges [`Self::run`] into `run` without making it, if all that it adds is a later time. Returns whether it did.
    pub(crate) fn extend_run(&self, run: &mut Run, has_title: bool) -> bool {
        let Some(time) = self.created_at else {
            return false;
        };
        let adds_only_time = Some(&run.run_id) == self.run_id.as_ref()
            && (&run.format, &run.key, &run.labels) == (&self.format, &self.key, &self.labels)
            && run.presence == Presence::Always
            && run.origin_rank <= time.0
            && run.started_at.is_some_and(|start| start <= time)
            && (!has_title || (run.title.is_some() && run.title_rank < time.0));
        if adds_only_time {
            run.ended_at = run.ended_at.max(self.created_at);
        }
        adds_only_time
    }

    /// The rank by which the latest status wins. It goes by the order of messages.
    pub(crate) fn latest_first(&self) -> i64 {
        self.position_at(self.created_at).saturating_neg()
    }
}
