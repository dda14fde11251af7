//! Which lines can be told from their bytes to have no bearing on calls.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::reader::has_hint;

const START: &[u8] = br#"{"timestamp":""#;
/// How far into a line its payload starts at the latest.
const HEAD_BYTES: usize = 128;

static NEXT_LINE: LazyLock<Finder> = LazyLock::new(|| Finder::new(START));
static PAYLOAD: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#","payload":{"type":""#));

/// The items of the history are irrelevant, and so are the events that neither change a setting nor hint at a count.
pub(super) fn is_irrelevant(line: &[u8]) -> bool {
    let Some(fields) = line.strip_prefix(START) else {
        return false;
    };
    let Some(at) = PAYLOAD.find(&fields[..fields.len().min(HEAD_BYTES)]) else {
        return false;
    };
    let (head, payload) = (&fields[..at], &fields[at + PAYLOAD.needle().len()..]);
    let is_plain = if head.ends_with(br#""type":"event_msg""#) {
        !payload.starts_with(b"thread_settings_applied") && !has_hint(payload)
    } else {
        head.ends_with(br#""type":"response_item""#)
    };
    // A line may have been torn, and the next one written straight after it.
    is_plain && !head.contains(&b'{') && NEXT_LINE.find(payload).is_none()
}
