//! One record of a coding agent's session as rows: its messages, its tool calls, and what it says of its run.

use std::borrow::Cow;

use runlake_json::json::Json;

use super::messages::{Parts, describe_chat, remembered_prompt, with_outcome};
use super::weak_calls::{Answers, WeakCalls};
use crate::id::{Id, is_strong};
use crate::reader::Output;
use crate::rows::{Claim, Kind, Outcome, Run, ToolCall};
use crate::text::{TITLE_BYTES, clip};

/// How a reply leaves its run.
pub(crate) enum Ending<'a> {
    /// It asks for tools.
    GoesOn,
    Completed,
    Interrupted,
    Failed(Cow<'a, str>),
}

#[derive(Default)]
pub(crate) struct Turn<'a> {
    pub(crate) id: Option<Cow<'a, str>>,
    /// What all its copies and versions share. Without one, that is a strong `id`, or else the record.
    pub(crate) identity: Option<Id>,
    pub(crate) role: &'a str,
    pub(crate) parts: Parts,
    pub(crate) ending: Option<Ending<'a>>,
    pub(crate) claim: Claim,
    /// The run that started its own, if that is a sub-agent.
    pub(crate) parent: Option<&'a str>,
}

impl Turn<'_> {
    pub(crate) fn add_to(self, output: &mut Output) {
        describe_chat(self.role, self.parts.gist().as_deref(), output);
        if !output.wants_rows() {
            return;
        }
        let typed = self.parts.0.iter().find(|(kind, _)| *kind == Kind::Prompt);
        let prompt = remembered_prompt(
            typed.and_then(|(_, text)| text.as_deref()).map(Cow::from),
            output,
        );
        if let Some(run) = output.stamp.run(prompt.as_deref()) {
            let run = Run {
                parent_run_id: self.parent.map(Into::into),
                ..run
            };
            let run = match &self.ending {
                None if prompt.is_none() => run,
                None | Some(Ending::GoesOn) => with_outcome(run, None, None, output),
                Some(Ending::Completed) => {
                    with_outcome(run, Some(Outcome::Completed), None, output)
                }
                Some(Ending::Interrupted) => {
                    with_outcome(run, Some(Outcome::Interrupted), None, output)
                }
                Some(Ending::Failed(error)) => {
                    with_outcome(run, Some(Outcome::Failed), Some(error), output)
                }
            };
            output.add_run(run);
        }
        if self.parts.0.is_empty() {
            return;
        }
        let is_weak = self.id.as_deref().is_some_and(|id| !is_strong(id));
        let role = Some(output.intern(self.role));
        let mut first = output.stamp.message(self.id, role, None);
        first.identity = self.identity.or(is_weak.then_some(output.stamp.doc_id));
        first.claim = self.claim;
        self.parts.emit(first, output);
    }
}

/// Gives the run a name of the user's or the agent's own, which beats any prompt. The latest wins.
pub(crate) fn add_title(title: Json, output: &mut Output) {
    let title = remembered_prompt(title.text_prefix(TITLE_BYTES), output);
    if let Some(title) = &title
        && let Some(mut run) = output.stamp.run(Some(&clip(title, TITLE_BYTES)))
    {
        run.title_rank = -output
            .stamp
            .created_at
            .map_or(output.stamp.position, |time| time.0);
        output.add_run(run);
    }
    output.describe(title, None);
}

/// Adds a request for a tool. `line` names its record as it did for [`WeakCalls::follow`].
pub(crate) fn add_request(
    id: Json,
    name: Json,
    arguments: Json,
    line: Id,
    claim: Claim,
    output: &mut Output,
) {
    let (Some(id), Some(name)) = (id.name(), output.name(name)) else {
        return;
    };
    let identity = WeakCalls::identity(&id, line);
    let call = ToolCall {
        claim,
        ..output.stamp.tool_call(id, identity, Some(name))
    };
    output.add_tool_call(call, arguments, Json::default());
}

/// What a tool has returned.
pub(crate) struct Returned<'a> {
    pub(crate) id: &'a str,
    pub(crate) result: Json<'a>,
    pub(crate) is_error: Option<bool>,
    pub(crate) exit_code: Option<i64>,
}

impl Returned<'_> {
    /// A result with a weak id is left out unless `answers` says whose it is.
    pub(crate) fn add_to(self, answers: &Answers, output: &mut Output) {
        let answered = answers.iter().find(|(weak, _)| **weak == *self.id);
        let identity = answered.map(|(_, identity)| *identity);
        if identity.is_some() || is_strong(self.id) {
            let result = ToolCall {
                exit_code: self.exit_code,
                ..output.stamp.tool_result(self.id, identity, self.is_error)
            };
            output.add_tool_call(result, Json::default(), self.result);
        }
    }
}

/// The number that follows the last `words` in `text`, as in `Exit Code: 2`.
pub(crate) fn exit_code_after(words: &str, text: Json) -> Option<i64> {
    let (_, rest) = text.raw().rsplit_once(words)?;
    let digits = rest.find(|letter: char| !letter.is_ascii_digit() && letter != '-');
    rest[..digits.unwrap_or(rest.len())].parse().ok()
}
