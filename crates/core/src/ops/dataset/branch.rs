//! Which rows of a run are one conversation.
//!
//! A transcript keeps what the user has taken back, and a trace has its sub-agents' messages among its own.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use runlake_formats::id::Id;
use runlake_formats::reader::{After, Step};
use runlake_formats::rows::{Kind, Message};
use runlake_json::time::Time;

use super::gather::{Record, Rows, whole_id};

/// The run's own conversation, and then those of the agents that its tools ran.
pub(super) fn split(mut rows: Rows) -> Vec<Rows> {
    rows.messages
        .sort_by_key(|message| (message.position, message.doc_id));
    rows.tool_calls
        .sort_by(|a, b| (a.created_at, &a.tool_call_id).cmp(&(b.created_at, &b.tool_call_id)));
    // The times of a log's lines may go back, and their order does not.
    let is_trace = rows
        .records
        .iter()
        .any(|record| matches!(record.outline.step, Some(Step::Span { .. })));
    rows.records.sort_by_key(|record| {
        (
            record.time.filter(|_| is_trace),
            record.position,
            record.time,
            record.doc_id,
        )
    });
    drop_undone(&mut rows);
    drop_deleted(&mut rows);
    let mut agents = by_agent(rows);
    for rows in &mut agents {
        let mut is_kept = on_last_branch(rows);
        take_back(rows, &mut is_kept);
        drop_abandoned(rows, &is_kept);
    }
    agents
}

/// Drops what the latest state of the session has taken back.
fn drop_undone(rows: &mut Rows) {
    let states = rows
        .records
        .iter()
        .filter_map(|record| match record.outline.step {
            Some(Step::Session {
                updated,
                undone_from,
            }) => Some((updated, undone_from)),
            _ => None,
        });
    if let Some((updated, Some(from))) = states.max() {
        let is_kept = |time: Option<Time>| time.is_none_or(|time| time < from || time > updated);
        rows.messages.retain(|message| is_kept(message.created_at));
        rows.tool_calls.retain(|call| is_kept(call.created_at));
    }
}

/// Drops the rows that were read from a database before they were deleted there.
fn drop_deleted(rows: &mut Rows) {
    let mut latest_first = Vec::from_iter(&rows.records);
    latest_first.sort_by_key(|record| std::cmp::Reverse((record.time, record.position)));
    // For each table, the position and the time of the earliest prompt so far.
    let mut prompts = HashMap::<Id, (i64, Option<Time>)>::default();
    let mut deleted = HashSet::default();
    for record in latest_first {
        let Some(Step::Row { table, is_prompt }) = record.outline.step else {
            continue;
        };
        // A row that has changed in place is there twice, with the same time.
        let is_replaced =
            |(position, time): &(i64, _)| *position <= record.position && *time > record.time;
        if prompts.get(&table).is_some_and(is_replaced) {
            deleted.insert(record.doc_id);
        } else if is_prompt {
            prompts.insert(table, (record.position, record.time));
        }
    }
    rows.messages
        .retain(|message| !deleted.contains(&message.doc_id));
    rows.tool_calls
        .retain(|call| !deleted.contains(&call.doc_id));
}

/// For each message, whether its line leads to the last one. Each line names the one before it.
fn on_last_branch(rows: &Rows) -> Vec<bool> {
    let mut lines = IndexMap::<Id, After>::new();
    for record in &rows.records {
        if let Some(Step::Line { id, after, .. }) = record.outline.step {
            lines.entry(id).or_insert(after);
        }
    }
    if !lines.values().any(|after| matches!(after, After::Line(_))) {
        return vec![true; rows.messages.len()];
    }
    let places = Vec::from_iter(
        rows.messages
            .iter()
            .map(|message| lines.get_index_of(&Id::of(whole_id(&message.message_id)))),
    );
    // A run that ends on what nobody typed or answered, such as `/exit`, has ended on the branch before that.
    let may_end = |(place, message): &(&Option<usize>, &Message)| {
        place.is_some() && message.kind != Some(Kind::Harness)
    };
    let mut next = places
        .iter()
        .zip(&rows.messages)
        .rfind(may_end)
        .and_then(|(place, _)| *place);
    let Some(last) = next else {
        return vec![true; rows.messages.len()];
    };
    let mut is_on_branch = vec![false; lines.len()];
    while let Some(place) = next.filter(|place| !is_on_branch[*place]) {
        is_on_branch[place] = true;
        let latest = || place.checked_sub(1);
        next = match lines[place] {
            After::Line(parent) => lines.get_index_of(&parent).or_else(latest),
            After::Latest => latest(),
            After::Nothing => None,
        };
    }
    let is_kept = |(place, message): (&Option<usize>, &Message)| {
        place.is_none_or(|place| {
            is_on_branch[place] || (place > last && message.kind == Some(Kind::Harness))
        })
    };
    let mut is_kept = Vec::from_iter(places.iter().zip(&rows.messages).map(is_kept));
    // Tools that are called side by side fork the chain, although they are of one reply.
    let kept = rows
        .messages
        .iter()
        .zip(&is_kept)
        .filter(|(_, is_kept)| **is_kept);
    let calls = HashSet::from_iter(kept.filter_map(|(message, _)| message.call_id.as_ref()));
    for (message, is_kept) in rows.messages.iter().zip(&mut is_kept) {
        *is_kept |= message
            .call_id
            .as_ref()
            .is_some_and(|id| calls.contains(id));
    }
    is_kept
}

/// Applies the records that take the end of the conversation back.
fn take_back(rows: &Rows, is_kept: &mut [bool]) {
    let messages = &rows.messages;
    for record in &rows.records {
        let (start, end) = match &record.outline.step {
            Some(Step::RewindTo(id)) => {
                let Some(start) = messages
                    .iter()
                    .position(|message| whole_id(&message.message_id) == id)
                else {
                    continue;
                };
                (start, first_after(rows, record))
            }
            Some(Step::RollBack(turns @ 1..)) => {
                let end = first_after(rows, record);
                let prompts = (0..end)
                    .rev()
                    .filter(|place| is_kept[*place] && messages[*place].kind == Some(Kind::Prompt));
                (prompts.take(*turns).last().unwrap_or(end), end)
            }
            _ => continue,
        };
        is_kept[start.min(end)..end].fill(false);
    }
}

/// The place of the first message that was written after `record`.
fn first_after(rows: &Rows, record: &Record) -> usize {
    let later = rows
        .records
        .iter()
        .filter(|other| other.position > record.position);
    let documents = HashSet::from_iter(later.map(|other| other.doc_id));
    let is_later = |message: &Message| documents.contains(&message.doc_id);
    rows.messages
        .iter()
        .position(is_later)
        .unwrap_or(rows.messages.len())
}

/// A tool call goes with the document that asks for it.
fn drop_abandoned(rows: &mut Rows, is_kept: &[bool]) {
    let mut documents = HashMap::<Id, bool>::default();
    for (message, is_kept) in rows.messages.iter().zip(is_kept) {
        *documents.entry(message.doc_id).or_default() |= is_kept;
    }
    rows.tool_calls
        .retain(|call| documents.get(&call.doc_id) != Some(&false));
    let mut is_kept = is_kept.iter();
    rows.messages.retain(|_| is_kept.next() == Some(&true));
}

/// The documents that lie below a tool's span, each with the nearest such span.
fn below_tools(records: &[Record]) -> HashMap<Id, Id> {
    let mut spans = HashMap::default();
    let mut parents_of_documents = Vec::new();
    for record in records {
        if let Some(Step::Span {
            id,
            parent,
            is_tool,
        }) = record.outline.step
        {
            spans.insert(id, (parent, is_tool));
            parents_of_documents.push((record.doc_id, parent));
        }
    }
    let tool_above = |(doc_id, parent)| {
        let above = std::iter::successors(parent, |span| spans.get(span)?.0);
        // Parents may form a circle.
        let tool = above
            .take(spans.len())
            .find(|span| spans.get(span).is_some_and(|(_, is_tool)| *is_tool))?;
        Some((doc_id, tool))
    };
    parents_of_documents
        .into_iter()
        .filter_map(tool_above)
        .collect()
}

/// The documents of the lines that sub-agents wrote into their parent's log, each with the first line of its agent.
fn in_side_chains(records: &[Record]) -> HashMap<Id, Id> {
    let mut first_lines = HashMap::default();
    let mut documents = HashMap::default();
    for record in records {
        if let Some(Step::Line {
            id,
            after,
            is_aside: true,
        }) = record.outline.step
        {
            let first = match after {
                After::Line(parent) => first_lines.get(&parent).copied().unwrap_or(id),
                After::Latest | After::Nothing => id,
            };
            first_lines.insert(id, first);
            documents.insert(record.doc_id, first);
        }
    }
    documents
}

fn by_agent(rows: Rows) -> Vec<Rows> {
    let mut of_sub_agents = below_tools(&rows.records);
    of_sub_agents.extend(in_side_chains(&rows.records));
    if of_sub_agents.is_empty() {
        return vec![rows];
    }
    let agent_of = |doc_id: Id| of_sub_agents.get(&doc_id).copied();
    let mut agents = IndexMap::<Option<Id>, Rows>::from([(None, Rows::default())]);
    for message in rows.messages {
        agents
            .entry(agent_of(message.doc_id))
            .or_default()
            .messages
            .push(message);
    }
    for call in rows.tool_calls {
        agents
            .entry(agent_of(call.doc_id))
            .or_default()
            .tool_calls
            .push(call);
    }
    for record in rows.records {
        agents
            .entry(agent_of(record.doc_id))
            .or_default()
            .records
            .push(record);
    }
    agents.into_values().collect()
}
