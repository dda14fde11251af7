//! Putting a run's rows in one order. The messages are the thread, and each other row hangs on one of them.

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::reader::PREVIEW_BYTES;
use runlake_formats::rows::{Call, FailedCall, Message, Row, ToolCall};
use runlake_formats::text::clip;
use runlake_json::time::Time;

use super::texts::ToolTexts;
use super::{Step, Transcript, dollars, owned};

/// How many messages before a tool call its request is looked for, and after it its result.
const REACH: usize = 64;
/// How much of a result a message must repeat to be that result.
const LIKENESS_BYTES: usize = 24;

pub(super) struct Rows {
    pub(super) messages: Vec<Message>,
    pub(super) calls: Vec<Call>,
    pub(super) failures: Vec<FailedCall>,
    pub(super) tool_calls: Vec<ToolCall>,
    pub(super) children: Vec<(Option<Time>, Transcript)>,
}

/// The messages in order. A row's *place* is the number of messages before it.
struct Thread {
    messages: Vec<Message>,
    by_document: HashMap<Id, Vec<usize>>,
}

fn has_role(message: &Message, role: &str) -> bool {
    message.role.as_deref() == Some(role)
}

impl Thread {
    fn new(mut messages: Vec<Message>) -> Self {
        // A message without a time has that of the one before it.
        messages.sort_by_key(|message| message.position);
        let mut latest = None;
        for message in &mut messages {
            latest = message.created_at.or(latest);
            message.created_at = latest;
        }
        messages.sort_by_key(|message| (message.created_at, message.position, message.doc_id));
        let mut by_document = HashMap::<Id, Vec<usize>>::default();
        for (index, message) in messages.iter().enumerate() {
            by_document.entry(message.doc_id).or_default().push(index);
        }
        Self {
            messages,
            by_document,
        }
    }

    fn place_by_time(&self, time: Option<Time>) -> usize {
        self.messages
            .partition_point(|message| time.is_none() || message.created_at <= time)
    }

    /// After what the row's own document says at that time, or else by the time alone.
    fn place(&self, doc_id: Id, time: Option<Time>) -> usize {
        let own = || {
            self.by_document
                .get(&doc_id)
                .into_iter()
                .flatten()
                .copied()
                .filter(|index| !has_role(&self.messages[*index], "tool"))
        };
        let so_far = own()
            .take_while(|index| time.is_none() || self.messages[*index].created_at <= time)
            .last();
        so_far
            .or(own().next())
            .map_or_else(|| self.place_by_time(time), |index| index + 1)
    }

    /// Takes the short forms of a tool's request and result out of the messages, and returns its place.
    fn take_in(&mut self, call: &ToolCall, arguments: Option<&str>, result: Option<&str>) -> usize {
        let near = self.place(call.doc_id, call.created_at);
        let opening = format!("{}(", call.name.as_deref().unwrap_or_default());
        let whole = format!(
            "{opening}{})",
            clip(arguments.unwrap_or_default(), PREVIEW_BYTES)
        );
        let mut place = near;
        let mut is_requested = false;
        for index in (near.saturating_sub(REACH)..near).rev() {
            let is_reply = has_role(&self.messages[index], "assistant");
            let Some(text) = self.messages[index].content.as_mut().filter(|_| is_reply) else {
                continue;
            };
            let line = text
                .lines()
                .find(|line| line.starts_with(&opening) && line.ends_with(')'))
                .map(String::from);
            if let Some(request) = text.contains(&whole).then(|| whole.clone()).or(line) {
                *text = text.replacen(&request, "", 1);
                place = index + 1;
                is_requested = true;
                break;
            }
        }
        let Some(result) = result else { return place };
        let start = result.trim_start_matches('"');
        let start = &start[..start.floor_char_boundary(LIKENESS_BYTES)];
        let own = call
            .result_doc_id
            .and_then(|id| self.by_document.get(&id))
            .into_iter()
            .flatten()
            .copied();
        let repeats = |index: &usize| {
            let message = &self.messages[*index];
            has_role(message, "tool")
                && message
                    .content
                    .as_deref()
                    .is_some_and(|text| text.contains(start))
        };
        let Some(index) = own
            .chain((place..self.messages.len()).take(REACH))
            .find(repeats)
        else {
            return place;
        };
        self.messages[index].content = None;
        // Where no message asks for it, it stands in place of its result.
        if is_requested { place } else { index + 1 }
    }
}

impl Rows {
    pub(super) fn into_steps(mut self, mut texts: ToolTexts) -> Vec<Step> {
        let utc = |time: Option<Time>| time.map(Time::utc);
        let mut thread = Thread::new(self.messages);
        // At one place, the call that gave the reply comes first, and then the rest by time.
        let mut placed = Vec::new();
        self.calls.sort_by(|a, b| a.call_id.cmp(&b.call_id));
        for call in self.calls {
            let rank = if thread.by_document.contains_key(&call.doc_id) {
                0
            } else {
                1
            };
            let order = (
                thread.place(call.doc_id, call.created_at),
                rank,
                call.created_at,
            );
            placed.push((
                order,
                Step::Call {
                    created_at: utc(call.created_at),
                    call_id: call.call_id,
                    model: owned(&call.model),
                    input_tokens: call.input_tokens,
                    cache_read_tokens: call.cache_read_tokens,
                    output_tokens: call.output_tokens,
                    cost_usd: dollars(call.cost_usd),
                    duration_ms: call.duration_ms,
                },
            ));
        }
        for failure in self.failures {
            let order = (
                thread.place(failure.doc_id, failure.created_at),
                1,
                failure.created_at,
            );
            placed.push((
                order,
                Step::FailedCall {
                    created_at: utc(failure.created_at),
                    model: owned(&failure.model),
                    status: failure.status,
                    error_kind: owned(&failure.error_kind),
                },
            ));
        }
        self.tool_calls
            .sort_by(|a, b| (a.created_at, &a.tool_call_id).cmp(&(b.created_at, &b.tool_call_id)));
        for call in self.tool_calls {
            let (arguments, result) = texts.remove(&call.id()).unwrap_or_default();
            let order = (
                thread.take_in(&call, arguments.as_deref(), result.as_deref()),
                1,
                call.created_at,
            );
            placed.push((
                order,
                Step::ToolCall {
                    created_at: utc(call.created_at),
                    name: owned(&call.name),
                    tool_call_id: call.tool_call_id,
                    arguments,
                    result,
                    is_error: call.is_error,
                    duration_ms: call.duration_ms,
                },
            ));
        }
        for (start, child) in self.children {
            placed.push((
                (thread.place_by_time(start), 1, start),
                Step::Run(child.into()),
            ));
        }
        for (index, message) in thread.messages.into_iter().enumerate() {
            let content = message
                .content
                .as_deref()
                .unwrap_or_default()
                .trim()
                .to_owned();
            if !content.is_empty() {
                placed.push((
                    (index, 2, None),
                    Step::Message {
                        created_at: utc(message.created_at),
                        role: owned(&message.role),
                        sender: owned(&message.sender),
                        content,
                    },
                ));
            }
        }
        placed.sort_by_key(|(order, _)| *order);
        placed.into_iter().map(|(_, step)| step).collect()
    }
}
