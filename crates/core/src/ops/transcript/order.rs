//! Putting a run's rows in one order. The messages are the thread, and each other row hangs on one of them.

use runlake_formats::rows::{Call, FailedCall, Message, ToolCall};
use runlake_json::time::Time;

use super::{Step, Transcript, dollars, owned};
use crate::ops::thread::Thread;

pub(super) struct Rows {
    pub(super) messages: Vec<Message>,
    pub(super) calls: Vec<Call>,
    pub(super) failures: Vec<FailedCall>,
    pub(super) tool_calls: Vec<ToolCall>,
    pub(super) children: Vec<(Option<Time>, Transcript)>,
}

impl Rows {
    pub(super) fn into_steps(mut self) -> Vec<Step> {
        let utc = |time: Option<Time>| time.map(Time::utc);
        let mut thread = Thread::new(self.messages);
        // At one place, the call that gave the reply comes first, and then the rest by time.
        let mut placed = Vec::new();
        self.calls.sort_by(|a, b| a.call_id.cmp(&b.call_id));
        for call in self.calls {
            // Its counts may come from another source than its messages do.
            let (place, rank) = match thread.after_call.get(&call.call_id) {
                _ if thread.by_document.contains_key(&call.doc_id) => {
                    (thread.place(call.doc_id, call.created_at), 0)
                }
                Some(place) => (*place, 0),
                None => (thread.place_by_time(call.created_at), 1),
            };
            let order = (place, rank, call.created_at);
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
            let order = (thread.take_in(&call), 1, call.created_at);
            placed.push((
                order,
                Step::ToolCall {
                    created_at: utc(call.created_at),
                    name: owned(&call.name),
                    tool_call_id: call.tool_call_id,
                    arguments: call.arguments,
                    result: call.result,
                    exit_code: call.exit_code,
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
                        kind: message.kind.map(|kind| kind.word().into()),
                    },
                ));
            }
        }
        placed.sort_by_key(|(order, _)| *order);
        placed.into_iter().map(|(_, step)| step).collect()
    }
}
