//! The rows of a conversation, which are messages and tool calls, and how two candidates for one combine.

use std::cmp::Reverse;
use std::mem::swap;

use runlake_json::time::Time;

use super::merge::{is_pruned, known_first};
use super::origins::united;
use super::{Claim, IdColumns, Message, Row, StoredText, ToolCall};
use crate::id::Id;
use crate::text::PRUNED;

/// What stands in place of arguments that were removed, which must be JSON too.
const PRUNED_ARGUMENTS: &str = r#""[pruned]""#;

/// Finds the messages and tool calls that take their `call_id` from the sighting with this id or alias.
pub fn call_key(sighting: Id) -> Id {
    sighting.and("said")
}

/// A row that names the model call that it comes from.
pub trait FromCall: Row {
    /// Its `call_id`, and the sighting that gives it.
    fn call_mut(&mut self) -> (&mut Option<String>, &mut Option<Id>);

    fn sighting(&self) -> Option<Id>;
}

/// Leaves `ours` with the better of the two ways to name the call: one that is certain, or else any.
fn merge_call<R: FromCall>(ours: &mut R, theirs: &mut R) {
    let rank =
        |(call_id, sighting): (&mut Option<String>, &mut Option<Id>)| match (call_id, sighting) {
            (Some(certain), None) => (0, Id::of(certain)),
            (_, Some(sighting)) => (1, *sighting),
            (None, None) => (2, Id::default()),
        };
    let (a, b) = (ours.call_mut(), theirs.call_mut());
    if a != b && rank(theirs.call_mut()) < rank(ours.call_mut()) {
        swap_calls(ours, theirs);
    }
}

fn swap_calls<R: FromCall>(a: &mut R, b: &mut R) {
    let (a, b) = (a.call_mut(), b.call_mut());
    swap(a.0, b.0);
    swap(a.1, b.1);
}

/// A message or a tool call, in its table or inside a fact.
pub enum HeldRow<'r> {
    Message(&'r mut Message),
    ToolCall(&'r mut ToolCall),
}

impl<'r> HeldRow<'r> {
    pub fn id(&self) -> Id {
        match self {
            Self::Message(message) => message.id(),
            Self::ToolCall(call) => call.id(),
        }
    }

    /// Those that can be long.
    pub fn texts(self) -> impl Iterator<Item = StoredText<'r>> {
        let texts = match self {
            Self::Message(message) => [Some(message.content_mut()), None, None],
            Self::ToolCall(call) => call.texts_mut().map(Some),
        };
        texts.into_iter().flatten()
    }

    pub(crate) fn prune(self) {
        match self {
            Self::Message(message) if message.content.is_some() => {
                message.content_mut().set(Some(PRUNED.into()))
            }
            Self::Message(_) => {}
            Self::ToolCall(call) => {
                let has_arguments = call.arguments.is_some() || call.arguments_bytes.is_some();
                let has_result = call.result.is_some() || call.result_bytes.is_some();
                call.drop_texts();
                call.arguments = has_arguments.then(|| PRUNED_ARGUMENTS.into());
                call.result = has_result.then(|| PRUNED.into());
            }
        }
    }
}

impl Message {
    fn content_mut(&mut self) -> StoredText<'_> {
        StoredText {
            own: &mut self.content,
            row: &mut self.content_row,
            quotes: &mut self.content_quotes,
        }
    }
}

impl FromCall for Message {
    fn call_mut(&mut self) -> (&mut Option<String>, &mut Option<Id>) {
        (&mut self.call_id, &mut self.sighting)
    }

    fn sighting(&self) -> Option<Id> {
        self.sighting
    }
}

impl Row for Message {
    const ID_COLUMNS: IdColumns = IdColumns::IdentityOrHashOf("message_id");

    fn id(&self) -> Id {
        self.identity.unwrap_or_else(|| Id::of(&self.message_id))
    }

    fn keys(&self) -> Vec<Id> {
        Vec::from_iter(self.sighting.map(call_key))
    }

    fn text_bytes(&self) -> usize {
        self.content.as_ref().map_or(0, String::len)
    }

    fn quoted_bytes(&self) -> usize {
        self.content_quotes.bytes()
    }

    fn quoted_row(&self) -> Option<i64> {
        self.content_row
    }

    fn time(&self) -> Option<Time> {
        self.created_at
    }

    fn merge(&mut self, mut other: Self) {
        fn claim(message: &Message) -> impl Ord {
            (
                message.claim,
                known_first(message.created_at),
                &message.key,
                message.position,
                message.doc_id,
            )
        }
        let origins = united(self, &other);
        let order = claim(&other).cmp(&claim(self));
        if order.is_lt() {
            swap(self, &mut other);
        } else if order.is_eq() && is_pruned(&other.content) {
            self.content_mut().swap(other.content_mut());
        }
        merge_call(self, &mut other);
        self.origins = origins;
    }
}

impl ToolCall {
    /// Sets `duration_ms` from its start and its end, if it has both.
    pub fn measure(&mut self) {
        if let Some((start, end)) = self.started_at.or(self.created_at).zip(self.ended_at) {
            let is_span = self.claim != Claim::ResultOnly && start <= end;
            self.duration_ms = is_span.then(|| (end.0 - start.0 + 500) / 1_000);
        }
    }

    /// Its arguments, its command and its result.
    fn texts_mut(&mut self) -> [StoredText<'_>; 3] {
        [
            StoredText {
                own: &mut self.arguments,
                row: &mut self.arguments_row,
                quotes: &mut self.arguments_quotes,
            },
            StoredText {
                own: &mut self.command,
                row: &mut self.command_row,
                quotes: &mut self.command_quotes,
            },
            StoredText {
                own: &mut self.result,
                row: &mut self.result_row,
                quotes: &mut self.result_quotes,
            },
        ]
    }

    /// Leaves only their lengths.
    pub(crate) fn drop_texts(&mut self) {
        for text in self.texts_mut() {
            text.set(None);
        }
        self.file_path = None;
        self.file_paths = None;
    }

    /// Each text comes from the best source of it, and of two alike from the longer, since a copy may be cut short.
    /// A text that was pruned then wins, which is how `prune` reaches the stored row.
    fn merge_texts(&mut self, other: &mut Self) {
        // Of equal copies the first that was stored stays, since it lies among those of the neighbouring rows.
        fn rank(claim: Claim, bytes: Option<i64>, is_pruned: bool, row: Option<i64>) -> impl Ord {
            (
                bytes.is_none() && !is_pruned,
                claim,
                Reverse(bytes),
                !is_pruned,
                row,
            )
        }
        let of_arguments = |call: &Self| {
            let is_pruned = call.arguments.as_deref() == Some(PRUNED_ARGUMENTS);
            rank(
                call.arguments_claim,
                call.arguments_bytes,
                is_pruned,
                call.arguments_row,
            )
        };
        let of_result = |call: &Self| {
            rank(
                call.result_claim,
                call.result_bytes,
                is_pruned(&call.result),
                call.result_row,
            )
        };
        let takes_arguments = of_arguments(other) < of_arguments(self);
        let takes_result = of_result(other) < of_result(self);

        let takes = [takes_arguments, takes_arguments, takes_result];
        for ((ours, theirs), takes) in self
            .texts_mut()
            .into_iter()
            .zip(other.texts_mut())
            .zip(takes)
        {
            if takes {
                ours.swap(theirs);
            }
        }
        if takes_arguments {
            self.arguments_claim = other.arguments_claim;
            self.arguments_bytes = other.arguments_bytes;
            self.arguments_check = other.arguments_check;
            self.file_path = other.file_path.take();
            self.file_paths = other.file_paths.take();
        }
        if takes_result {
            self.result_claim = other.result_claim;
            self.result_bytes = other.result_bytes;
        }
    }
}

impl FromCall for ToolCall {
    fn call_mut(&mut self) -> (&mut Option<String>, &mut Option<Id>) {
        (&mut self.call_id, &mut self.sighting)
    }

    fn sighting(&self) -> Option<Id> {
        self.sighting
    }
}

impl Row for ToolCall {
    const ID_COLUMNS: IdColumns = IdColumns::IdentityOrHashOf("tool_call_id");

    fn id(&self) -> Id {
        self.identity.unwrap_or_else(|| Id::of(&self.tool_call_id))
    }

    fn keys(&self) -> Vec<Id> {
        Vec::from_iter(self.sighting.map(call_key))
    }

    fn text_bytes(&self) -> usize {
        let texts = [&self.arguments, &self.command, &self.result];
        texts.into_iter().flatten().map(String::len).sum()
    }

    fn quoted_bytes(&self) -> usize {
        self.arguments_quotes.bytes() + self.command_quotes.bytes() + self.result_quotes.bytes()
    }

    fn quoted_row(&self) -> Option<i64> {
        self.result_row.or(self.arguments_row)
    }

    fn time(&self) -> Option<Time> {
        self.created_at
    }

    /// The call with the best claim, and the earliest of the outcomes: a failure if there is one, and else one that says
    /// how it went.
    fn merge(&mut self, mut other: Self) {
        fn claim(call: &ToolCall) -> impl Ord {
            (
                call.claim,
                known_first(call.created_at),
                &call.key,
                call.doc_id,
            )
        }
        fn outcome(call: &ToolCall) -> impl Ord {
            (
                call.result_doc_id.is_none(),
                Reverse(call.is_error),
                known_first(call.ended_at),
                call.result_doc_id,
            )
        }
        let origins = united(self, &other);
        if claim(&other) < claim(self) {
            swap(self, &mut other);
        }
        if outcome(&other) < outcome(self) {
            self.result_doc_id = other.result_doc_id;
            self.started_at = other.started_at;
            self.ended_at = other.ended_at;
            self.is_error = other.is_error;
            self.duration_ms = if other.ended_at.is_none() {
                other.duration_ms
            } else {
                None
            };
        }
        // One tool call can run several commands, of which a failed one says the most.
        let severity = |code: &Option<i64>| code.map(|code| (code != 0, code));
        self.exit_code = std::cmp::max_by_key(self.exit_code, other.exit_code, severity);
        self.merge_texts(&mut other);
        merge_call(self, &mut other);
        self.origins = origins;
        self.measure();
    }
}
