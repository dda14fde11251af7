//! How much of a record its title, summary and messages show.

use runlake_json::json::Json;

use crate::text::clip;

/// How much of a tool's arguments or result a message shows.
pub(crate) const PREVIEW_BYTES: usize = 200;
/// A chat message has no title or summary of its own, and a short start of it does for each.
pub(crate) const CHAT_TITLE_BYTES: usize = 56;
pub(crate) const CHAT_SUMMARY_BYTES: usize = 160;

/// The start of a tool's arguments or result.
pub(crate) fn preview(value: Json) -> Option<String> {
    Some(clip(&value.text_prefix(PREVIEW_BYTES)?, PREVIEW_BYTES).into())
}

pub(crate) fn result_preview(result: Json) -> Option<String> {
    Some(clip(&result_text(result, PREVIEW_BYTES)?, PREVIEW_BYTES).into())
}

/// A tool call as a message shows it.
pub(crate) fn invocation(name: Json, arguments: Json) -> String {
    [
        &name.name().unwrap_or_default(),
        "(",
        &preview(arguments).unwrap_or_default(),
        ")",
    ]
    .concat()
}

/// The pieces of one message, a line apart.
pub(crate) fn joined<S: Into<String> + AsRef<str>>(
    mut pieces: impl Iterator<Item = S>,
) -> Option<String> {
    let first: String = pieces.next()?.into();
    Some(pieces.fold(first, |text, piece| text + "\n" + piece.as_ref()))
}

/// The text of a tool's result, which may be a list of blocks, until more than `limit` bytes are known.
pub(crate) fn result_text(result: Json, limit: usize) -> Option<String> {
    // OpenTelemetry's parts have their text as `content`.
    fn words(block: Json<'_>) -> Json<'_> {
        let content = block.get("type").is("text").then(|| block.get("content"));
        block.get("text").or(content.unwrap_or_default())
    }
    // A picture is no text, and its base64 would outweigh all that is.
    let is_media = |block: &Json| {
        ["image", "input_image", "document", "audio"]
            .iter()
            .any(|kind| block.get("type").is(kind))
    };
    if words(result.first()).is_string() || is_media(&result.first()) {
        let blocks = result.items().filter(|block| !is_media(block));
        let texts = blocks.filter_map(|block| words(block).or(block).text_prefix(limit));
        return Some(joined(texts).unwrap_or_default());
    }
    Some(result.text_prefix(limit)?.into())
}
