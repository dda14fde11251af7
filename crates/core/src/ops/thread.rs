//! The messages of a run in their order, and the places of its other rows among them.

use foldhash::HashMap;
use runlake_formats::id::Id;
use runlake_formats::rows::{Kind, Message, ToolCall};
use runlake_json::time::Time;

/// How many messages before a tool call its request is looked for, and after it its result.
const REACH: usize = 64;
/// How many letters of a tool's arguments or result a message must repeat to be its preview.
const LIKENESS: usize = 24;

/// The messages in order. A row's *place* is the number of messages before it.
pub(super) struct Thread {
    pub(super) messages: Vec<Message>,
    pub(super) by_document: HashMap<Id, Vec<usize>>,
    /// The place after the last message that each model call wrote.
    pub(super) after_call: HashMap<String, usize>,
}

fn is_result(message: &Message) -> bool {
    message.kind == Some(Kind::ToolResult)
}

/// Whether `preview` may be the start of `whole`. Each is compared without its punctuation, which sources spell differently.
fn is_start_of(preview: &str, whole: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .take(4 * LIKENESS)
            .filter(|letter| letter.is_alphanumeric())
            .take(LIKENESS)
    }
    letters(preview).eq(letters(whole))
}

impl Thread {
    pub(super) fn new(mut messages: Vec<Message>) -> Self {
        messages.sort_by_key(|message| (message.position, message.doc_id));
        // Other rows are placed by their times, so a message is at least as late as the one before it.
        let mut latest = None;
        for message in &mut messages {
            latest = message.created_at.max(latest);
            message.created_at = latest;
        }
        let mut by_document = HashMap::<Id, Vec<usize>>::default();
        let mut after_call = HashMap::default();
        for (index, message) in messages.iter().enumerate() {
            by_document.entry(message.doc_id).or_default().push(index);
            after_call.extend(message.call_id.clone().map(|id| (id, index + 1)));
        }
        Self {
            messages,
            by_document,
            after_call,
        }
    }

    pub(super) fn place_by_time(&self, time: Option<Time>) -> usize {
        self.messages
            .partition_point(|message| time.is_none() || message.created_at <= time)
    }

    /// After what the row's own document says at that time, or else by the time alone.
    pub(super) fn place(&self, doc_id: Id, time: Option<Time>) -> usize {
        let own = || {
            self.by_document
                .get(&doc_id)
                .into_iter()
                .flatten()
                .copied()
                .filter(|index| !is_result(&self.messages[*index]))
        };
        let so_far = own()
            .take_while(|index| time.is_none() || self.messages[*index].created_at <= time)
            .last();
        so_far
            .or(own().next())
            .map_or_else(|| self.place_by_time(time), |index| index + 1)
    }

    /// Takes the short forms of a tool's request and result out of the messages, and returns its place.
    pub(super) fn take_in(&mut self, call: &ToolCall) -> usize {
        let near = self.place(call.doc_id, call.created_at);
        let opening = format!("{}(", call.name.as_deref().unwrap_or_default());
        let preview_of = |index: &usize| {
            let message = &self.messages[*index];
            let text = message
                .content
                .as_deref()
                .filter(|_| message.kind == Some(Kind::ToolCall));
            text?.strip_prefix(&opening)
        };
        let mut requests = Vec::from_iter(
            (near.saturating_sub(REACH)..near)
                .rev()
                .filter(|index| preview_of(index).is_some()),
        );
        // Of several that fit alike, those of the call's own document come first, in their order.
        requests.sort_by_key(|index| {
            let is_same = is_start_of(
                preview_of(index).unwrap_or_default(),
                call.arguments.as_deref().unwrap_or_default(),
            );
            let is_own = self.messages[*index].doc_id == call.doc_id;
            (!is_same, !is_own, is_own.then_some(*index))
        });
        // A span that holds both the model's call and the tool has its reply only at its end.
        let later = (near..self.messages.len()).take(REACH).find(|index| {
            call.call_id.is_some()
                && self.messages[*index].call_id == call.call_id
                && preview_of(index).is_some()
        });
        let request = requests.first().copied().or(later);
        let place = request.map_or(near, |index| index + 1);
        if let Some(index) = request {
            self.messages[index].content = None;
        }

        let Some(result) = &call.result else {
            return place;
        };
        let own = call.result_doc_id.and_then(|id| self.by_document.get(&id));
        let nearby = own
            .into_iter()
            .flatten()
            .copied()
            .chain((place..self.messages.len()).take(REACH));
        let mut results = nearby.filter(|index| {
            is_result(&self.messages[*index]) && self.messages[*index].content.is_some()
        });
        let is_same = |index: &usize| {
            is_start_of(
                self.messages[*index].content.as_deref().unwrap_or_default(),
                result,
            )
        };
        let is_own = |index: &usize| Some(self.messages[*index].doc_id) == call.result_doc_id;
        let Some(index) = results
            .clone()
            .find(is_same)
            .or_else(|| results.clone().find(is_own))
            // Some agents tell the model of a result in their own words.
            .or_else(|| results.find(|index| request.is_some() && *index == place))
        else {
            return place;
        };
        self.messages[index].content = None;
        // Where no message asks for it, it stands in place of its result.
        if request.is_some() { place } else { index + 1 }
    }
}
