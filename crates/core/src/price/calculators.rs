//! The calculators of one list of providers.
//!
//! Decoding the whole list takes longer than reading most inputs does, since it compiles every pattern in it. So a
//! small directory finds the provider of a call, and each provider is decoded when it is first asked for.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use genai_prices::{Calculator, PriceRequest, Usage};
use runlake_json::json::{Json, Parsed};
use runlake_store::{Error, Result};

/// What a provider has in the directory in place of its models. No address is ever looked up.
const ANY_MODEL: &str =
    r#""api_pattern":"a","models":[{"id":"any","match":{"starts_with":""},"prices":{}}]"#;

pub(super) struct Calculators {
    /// It matches every model of every provider, and has no prices.
    directory: Calculator,
    providers: Vec<Provider>,
}

struct Provider {
    id: String,
    /// Where the list has it.
    span: Range<usize>,
    /// The providers whose models it serves too.
    fallbacks: Vec<String>,
    calculator: OnceLock<Option<Arc<Calculator>>>,
}

/// One calculator for all of `list`, which checks all of it.
pub(super) fn decode(list: &str) -> Result<Calculator> {
    Calculator::from_json(list).map_err(|error| {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
        Error::invalid(format!("{error}{}", cause.unwrap_or_default()))
    })
}

impl Calculators {
    /// `list` has passed [`decode`] before.
    pub(super) fn new(list: &str) -> Result<Self> {
        let parsed = Parsed::new(list);
        let text = |value: Json| value.str().unwrap_or_default().into_owned();
        let mut providers = Vec::new();
        let mut entries = Vec::new();
        for provider in parsed.root().items() {
            providers.push(Provider {
                id: text(provider.get("id")),
                span: provider.span(),
                fallbacks: provider
                    .get("fallback_model_providers")
                    .items()
                    .map(text)
                    .collect(),
                calculator: OnceLock::new(),
            });
            let mut entry = format!("{{{ANY_MODEL}");
            for field in ["id", "name", "provider_match", "model_match"] {
                if provider.get(field).exists() {
                    entry += &format!(r#","{field}":{}"#, provider.get(field).raw());
                }
            }
            entries.push(entry + "}");
        }
        let directory = decode(&format!("[{}]", entries.join(",")))?;
        Ok(Self {
            directory,
            providers,
        })
    }

    /// The calculator that answers for `model` at `provider` as one for the whole `list` would.
    pub(super) fn find(
        &self,
        list: &str,
        provider: Option<&str>,
        model: &str,
    ) -> Option<Arc<Calculator>> {
        let usage = Usage::new();
        let mut request = PriceRequest::new(model, &usage).with_timestamp(SystemTime::UNIX_EPOCH);
        request.provider_id = provider;
        let id = self.directory.calculate(&request).ok()?.provider_id;
        let found = self.providers.iter().find(|provider| provider.id == id)?;
        let decode_own = || {
            let is_needed =
                |other: &&Provider| other.id == id || found.fallbacks.contains(&other.id);
            let needed = self.providers.iter().filter(is_needed);
            let texts = Vec::from_iter(needed.map(|provider| &list[provider.span.clone()]));
            decode(&format!("[{}]", texts.join(","))).ok().map(Arc::new)
        };
        found.calculator.get_or_init(decode_own).clone()
    }
}
