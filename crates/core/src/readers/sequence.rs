//! Records that belong together although they name no run: the events of a streamed response, or of a Griptape run.

use runlake_json::json::Json;

use super::{anthropic, bedrock, griptape};
use crate::id::Id;
use crate::schema::Document;

/// How a record shows which sequence of its log it is part of.
#[derive(Clone, Copy)]
pub(crate) enum InSequence {
    Named(Id),
    /// It begins one, which has no name.
    First,
    /// It is part of the last one that began.
    Later,
}

pub(crate) fn in_sequence(record: Json, document: &Document) -> Option<InSequence> {
    if let Some(start) = griptape::start_of_run(record, document) {
        return Some(InSequence::Named(Id::of(start)));
    }
    let kind = record.get("type").str().unwrap_or_default();
    if ["message_start", "response.created"].contains(&&*kind)
        || record.get("messageStart").exists()
    {
        return Some(InSequence::First);
    }
    let is_event = anthropic::STREAM_EVENTS.contains(&&*kind)
        || kind.starts_with("response.")
        || (&*document.format == "bedrock" && bedrock::is_stream_event(record));
    if is_event {
        return Some(InSequence::Later);
    }
    // The chunks of OpenAI and Gemini. A server that counts its ids from 1 each day has another time.
    let id = match &*document.format {
        "openai" => record.get("id"),
        "gemini" => record.first_of(&["responseId", "response_id"]),
        _ => return None,
    };
    Some(InSequence::Named(
        Id::of(&*id.name()?).and(record.get("created").raw()),
    ))
}
