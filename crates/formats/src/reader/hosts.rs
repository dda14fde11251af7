//! Signs of the host that served a call. Its rates hold, and not those of the model's maker.

/// How the ids of a host's responses begin.
const ID_STARTS: [(&str, &str); 3] = [
    ("gen-", "openrouter"),
    ("msg_bdrk_", "aws"),
    ("msg_vrtx_", "google"),
];
/// A part of the address of a host's API.
const ADDRESSES: [(&str, &str); 13] = [
    (".rep.googleapis.com", "google"),
    ("openrouter.ai", "openrouter"),
    ("api.groq.com", "groq"),
    ("aiplatform.googleapis.com", "google"),
    ("bedrock-runtime.", "aws"),
    (".openai.azure.com", "azure"),
    (".services.ai.azure.com", "azure"),
    ("api.together.", "together"),
    ("api.fireworks.ai", "fireworks"),
    ("api.deepseek.com", "deepseek"),
    ("api.cerebras.ai", "cerebras"),
    ("api.x.ai", "x-ai"),
    (":11434", "ollama"),
];

pub(crate) fn by_response_id(id: &str) -> Option<&'static str> {
    ID_STARTS
        .iter()
        .find(|(start, _)| id.starts_with(start))
        .map(|(_, host)| *host)
}

pub(crate) fn by_address(address: &str) -> Option<&'static str> {
    ADDRESSES
        .iter()
        .find(|(part, _)| address.contains(part))
        .map(|(_, host)| *host)
}

/// The region of an address that keeps calls in one, which Vertex and OpenAI charge more for.
pub(crate) fn region(address: &str) -> Option<&str> {
    let host = address.rsplit("://").next()?.split(['/', ':']).next()?;
    let of_continent = || {
        host.strip_prefix("aiplatform.")?
            .strip_suffix(".rep.googleapis.com")
    };
    host.strip_suffix("-aiplatform.googleapis.com")
        .or(host.strip_suffix(".api.openai.com"))
        .or_else(of_continent)
}
