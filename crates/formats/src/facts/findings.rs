//! What the readers found in some records.

use super::lists::{FactLists, redact};
use super::spans::Span;
use crate::rows::{Candidates, Memory, Message, Run, Sighting, ToolCall, WORST_RANK};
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
    pub const FACT_BYTES: usize = 2_500;

    /// About how much memory they take by the end of their commit.
    pub fn bytes(&self) -> usize {
        let mut facts = self.spans.len();
        let mut fact_text = 0;
        for list in &self.facts.0 {
            facts += list.count();
            fact_text += list.text_bytes();
        }
        // A sighting's call is about as large as the sighting is, and a run's totals as the run.
        2 * self.sightings.bytes()
            + self.messages.bytes()
            + self.tool_calls.bytes()
            + 2 * self.runs.bytes()
            + self.memory.bytes()
            + facts * Self::FACT_BYTES
            + 3 * fact_text
    }

    pub fn append(&mut self, other: Self) {
        self.sightings.append(other.sightings);
        self.messages.append(other.messages);
        self.tool_calls.append(other.tool_calls);
        self.runs.append(other.runs);
        self.memory.append(other.memory);
        self.spans.extend(other.spans);
        self.facts.append(other.facts);
    }

    /// Takes the text out of the findings of one record, which has `skeleton`. A title stays if it `is_name`.
    pub fn prune(&mut self, skeleton: &str, is_name: impl Fn(&str) -> bool) {
        let mut texts: Vec<&mut Option<String>> = Vec::new();
        texts.extend(self.messages.rows_mut().map(|message| &mut message.content));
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

    /// The entries of histories that its facts come from.
    pub fn history_entries(&self) -> impl Iterator<Item = &str> {
        self.facts.0.iter().flat_map(|list| list.history_entries())
    }

    /// Those whose rows hold text, in a form that changes nothing else of those rows.
    pub fn into_text_holders(mut self) -> Self {
        for run in self.runs.rows_mut() {
            run.labels = "{}".into();
            run.origin_rank = WORST_RANK;
        }
        for list in &mut self.facts.0 {
            list.keep_text_holders();
        }
        Self {
            messages: self.messages,
            runs: self.runs,
            memory: self.memory,
            facts: self.facts,
            ..Self::default()
        }
    }
}
