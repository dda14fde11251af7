//! What a line says of its session, and which lines can be told from their bytes to have no bearing on calls.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use runlake_json::json::Json;
use runlake_json::time::Time;

/// Transcripts spell some names one way, and the output of a headless run another.
#[inline]
pub(super) fn session(line: Json<'_>) -> Option<Cow<'_, str>> {
    line.first_of(&["sessionId", "session_id"]).name()
}

/// The sub-agent's line that a progress line holds.
#[inline]
pub(super) fn nested(line: Json<'_>) -> Option<Json<'_>> {
    let nested = line.get("data").get("message");
    (nested.is_object() && line.get("type").is("progress")).then_some(nested)
}

#[inline]
pub(super) fn time(line: Json) -> Option<Time> {
    let of_nested = nested(line).unwrap_or_default().get("timestamp");
    of_nested.or(line.get("timestamp")).time()
}

/// Whether the line is of a request that will be tried again.
#[inline]
pub(super) fn is_retry(line: Json) -> bool {
    line.get("subtype").is("api_error")
}

/// Whether the line is a reply that Claude Code made up, to show an error.
#[inline]
pub(super) fn is_error_message(line: Json) -> bool {
    line.get("isApiErrorMessage").bool() == Some(true)
}

/// How far into a line its type is looked for. Only short fields come before it.
const HEAD_BYTES: usize = 512;

const START: &[u8] = br#"{"parentUuid":"#;

static NEXT_LINE: LazyLock<Finder> = LazyLock::new(|| Finder::new(START));
static TYPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":""#));
static SESSION: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""sessionId":"#));
static USAGE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""usage""#));

/// Prompts, tools' results, progress, attachments and snapshots are irrelevant unless they hold a `usage`, as a
/// sub-agent's do.
pub(super) fn is_irrelevant(line: &[u8], earlier: Json) -> bool {
    let is_snapshot = line.starts_with(br#"{"type":"file-history-snapshot","#);
    (is_snapshot || (is_no_reply(line) && continues_session(line, earlier)))
        && USAGE.find(line).is_none()
        // A line may have been torn before its `usage`, and the next one written straight after it.
        && NEXT_LINE.find(line.get(1..).unwrap_or_default()).is_none()
}

fn is_no_reply(line: &[u8]) -> bool {
    let Some(fields) = line.strip_prefix(START) else {
        return false;
    };
    let Some(at) = TYPE.find(&fields[..fields.len().min(HEAD_BYTES)]) else {
        return false;
    };
    let (before, kind) = (&fields[..at], &fields[at + TYPE.needle().len()..]);
    // After a brace, the type is that of something inside the line.
    match memchr::memchr(b'{', before) {
        None => kind.starts_with(br#"user""#) || kind.starts_with(br#"progress""#),
        Some(brace) => {
            &before[brace..] == b"{"
                && before.ends_with(br#""attachment":{"#)
                && !kind.starts_with(b"model_call")
        }
    }
}

/// The first folder of a session gives its project, so its lines are parsed until one has named a folder.
fn continues_session(line: &[u8], earlier: Json) -> bool {
    let session = earlier.get("sessionId");
    // It is near the start in some versions, and near the end in others.
    let ends = [
        &line[..line.len().min(HEAD_BYTES)],
        &line[line.len().saturating_sub(HEAD_BYTES)..],
    ];
    let named = ends
        .into_iter()
        .find_map(|end| Some(&end[SESSION.find(end)? + SESSION.needle().len()..]));
    session.is_string()
        && named.is_some_and(|named| named.starts_with(session.raw().as_bytes()))
        && earlier.get("cwd").is_string()
}
