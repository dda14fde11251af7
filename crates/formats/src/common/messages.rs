//! Records that are one message of a chat, and what they say of their run.

use std::borrow::Cow;

use runlake_json::time::Time;

use crate::id::is_strong;
use crate::reader::Output;
use crate::reader::excerpt::{CHAT_SUMMARY_BYTES, CHAT_TITLE_BYTES};
use crate::rows::{Kind, Message, Outcome, Run, Stamp};
use crate::text::{PRUNED, SUMMARY_BYTES, clip, clipped};

/// Describes the record as one message of a chat.
pub(crate) fn describe_chat(speaker: &str, text: Option<&str>, output: &mut Output) {
    let text = text.map(str::trim_start).filter(|text| !text.is_empty());
    let title = text.map_or_else(
        || speaker.into(),
        |text| {
            let (start, ellipsis) = clipped(text, CHAT_TITLE_BYTES);
            [speaker, ": ", start, ellipsis].concat()
        },
    );
    output.describe(
        Some(title.into()),
        text.map(|text| clip(text, CHAT_SUMMARY_BYTES)),
    );
}

/// The parts of one message, each of which is a row.
#[derive(Default)]
pub(crate) struct Parts(pub(crate) Vec<(Kind, Option<String>)>);

impl Parts {
    pub(crate) fn one(kind: Kind, text: Option<String>) -> Self {
        Self(vec![(kind, text)])
    }

    /// Text that follows text of its own kind is joined to it. A tool's call or result is always a part of its own.
    pub(crate) fn push(&mut self, kind: Kind, text: Option<impl Into<String> + AsRef<str>>) {
        match self.0.last_mut() {
            Some((last, earlier))
                if *last == kind && ![Kind::ToolCall, Kind::ToolResult].contains(&kind) =>
            {
                match (earlier.as_mut(), text) {
                    (Some(earlier), Some(text)) => earlier.extend(["\n", text.as_ref()]),
                    (None, text) => *earlier = text.map(Into::into),
                    (Some(_), None) => {}
                }
            }
            _ => self.0.push((kind, text.map(Into::into))),
        }
    }

    /// The same, unless there is no text.
    pub(crate) fn push_text(&mut self, kind: Kind, text: Option<impl Into<String> + AsRef<str>>) {
        if text.is_some() {
            self.push(kind, text);
        }
    }

    /// Enough of the start of its texts for a summary or an error.
    pub(crate) fn gist(&self) -> Option<Cow<'_, str>> {
        let mut texts = self.0.iter().filter_map(|(_, text)| text.as_deref());
        let mut gist = Cow::from(texts.next()?);
        for text in texts {
            if gist.len() <= SUMMARY_BYTES {
                gist.to_mut()
                    .extend(["\n", &text[..text.ceil_char_boundary(SUMMARY_BYTES)]]);
            }
        }
        Some(gist)
    }

    /// Emits a row like `first` for each part. The later ones have ids such as `ID:2`.
    pub(crate) fn emit(self, first: Message, output: &mut Output) {
        let mut parts = self.0.into_iter();
        let (kind, content) = parts
            .next()
            .map_or((first.kind, None), |(kind, text)| (Some(kind), text));
        let mut later = Vec::new();
        for ((kind, content), number) in parts.zip(2_i64..) {
            later.push(Message {
                message_id: format!("{}:{number}", first.message_id),
                identity: first
                    .identity
                    .map(|identity| identity.and(number.to_le_bytes())),
                position: first
                    .position
                    .saturating_add((number - 1).min(Stamp::MESSAGES_PER_RECORD - 1)),
                kind: Some(kind),
                content,
                ..first.clone()
            });
        }
        output.add_message(Message {
            kind,
            content,
            ..first
        });
        for message in later {
            output.add_message(message);
        }
    }
}

/// Emits the record as a message, and describes it so. It is placed as if it were written at `placed_at`, if that is given.
pub(crate) fn add_chat_parts(
    id: Option<Cow<str>>,
    role: &str,
    parts: Parts,
    placed_at: Option<Time>,
    output: &mut Output,
) {
    describe_chat(role, parts.gist().as_deref(), output);
    if !output.wants_rows() {
        return;
    }
    let role = Some(output.intern(role));
    let is_weak = id.as_deref().is_some_and(|id| !is_strong(id));
    let mut first = output.stamp.message(id, role, None);
    first.identity = is_weak.then_some(output.stamp.doc_id);
    if placed_at.is_some() {
        first.position = output.stamp.position_at(placed_at);
    }
    parts.emit(first, output);
}

/// `run` as of this record, after which it has `outcome`, or else is under way. The latest record decides.
pub(crate) fn with_outcome(
    run: Run,
    outcome: Option<Outcome>,
    error: Option<&str>,
    output: &mut Output,
) -> Run {
    Run {
        status: outcome.map(|outcome| output.intern(outcome.word())),
        error: error.map(|error| clip(error, SUMMARY_BYTES).into()),
        status_rank: output.stamp.latest_first(),
        ..run
    }
}

/// Says that the run was under way at this record's time, and offers a title for it. The earliest title wins.
pub(crate) fn add_run_activity(title: Option<&str>, output: &mut Output) {
    if !output.wants_rows() {
        return;
    }
    let last = output.found.runs.last_mut();
    if last.is_some_and(|last| output.stamp.extend_run(last, title.is_some())) {
        return;
    }
    if let Some(run) = output.stamp.run(title) {
        output.add_run(run);
    }
}

/// Returns `prompt`, or a placeholder if the record had one before it was pruned.
pub(crate) fn remembered_prompt<'t>(
    prompt: Option<Cow<'t, str>>,
    output: &mut Output,
) -> Option<Cow<'t, str>> {
    let has_prompt = output.derive_from_text("has_prompt", || prompt.is_some());
    has_prompt.then(|| prompt.unwrap_or(PRUNED.into()))
}
