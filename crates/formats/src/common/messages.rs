//! Records that are one message of a chat, and what they say of their run.

use std::borrow::Cow;

use crate::id::is_strong;
use crate::reader::Output;
use crate::reader::excerpt::{CHAT_SUMMARY_BYTES, CHAT_TITLE_BYTES};
use crate::rows::Message;
use crate::text::{PRUNED, clip, clipped};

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

/// Emits the record as a message and describes it so.
pub(crate) fn add_chat_message(
    id: Option<Cow<str>>,
    role: &str,
    content: Option<String>,
    output: &mut Output,
) {
    describe_chat(role, content.as_deref(), output);
    if !output.wants_rows() {
        return;
    }
    let role = Some(output.intern(role));
    let identity = id
        .as_deref()
        .filter(|id| !is_strong(id))
        .map(|_| output.stamp.doc_id);
    output.add_message(Message {
        identity,
        ..output.stamp.message(id, role, content)
    });
}

/// Says that the run was under way at this record's time, and offers a title for it. The earliest title wins.
pub(crate) fn add_run_activity(title: Option<&str>, output: &mut Output) {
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
