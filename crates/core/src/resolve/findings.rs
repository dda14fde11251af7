//! What the readers found in some records.

use runlake_json::json::Parsed;
use runlake_json::redact::Rules;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::facts::{shadows, spans, steps, structures, threads};
use super::{Candidates, WORST_RANK};
use crate::schema::{Memory, Message, Run, Sighting, ToolCall};
use crate::text::PRUNED;

#[derive(Default)]
pub struct Findings {
    pub sightings: Candidates<Sighting>,
    pub messages: Candidates<Message>,
    pub tool_calls: Candidates<ToolCall>,
    pub runs: Candidates<Run>,
    pub memory: Candidates<Memory>,
    pub spans: Vec<spans::Span>,
    pub thread_facts: Vec<threads::Fact>,
    pub structure_facts: Vec<structures::Fact>,
    pub step_facts: Vec<steps::Fact>,
    pub shadow_facts: Vec<shadows::Fact>,
}

impl Findings {
    /// About how much memory a fact takes by the end of its commit.
    pub(super) const FACT_BYTES: usize = 2_500;

    /// About how much memory they take by the end of their commit.
    pub fn bytes(&self) -> usize {
        let facts = self.spans.len()
            + self.thread_facts.len()
            + self.structure_facts.len()
            + self.step_facts.len()
            + self.shadow_facts.len();
        let dumped: usize = self
            .structure_facts
            .iter()
            .map(structures::Fact::text_bytes)
            .sum();
        // A sighting's call is about as large as the sighting is, and a run's totals as the run.
        2 * self.sightings.bytes()
            + self.messages.bytes()
            + self.tool_calls.bytes()
            + 2 * self.runs.bytes()
            + self.memory.bytes()
            + facts * Self::FACT_BYTES
            + 3 * dumped
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.sightings.append(other.sightings);
        self.messages.append(other.messages);
        self.tool_calls.append(other.tool_calls);
        self.runs.append(other.runs);
        self.memory.append(other.memory);
        self.spans.extend(other.spans);
        self.thread_facts.extend(other.thread_facts);
        self.structure_facts.extend(other.structure_facts);
        self.step_facts.extend(other.step_facts);
        self.shadow_facts.extend(other.shadow_facts);
    }

    /// Takes the text out of the findings of one record, which has `skeleton`. A title stays if it `is_name`.
    pub(crate) fn prune(&mut self, skeleton: &str, is_name: impl Fn(&str) -> bool) {
        let mut texts: Vec<&mut Option<String>> = Vec::new();
        texts.extend(self.messages.rows_mut().map(|message| &mut message.content));
        texts.extend(
            self.structure_facts
                .iter_mut()
                .flat_map(structures::Fact::texts_mut),
        );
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
    pub(super) fn redact(&mut self) {
        self.sightings.rows_mut().for_each(redact);
        for span in &mut self.spans {
            // It is not stored, so it would not come back.
            let may_leave_trace = span.may_leave_trace;
            redact(span);
            span.may_leave_trace = may_leave_trace;
        }
        self.thread_facts.iter_mut().for_each(redact);
        self.structure_facts.iter_mut().for_each(redact);
        self.step_facts.iter_mut().for_each(redact);
    }

    /// Those whose rows hold text, in a form that changes nothing else of those rows.
    pub(crate) fn into_text_holders(mut self) -> Self {
        for run in self.runs.rows_mut() {
            run.labels = "{}".into();
            run.origin_rank = WORST_RANK;
        }
        self.structure_facts
            .retain_mut(|fact| !fact.texts_mut().is_empty());
        Self {
            messages: self.messages,
            runs: self.runs,
            memory: self.memory,
            structure_facts: self.structure_facts,
            ..Self::default()
        }
    }
}

/// The rules are for JSON, and that way they reach every field, whichever a row gains later.
fn redact<T: Serialize + DeserializeOwned>(row: &mut T) {
    let json = serde_json::to_string(row).unwrap_or_default();
    let clean = Rules::Current.clean(Parsed::new(&json).root());
    if let Some(clean) = clean.and_then(|clean| serde_json::from_str(&clean).ok()) {
        *row = clean;
    }
}
