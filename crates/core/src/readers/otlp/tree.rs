//! From all the spans of a trace to its calls, messages, tool calls and run.
//!
//! Wrappers often repeat the sum of the calls below them, so a span with usage is a call only if
//! nothing below it has any, or if response ids prove that it is a call of its own.

use std::collections::{BTreeMap, BTreeSet};

use super::{Role, Span};
use crate::readers::Stamp;
use crate::readers::output::payloads;
use crate::schema::{Call, Fact, Flags, Message, Rows, Run, ToolCall};
use crate::time::earliest;

/// The counted spans at or below a span.
#[derive(Default)]
struct Counted<'a> {
    calls: usize,
    tokens: i64,
    unnamed: bool,
    response_ids: BTreeSet<&'a str>,
}

impl Counted<'_> {
    fn add(&mut self, mut other: Self) {
        if other.response_ids.len() > self.response_ids.len() {
            std::mem::swap(&mut self.response_ids, &mut other.response_ids);
        }
        self.response_ids.extend(other.response_ids);
        self.calls = self.calls + other.calls;
        self.tokens = self.tokens + other.tokens;
        self.unnamed = self.unnamed || other.unnamed;
    }
}

pub(super) fn resolve(facts: &[&Fact], rows: &mut Rows) {
    let facts = payloads::<Span>(facts);
    let mut traces = BTreeMap::<&str, BTreeMap<&str, &(Stamp, Span)>>::new();
    for fact @ (_, span) in &facts {
        // Of a span that was delivered again, the copy with the most tokens stays.
        let kept = traces
            .entry(&span.trace)
            .or_default()
            .entry(&span.id)
            .or_insert(fact);
        if span.tokens.total() > kept.1.tokens.total() {
            *kept = fact;
        }
    }
    for spans in traces.into_values() {
        resolve_trace(&spans.into_values().collect::<Vec<_>>(), rows);
    }
}

/// Every index, children before their parents. Links that form a cycle are cut.
fn children_first(parents: &mut [Option<usize>]) -> Vec<usize> {
    let mut waiting = vec![0; parents.len()];
    parents
        .iter()
        .flatten()
        .for_each(|&parent| waiting[parent] += 1);
    let mut order: Vec<usize> = (0..parents.len())
        .filter(|&span| waiting[span] == 0)
        .collect();
    let mut next = 0;
    while let Some(&span) = order.get(next) {
        if let Some(parent) = parents[span] {
            waiting[parent] -= 1;
            order.extend((waiting[parent] == 0).then_some(parent));
        }
        next += 1;
    }
    for span in (0..parents.len()).filter(|&span| waiting[span] > 0) {
        parents[span] = None;
        order.push(span);
    }
    order
}

/// `spans` are sorted by id.
fn resolve_trace(spans: &[&(Stamp, Span)], rows: &mut Rows) {
    let find = |id: &String| spans.binary_search_by_key(&id, |(_, span)| &span.id).ok();
    let mut parents: Vec<_> = spans
        .iter()
        .map(|(_, span)| span.parent.as_ref().and_then(find))
        .collect();
    let order = children_first(&mut parents);

    let mut below: Vec<Counted> = spans.iter().map(|_| Counted::default()).collect();
    let mut is_call = vec![false; spans.len()];
    let mut exceeds = vec![false; spans.len()];
    for &index in &order {
        let span = &spans[index].1;
        let mut counted = std::mem::take(&mut below[index]);
        let id = span
            .response_id
            .as_deref()
            .filter(|_| span.role == Role::ModelCall);
        let own_call = !counted.unnamed && id.is_some_and(|id| !counted.response_ids.contains(id));
        let tokens = span.tokens.total().unwrap_or(0);
        is_call[index] = !span.tokens.is_zero() && (counted.calls == 0 || own_call);
        exceeds[index] = !is_call[index] && tokens > counted.tokens;
        if is_call[index] {
            let response_ids = span.response_id.as_deref().into_iter().collect();
            counted.add(Counted {
                calls: 1,
                tokens,
                unnamed: span.response_id.is_none(),
                response_ids,
            });
        }
        if let Some(parent) = parents[index] {
            below[parent].add(counted);
        }
    }

    let mut sessions: Vec<Option<&str>> = vec![None; spans.len()];
    let mut stamps: Vec<Stamp> = spans.iter().map(|(stamp, _)| stamp.clone()).collect();
    for &index in order.iter().rev() {
        let span = &spans[index].1;
        sessions[index] = span
            .session
            .as_deref()
            .or_else(|| sessions[parents[index]?]);
        exceeds[index] |= parents[index].is_some_and(|parent| exceeds[parent]);
        if let Some(session) = sessions[index] {
            let mut labels: BTreeMap<String, String> =
                serde_json::from_str(&stamps[index].labels).unwrap_or_default();
            labels
                .entry("session".into())
                .or_insert_with(|| session.into());
            stamps[index].labels = serde_json::to_string(&labels).unwrap_or_default().into();
        }
    }

    let mut by_time: Vec<usize> = (0..spans.len()).collect();
    by_time.sort_by_key(|&index| (stamps[index].created_at.is_none(), stamps[index].created_at));
    let mut position = 0;
    for &index in &by_time {
        let stamp = &stamps[index];
        let span = &spans[index].1;
        let id = format!("{}:{}", span.trace, span.id);
        if is_call[index] {
            let provider = span.provider.clone();
            let service_tier = span.service_tier.clone();
            let mut call = Call {
                provider,
                service_tier,
                reported_cost_usd: span.reported_cost,
                ..stamp.call(&*id, span.model.clone(), span.tokens)
            };
            call.flags
                .set(Flags::AGGREGATE, span.role != Role::ModelCall);
            call.flags.set(Flags::PARENT_EXCEEDS, exceeds[index]);
            rows.calls.add(call);
        }
        // A wrapper that repeats a call's usage repeats its messages too.
        for (number, (role, text)) in span
            .messages
            .iter()
            .enumerate()
            .filter(|_| is_call[index] || span.tokens.is_zero())
        {
            position += 1;
            let message = stamp.message(
                Some(format!("{id}:{number}").into()),
                Some(role.clone()),
                Some(text.clone()),
            );
            rows.messages.add(Message {
                position,
                ..message
            });
        }
        if span.role == Role::Tool {
            let call = stamp.tool_call(
                span.response_id.as_deref().unwrap_or(&id),
                Some(span.name.clone()),
            );
            let is_error = Some(span.error.is_some());
            let result_doc_id = Some(stamp.doc_id);
            let mut call = ToolCall {
                is_error,
                result_doc_id,
                ended_at: span.ended_at,
                scope: Some(id.into()),
                ..call
            };
            call.measure();
            rows.tool_calls.add(call);
        }
    }

    let root = by_time
        .iter()
        .copied()
        .find(|&index| spans[index].1.parent.is_none());
    let Some(first) = root.or(by_time.first().copied()) else {
        return;
    };
    let Some(run) = stamps[first].run(Some(&spans[first].1.name)) else {
        return;
    };
    let error = root.and_then(|root| spans[root].1.error.clone());
    rows.runs.add(Run {
        status: root.map(|_| if error.is_some() { "error" } else { "ok" }.into()),
        error: error.filter(|error| !error.is_empty()),
        started_at: stamps
            .iter()
            .map(|stamp| stamp.created_at)
            .fold(None, earliest),
        ended_at: spans.iter().filter_map(|(_, span)| span.ended_at).max(),
        ..run
    });
}
