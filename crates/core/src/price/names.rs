//! From a model's name, as a record spells it, to the names that the price data may have it under.

/// What the name of a model on Bedrock starts with.
const BEDROCK_MAKERS: [&str; 8] = [
    "anthropic",
    "amazon",
    "meta",
    "mistral",
    "cohere",
    "deepseek",
    "openai",
    "qwen",
];
/// Providers, and gateways' prefixes, that stand for the user's own machines.
const LOCAL_HOSTS: [&str; 11] = [
    "ollama",
    "ollama_chat",
    "llamacpp",
    "llama.cpp",
    "llamafile",
    "lmstudio",
    "lm_studio",
    "vllm",
    "hosted_vllm",
    "oss",
    "local",
];
/// Gateways' words for a provider, and the data's.
const ALIASES: [(&str, &str); 8] = [
    ("azure.ai.openai", "azure"),
    ("azure.ai.inference", "azure"),
    ("az.ai.openai", "azure"),
    ("azure_ai", "azure"),
    ("gcp.gen_ai", "google"),
    ("together_ai", "together"),
    ("fireworks_ai", "fireworks"),
    ("x_ai", "x-ai"),
];

/// A way to ask the price data for a model.
pub(super) struct Name {
    /// `None` has the data tell it from the model.
    pub(super) provider: Option<String>,
    pub(super) model: String,
    /// The record names another host.
    pub(super) is_assumed: bool,
}

/// Whether the model runs on the user's own machine, where no list price holds.
pub(super) fn is_local(provider: Option<&str>, model: &str) -> bool {
    let route = model.split_once('/').map(|(route, _)| route);
    // Ollama's tags, as in `qwen3:8b` or `llama3:latest`. Its server also answers in OpenAI's name.
    let is_size = |word: &str| {
        word.ends_with(['b', 'm'])
            && word
                .trim_start_matches('e')
                .starts_with(|first: char| first.is_ascii_digit())
    };
    let is_tag = |tag: &str| tag.split('-').any(|word| word == "latest" || is_size(word));
    let has_tag = !model.starts_with("ft:")
        && model
            .split_once(':')
            .is_some_and(|(_, tag)| !tag.contains(':') && is_tag(tag));
    provider
        .into_iter()
        .chain(route)
        .any(|host| LOCAL_HOSTS.contains(&host))
        || (has_tag && provider.is_none_or(|named| named == "openai"))
}

/// OpenRouter's mark of a model that it does not charge for.
pub(super) fn is_free(model: &str) -> bool {
    model.ends_with(":free")
}

/// The names to try, the one that follows the record most closely first.
pub(super) fn candidates(provider: Option<&str>, model: &str) -> Vec<Name> {
    // `[1m]` asks for the long context window.
    let model = model.trim().trim_end_matches("[1m]");
    // Gateways write `openrouter/openai/gpt-4o`, Google `publishers/google/models/gemini-2.5-pro`, and Bedrock an ARN.
    let (route, routed) = model.split_once('/').unwrap_or(("", model));
    let bare = model.rsplit('/').next().unwrap_or(model);
    let is_made_by =
        |maker| bare.starts_with(&format!("{maker}.")) || bare.contains(&format!(".{maker}."));
    let shown_host = if model.starts_with("arn:aws") || BEDROCK_MAKERS.into_iter().any(is_made_by) {
        Some("aws")
    } else if model.contains("publishers/") || (bare.starts_with("claude") && bare.contains('@')) {
        Some("google")
    } else {
        None
    };

    let mut names = Vec::new();
    let mut add = |host: Option<&str>, model: &str, is_assumed| {
        let host = host.map(|host| {
            ALIASES
                .iter()
                .find(|(alias, _)| *alias == host)
                .map_or(host, |(_, known)| known)
        });
        names.push(Name {
            provider: host.map(String::from),
            model: model.into(),
            is_assumed,
        });
    };
    // An SDK names the maker whichever host it calls, so the host that the model's name shows comes first.
    let is_makers_sdk =
        provider.is_none_or(|named| ["anthropic", "openai", "litellm"].contains(&named));
    if is_makers_sdk && shown_host.is_some() {
        add(shown_host, bare, false);
    }
    if is_makers_sdk && !route.is_empty() {
        add(Some(route), routed, false);
    }
    if let Some(named) = provider {
        for name in [model, routed, bare] {
            add(provider, name, false);
        }
        // Some instrumentations take the maker off the name of a model on Bedrock.
        for maker in BEDROCK_MAKERS
            .iter()
            .filter(|_| named.contains("aws") || named.contains("bedrock"))
        {
            add(provider, &format!("{maker}.{bare}"), false);
            add(provider, &format!("{maker}.{bare}-v1:0"), false);
        }
    }
    let is_assumed = provider.is_some() || route == "openrouter";
    if shown_host.is_some() {
        add(shown_host, bare, is_assumed);
    }
    if !route.is_empty() {
        add(Some(route), routed, is_assumed);
    }
    if shown_host != Some("aws") {
        add(None, bare, is_assumed);
        // The data lists these, and does not tell their maker from their name.
        for (start, maker) in UNCLAIMED {
            if bare.starts_with(start) {
                add(Some(maker), bare, is_assumed);
            }
        }
    }
    names
}

const UNCLAIMED: [(&str, &str); 8] = [
    ("text-embedding-", "openai"),
    ("text-embedding-", "google"),
    ("codex-", "openai"),
    ("ft:", "openai"),
    ("chatgpt-", "openai"),
    ("computer-use", "openai"),
    ("davinci-", "openai"),
    ("babbage-", "openai"),
];
