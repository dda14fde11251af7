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
    // Pydantic AI and LangChain write `openai:gpt-4o`.
    if let Some((host, named)) = model.split_once(':').filter(|(host, _)| *host != "ft") {
        add(Some(host), named, is_assumed);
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

const UNCLAIMED: [(&str, &str); 9] = [
    ("sonar", "perplexity"),
    ("text-embedding-", "openai"),
    ("text-embedding-", "google"),
    ("codex-", "openai"),
    ("ft:", "openai"),
    ("chatgpt-", "openai"),
    ("computer-use", "openai"),
    ("davinci-", "openai"),
    ("babbage-", "openai"),
];

/// Words after a model's name that leave its rates as they are: its stage, how hard it thinks, or how it is served.
#[rustfmt::skip]
const HARMLESS_WORDS: [&str; 23] = [
    "latest", "preview", "exp", "experimental", "beta", "stable", "thinking", "think", "reasoning", "non", "minimal",
    "low", "medium", "high", "xhigh", "instruct", "it", "chat", "maas", "hf", "default", "customtools", "free",
];

/// `name` with other words in place of those that follow the listed model `id` and may name another model. `None` if it
/// has no such word.
pub(super) fn with_unknown_words_replaced(name: &str, id: &str) -> Option<String> {
    // A tuned model has its owner's words at the end.
    if name.starts_with("ft:") || name.contains(".ft-") {
        return None;
    }
    let is_separator = |character: char| !character.is_ascii_alphanumeric();
    let known = Vec::from_iter(id.split(is_separator).map(str::to_lowercase));
    let pieces = Vec::from_iter(name.split_inclusive(is_separator));
    let word = |place: usize| pieces[place].trim_end_matches(is_separator);
    let last_known =
        (0..pieces.len()).rfind(|place| known.iter().any(|known| known == word(*place)))?;
    let mut decoy = pieces[..=last_known].concat();
    for (place, piece) in pieces.iter().enumerate().skip(last_known + 1) {
        let word = word(place);
        // Dates, versions such as `v1:0` and lengths of context are harmless. A digit straight after the name is a later model's.
        let digits = word.trim_start_matches('v').trim_end_matches('k');
        let is_number = word == "1m" || digits.parse::<u64>().is_ok();
        let is_later_model = place == last_known + 1
            && word.len() == 1
            && word != "0"
            && is_number
            && !decoy.ends_with(':');
        decoy += &match word {
            _ if is_later_model => piece.replace(word, "97"),
            _ if word.is_empty() || is_number || HARMLESS_WORDS.contains(&word) => {
                piece.to_string()
            }
            _ => piece.replace(word, "unheard"),
        };
    }
    (decoy != name).then_some(decoy)
}

/// Anthropic's name for a Claude model that the data lists on Bedrock as `id`.
pub(super) fn claude_on_bedrock(id: &str) -> Option<&str> {
    let name = &id[id.find("anthropic.claude")? + "anthropic.".len()..];
    Some(name.split("-v1").next().unwrap_or(name))
}

/// The region in a model's full name on Vertex, as in `projects/p/locations/europe-west1/publishers/...`.
pub(super) fn vertex_location(model: &str) -> Option<&str> {
    let (location, _) = model
        .strip_prefix("projects/")?
        .split_once("/locations/")?
        .1
        .split_once('/')?;
    (location != "global").then_some(location)
}
