//! Claude Code transcripts. One response is several lines, and resumed sessions, side questions and
//! progress lines copy it again, so a call is keyed by its message id across all files.

use std::borrow::Cow;

use super::anthropic::{content_text, read_calls};
use super::output::{CHAT_SUMMARY_BYTES, TITLE_BYTES};
use super::{Format, Head, Output, Trail};
use crate::id::Id;
use crate::schema::{Message, Money, ToolCall};
use crate::text::{Text, clip};
use runlake_models::json::Json;

/// Lines of these types need not name a session.
const BOOKKEEPING: [&str; 2] = ["file-history-snapshot", "queue-operation"];

pub(super) struct ClaudeCode;

fn session(record: Json<'_>) -> Option<Cow<'_, str>> {
    record.first_of(&["sessionId", "session_id"]).name()
}

/// The last folder of a working directory, on any system.
pub(super) fn project(cwd: Json<'_>) -> Option<Cow<'_, str>> {
    fn last(path: &str) -> Option<&str> {
        path.rsplit(['/', '\\']).find(|step| !step.is_empty())
    }
    match cwd.str()? {
        Cow::Borrowed(path) => last(path).map(Cow::from),
        Cow::Owned(path) => last(&path).map(|name| name.to_owned().into()),
    }
}

impl Format for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude_code"
    }

    fn types(&self) -> (&'static str, &'static [&'static str]) {
        ("type", &["assistant", "user"])
    }

    fn recognises(&self, record: Json) -> bool {
        let has = |field| record.get(field).exists();
        let kind = record.get("type");
        let message = record.get("message");
        // Short lines of an open set of types hold a session's title, mode and the like.
        let session_note = || record.entries().count() <= 4 && !has("timestamp");
        kind.is_string()
            && (has("parentUuid")
                || has("leafUuid")
                || (has("sessionId")
                    && (has("uuid") || message.get("role").exists() || session_note()))
                || (has("session_id") && has("uuid"))
                || (kind.is("assistant") && message.get("usage").is_object())
                || BOOKKEEPING.iter().any(|name| kind.is(name)))
    }

    fn id<'a>(&self, record: Json<'a>) -> Option<Cow<'a, str>> {
        record.get("uuid").name()
    }

    fn concerns_calls(&self, record: Json) -> bool {
        !record.get("type").is("user")
    }

    /// A line that names no session belongs to the one before it, or else to the one its file is named after.
    fn follow(&self, record: Json, _doc_id: Id, trail: &mut Trail) -> Option<Text> {
        let named = session(record);
        let last = trail.with(|last: &mut Option<Text>| {
            if named.is_some() && last.as_deref() != named.as_deref() {
                *last = named.as_deref().map(Text::from);
            }
            named.is_none().then(|| last.clone())
        });
        Some(last?.unwrap_or_else(|| trail.file_name.clone()))
    }

    fn read<'a>(&self, record: Json<'a>, output: &mut Output<'a, '_>) {
        let kind = record.get("type");
        let nested = kind
            .is("progress")
            .then(|| record.get("data"))
            .filter(|data| data.get("message").is_object());
        let line = nested.map_or(record, |data| data.get("message"));
        let message = line.get("message");
        let is_assistant = line.get("type").is("assistant");
        let session = session(record);
        let context = output.arrival.context.clone();
        let agent = nested.unwrap_or(record).get("agentId").name();
        output.head(Head {
            key: session.clone().or(context.as_deref().map(Cow::from)),
            run_id: agent.or(session.clone()),
            record_type: kind.str(),
            created_at: line.get("timestamp").or(record.get("timestamp")).time(),
            labels: [
                project(record.get("cwd")).map(|name| ("project", name)),
                None,
            ],
        });
        // The session's own line has the best claim, then a sub-agent's, then a progress line's copy.
        let rank = if nested.is_some() {
            2
        } else {
            i64::from(record.get("isSidechain").bool() == Some(true))
        };
        let usage = message.get("usage");
        if is_assistant && usage.is_object() {
            let id = call_id(line, session.as_deref().unwrap_or_default())
                .unwrap_or_else(|| output.stamp.doc_id.to_string());
            let reported = line.get("costUSD").number().and_then(Money::from_usd);
            read_calls(
                id,
                message.get("model"),
                &[usage],
                output,
                |call, is_main| {
                    call.credit_rank = call.credit_rank.max(rank);
                    call.reported_cost_usd = reported.filter(|_| is_main);
                },
            );
        }
        if !output.wants_text() {
            return;
        }
        if !message.is_object() {
            let text = ["summary", "customTitle", "content"]
                .iter()
                .find_map(|field| record.get(field).text_prefix(TITLE_BYTES));
            output.run(None);
            return output.describe_chat(
                &clip(&kind.str().unwrap_or_default(), CHAT_SUMMARY_BYTES),
                text.as_deref(),
            );
        }

        let mut role = message
            .get("role")
            .or(line.get("type"))
            .name()
            .unwrap_or_default();
        for block in message.get("content").items() {
            if let Some(id) = block.get("tool_use_id").name() {
                let is_error = block.get("is_error").bool().unwrap_or(false);
                output
                    .rows
                    .tool_calls
                    .add(output.stamp.tool_result(id, None, Some(is_error)));
                role = if is_assistant { role } else { "tool".into() };
            } else if let Some((id, name)) =
                block.get("id").name().zip(output.name(block.get("name")))
            {
                output.rows.tool_calls.add(ToolCall {
                    rank,
                    ..output.stamp.tool_call(id, Some(name))
                });
            }
        }
        let text = content_text(message.get("content"));
        let is_prompt = role == "user" && line.get("isMeta").bool() != Some(true);
        output.run(text.as_deref().filter(|text| {
            is_prompt && !text.starts_with("<command-") && !text.starts_with("<local-command-")
        }));
        output.describe_chat(&role, text.as_deref());
        let role = Some(output.share(&role));
        output.rows.messages.add(Message {
            rank,
            ..output.stamp.message(line.get("uuid").name(), role, text)
        });
    }
}

fn call_id(line: Json, session: &str) -> Option<String> {
    let message = line.get("message");
    let Some(id) = message.get("id").name() else {
        return line.get("uuid").name().map(Cow::into_owned);
    };
    if id.len() >= 20 || line.get("requestId").name().is_some() {
        return Some(id.into_owned());
    }
    // A relay's constant. The input counts stay while one response streams, and move between calls.
    let inputs = [
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
    ];
    let [input, read, write] =
        inputs.map(|count| message.get("usage").get(count).count().unwrap_or(0));
    Some(format!("{session}:{id}:{input}:{read}:{write}"))
}
