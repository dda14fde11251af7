//! What the readers found in some records.

use smallvec::SmallVec;

use super::lists::{FactLists, redact};
use super::spans::Span;
use super::working_set::FACT_BYTES;
use crate::rows::{
    Candidates, HeldRow, Memory, Message, Run, Sighting, StoredText, ToolCall, WORST_RANK,
};
use crate::text::PRUNED;

#[derive(Default)]
pub struct Findings {
    pub sightings: Candidates<Sighting>,
    pub messages: Candidates<Message>,
    pub tool_calls: Candidates<ToolCall>,
    pub runs: Candidates<Run>,
    pub memory: Candidates<Memory>,
    pub spans: Vec<Span>,
    pub(crate) facts: FactLists,
}

impl Findings {
    /// About how much memory a fact takes by the end of its commit.
    pub const FACT_BYTES: usize = FACT_BYTES;

    /// About how much memory they take by the end of their commit.
    pub fn bytes(&self) -> usize {
        let facts: usize = self.facts.0.iter().map(|list| list.bytes()).sum();
        // A sighting's call is about as large as the sighting is, and a run's totals as the run.
        2 * self.sightings.bytes()
            + self.messages.bytes()
            + self.tool_calls.bytes()
            + 2 * self.runs.bytes()
            + self.memory.bytes()
            + self.spans.len() * Self::FACT_BYTES
            + facts
    }

    pub fn append(&mut self, mut other: Self) {
        self.take_conversation(&mut other);
        self.sightings.append(&mut other.sightings);
        self.runs.append(&mut other.runs);
        self.memory.append(&mut other.memory);
        self.spans.extend(other.spans);
    }

    /// Moves here all of `other` that has [rows of a conversation](Self::conversation_mut).
    pub fn take_conversation(&mut self, other: &mut Self) {
        self.messages.append(&mut other.messages);
        self.tool_calls.append(&mut other.tool_calls);
        self.facts.append(std::mem::take(&mut other.facts));
    }

    /// Its messages and tool calls, and those that wait inside its facts.
    pub fn conversation_mut(&mut self) -> impl Iterator<Item = HeldRow<'_>> {
        let messages = self.messages.rows_mut().map(HeldRow::Message);
        let tool_calls = self.tool_calls.rows_mut().map(HeldRow::ToolCall);
        let in_facts = self.facts.0.iter_mut().flat_map(|list| list.rows_mut());
        messages.chain(tool_calls).chain(in_facts)
    }

    /// The texts of those that can be long.
    pub fn texts_mut(&mut self) -> SmallVec<[StoredText<'_>; 4]> {
        let texts = self.conversation_mut().flat_map(HeldRow::texts);
        texts.filter(|text| text.own.is_some()).collect()
    }

    /// Says that so many `rows` of `documents` come before those that the texts quote.
    pub fn shift_quotes(&mut self, rows: u64) {
        for text in self.conversation_mut().flat_map(HeldRow::texts) {
            if let Some(row) = text.row {
                *row += rows as i64;
            }
        }
    }

    /// Takes the text out of the findings of one record, which has `skeleton`. A title stays if it `is_name`.
    pub fn prune(&mut self, skeleton: &str, is_name: impl Fn(&str) -> bool) {
        self.conversation_mut().for_each(HeldRow::prune);
        let mut texts: Vec<&mut Option<String>> = Vec::new();
        texts.extend(self.facts.0.iter_mut().flat_map(|list| list.texts_mut()));
        for run in self.runs.rows_mut() {
            if !run.title.as_deref().is_some_and(&is_name) {
                texts.push(&mut run.title);
            }
            texts.push(&mut run.error);
        }
        for text in texts.into_iter().flatten() {
            *text = PRUNED.into();
        }
        for memory in self.memory.rows_mut() {
            memory.body = skeleton.into();
        }
    }

    /// Replaces the credentials in all that calls depend on, for records that were not searched themselves.
    pub fn redact(&mut self) {
        self.sightings.rows_mut().for_each(redact);
        for span in &mut self.spans {
            // It is not stored, so it would not come back.
            let may_leave_trace = span.may_leave_trace;
            redact(span);
            span.may_leave_trace = may_leave_trace;
        }
        for list in &mut self.facts.0 {
            list.redact();
        }
    }

    /// Whether all its facts can be taken out of a store with the records of their keys and runs.
    pub fn is_separable(&self) -> bool {
        self.spans.iter().all(|span| !span.may_leave_trace)
            && self.facts.0.iter().all(|list| list.is_separable())
    }

    /// The entries of histories that its facts come from.
    pub fn history_entries(&self) -> impl Iterator<Item = &str> {
        self.facts.0.iter().flat_map(|list| list.history_entries())
    }

    /// Those whose rows hold text, in a form that changes nothing else of those rows.
    pub fn into_text_holders(mut self) -> Self {
        for run in self.runs.rows_mut() {
            run.labels = "{}".into();
            run.origin_rank = WORST_RANK;
            run.user = None;
        }
        for list in &mut self.facts.0 {
            list.keep_text_holders();
        }
        Self {
            messages: self.messages,
            tool_calls: self.tool_calls,
            runs: self.runs,
            memory: self.memory,
            facts: self.facts,
            ..Self::default()
        }
    }
}
