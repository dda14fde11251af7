//! What one model call adds to its conversation, and the rows that follow from that.
//!
//! A call is sent the history of those before it. So what it is sent is known by its text and its place in the history,
//! and is one row of the run however many calls, retries and instrumentations repeat it. A reply is known by its call.

use std::collections::BTreeMap;

use runlake_json::json::{Json, Parsed};
use runlake_json::time::Time;
use serde::{Deserialize, Serialize};

use super::chat::{History, Said, Turns};
use crate::facts::tool_reports::{Reports, Seen, Witness};
use crate::id::{Id, is_strong};
use crate::reader::Output;
use crate::rows::{Claim, Kind, Message, Row, ToolCall};
use crate::text::{SUMMARY_BYTES, TITLE_BYTES, clip};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Exchange {
    /// The instructions, and the input since the model last spoke.
    pub(crate) input: Turns,
    pub(crate) reply: Turns,
}

/// The model call of an exchange.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    /// The same for all reports of the call.
    pub(crate) call: Id,
    /// When its reply was whole.
    pub(crate) ended_at: Option<Time>,
    /// Spans may report the tools that it asks for.
    pub(crate) is_traced: bool,
}

/// What the rows of a conversation are told apart within: the run, or without one the call.
pub(crate) fn scope(call: Id, output: &Output) -> Id {
    let stamp = &output.stamp;
    stamp
        .run_id
        .as_ref()
        .map_or(call, |run| Id::of(&*stamp.format).and(&**run))
}

/// Stands for what is `said`. A pruned text is told from another by its length, since a hash could give a short one away.
pub(crate) fn text_key(said: &Said, output: &mut Output) -> Id {
    let key = Id::of(said.kind().word());
    let length = output.derive_from_text("length", || said.text.len());
    if output.is_pruned() {
        key.and(length.to_le_bytes())
    } else {
        key.and(&said.text)
    }
}

/// The identity of a message that a model was sent. `text` is its [`text_key`].
pub(crate) fn input_identity(scope: Id, text: Id, history: History) -> Id {
    scope
        .and_id(text)
        .and(history.replies.to_le_bytes())
        .and_id(history.last_reply)
}

/// `identity`, or another if a message of the same call has `taken` it, as when two tools gave the same result.
pub(crate) fn distinct(identity: Id, taken: &mut BTreeMap<Id, usize>) -> Id {
    let times = taken.entry(identity).or_default();
    *times += 1;
    if *times == 1 {
        identity
    } else {
        identity.and(times.to_le_bytes())
    }
}

/// Adds one report of a tool call, whose other reports may lack its id. Returns the id of its row.
pub(crate) fn add_report(
    witness: Witness,
    row: ToolCall,
    seen: Seen,
    scope: Id,
    output: &mut Output,
) -> Id {
    let id = row.id();
    let is_named_answer = witness == Witness::Answer && row.identity.is_none();
    let tool = row
        .name
        .as_ref()
        .filter(|_| !is_named_answer)
        .map(|name| scope.and("tool").and(&**name));
    output.add_fact(Reports::new(witness, row, tool, seen));
    id
}

impl Exchange {
    pub(crate) fn new(request: Json, reply: Json) -> Self {
        Self {
            input: Turns::from_request(request),
            reply: Turns::from_reply(reply),
        }
    }

    /// What the user asked.
    pub(crate) fn prompt(&self) -> Option<String> {
        let asked = self
            .input
            .said
            .iter()
            .find(|said| said.kind() == Kind::Prompt)?;
        Some(clip(&asked.text, TITLE_BYTES).into())
    }

    /// The words of the reply, or else the last thing in it or in the input.
    pub(crate) fn last_said(&self) -> Option<String> {
        let words = self
            .reply
            .said
            .iter()
            .rfind(|said| said.kind() == Kind::Reply);
        let last = words
            .or(self.reply.said.last())
            .or(self.input.said.last())?;
        Some(clip(&last.text, SUMMARY_BYTES).into())
    }

    /// Emits the tools that the reply asks for, and the results that the input brings. Returns the ids of the former.
    pub(crate) fn emit_tool_calls(&self, source: Source, output: &mut Output) -> Vec<Id> {
        if !output.wants_rows() {
            return Vec::new();
        }
        let scope = scope(source.call, output);
        let time = output.stamp.created_at;
        let requests = self
            .reply
            .requests
            .iter()
            .map(|tool| (Witness::Request, tool))
            .enumerate();
        let answers = self
            .input
            .results
            .iter()
            .map(|tool| (Witness::Answer, tool))
            .enumerate();
        let mut ids = Vec::new();
        for (number, (witness, tool)) in requests.chain(answers) {
            let own = source.call.and([witness as u8]).and(number.to_le_bytes());
            let id = tool.id.clone().unwrap_or_else(|| own.to_string());
            let identity = (!tool.id.as_deref().is_some_and(is_strong)).then_some(own);
            let name = tool.name.as_deref().map(|name| output.intern(name));
            let json = Parsed::new(&tool.json);
            let mut row;
            if witness == Witness::Request {
                row = output.stamp.tool_call(id, identity, name);
                row.claim = Claim::LoneSpan;
                row.created_at = source.ended_at.or(time);
                output.complete_tool_call(&mut row, json.root(), Json::default());
                ids.push(row.id());
            } else {
                row = output.stamp.tool_result(id, identity, tool.is_error);
                row.name = name;
                row.arguments_claim = Claim::Copy;
                let arguments = Parsed::new(&tool.repeated_arguments);
                output.complete_tool_call(&mut row, arguments.root(), json.root());
            }
            if source.is_traced || identity.is_some() {
                let seen = Seen {
                    time,
                    number,
                    checksum: tool.checksum,
                };
                add_report(witness, row, seen, scope, output);
            } else {
                output.found.tool_calls.add(row);
            }
        }
        ids
    }

    /// Emits the messages, named after `name`, and returns their ids.
    pub(crate) fn emit_messages(self, source: Source, name: &str, output: &mut Output) -> Vec<Id> {
        let scope = scope(source.call, output);
        // A reply that comes without its input was written after whatever other spans say of that.
        let mut time = output.stamp.created_at;
        if self.input.said.is_empty() {
            time = source.ended_at.or(time);
        }
        let start = time.map_or(0, |time| time.0);
        let history = self.input.history;
        let inputs = self.input.said.len() as i64;
        let mut ids = Vec::new();
        let mut taken = BTreeMap::new();
        for (said, number) in self.input.said.into_iter().chain(self.reply.said).zip(0..) {
            let kind = said.kind();
            let text = text_key(&said, output);
            let identity = if number >= inputs {
                source.call.and_id(text)
            } else if kind == Kind::System {
                input_identity(scope, text, History::default())
            } else {
                input_identity(scope, text, history)
            };
            let identity = distinct(identity, &mut taken);
            ids.push(identity);
            let role = Some(output.intern(&said.role));
            let message = output.stamp.message(
                Some(format!("{name}:{number}").into()),
                role,
                Some(said.text),
            );
            output.add_message(Message {
                identity: Some(identity),
                kind: Some(kind),
                position: start + number,
                created_at: time,
                ..message
            });
        }
        ids
    }
}
