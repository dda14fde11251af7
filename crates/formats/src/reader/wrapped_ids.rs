//! The id of a call where a gateway has put it inside something else.

use base64::Engine;

/// The provider's id, out of the one that LiteLLM gives a response of the Responses API.
pub(crate) fn inside_litellm_id(id: &str) -> Option<String> {
    let packed = id
        .strip_prefix("resp_")
        .filter(|packed| packed.starts_with("bGl0ZWxsbT"))?;
    let bytes = base64::prelude::BASE64_STANDARD_NO_PAD
        .decode(packed.trim_end_matches('='))
        .ok()?;
    Some(
        String::from_utf8(bytes)
            .ok()?
            .split_once("response_id:")?
            .1
            .into(),
    )
}

/// If `source` is a file that Bedrock put a large body in, the id of its request. Such a body is never a call by itself.
pub(crate) fn request_of_body(source: &str) -> Option<&str> {
    let stem = source
        .strip_suffix(".gz")
        .unwrap_or(source)
        .strip_suffix(".json")?;
    let stem = stem
        .strip_suffix("_output")
        .or(stem.strip_suffix("_input"))?;
    let mut steps = stem.rsplit(['/', '\\']);
    let id = steps
        .next()
        .filter(|id| id.len() == 36 && id.matches('-').count() == 4)?;
    (steps.next() == Some("data")).then_some(id)
}
