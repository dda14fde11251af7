//! What a store is told about its users' logs: labels, record types, prices and views.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::{Deserialize, Deserializer, Serialize};

use crate::id::Id;
use crate::{Error, Result};

/// The file, in the store's folder, that users edit.
pub(crate) const FILE: &str = "settings.toml";

/// Raised whenever a reader would derive other rows from the same documents.
const READERS_VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// Label names, each with the JSON pointer to its value.
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) types: Vec<TypeOverride>,
    pub(crate) prices: Vec<Rate>,
    pub(crate) otlp: Otlp,
    /// View names, each with its query.
    pub(crate) views: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Otlp {
    /// Instrumentation scopes whose input count leaves the cache out.
    pub(crate) input_excludes_cache: Vec<String>,
}

/// A user's own price, in dollars per million tokens.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rate {
    /// A model's name, or the start of one followed by `*`.
    pub(crate) model: String,
    pub(crate) provider: Option<String>,
    /// The first UTC day on which it holds.
    #[serde(default, deserialize_with = "date")]
    pub(crate) from: Option<NaiveDate>,
    /// The first UTC day on which it no longer holds.
    #[serde(default, deserialize_with = "date")]
    pub(crate) until: Option<NaiveDate>,
    pub(crate) input: f64,
    pub(crate) output: f64,
    pub(crate) cache_read: Option<f64>,
    pub(crate) cache_write: Option<f64>,
    pub(crate) cache_write_1h: Option<f64>,
    /// What a batch call's cost is multiplied by.
    pub(crate) batch_factor: Option<f64>,
}

/// A date as TOML's own type or as a string.
fn date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NaiveDate>, D::Error> {
    let text = Option::<toml::Value>::deserialize(deserializer)?
        .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    let parse = |text: String| {
        text.parse().map_err(|_| serde::de::Error::custom(format!("`{text}` is not a date like 2026-07-01")))
    };
    text.map(parse).transpose()
}

/// A record type of your own: either like one that runlake knows, or described by JSON pointers.
///
/// A record is of the type if its `type`, `record_type`, `message_type` or `object` is `name`, or,
/// when `when` is set, if every pointer there leads to the given text.
///
/// ```
/// use runlake::{DocumentStore, IngestOptions, TypeOverride};
///
/// # #[tokio::main] async fn main() -> runlake::Result<()> {
/// let store = DocumentStore::temporary()?;
/// store.register_type(TypeOverride::like("BilledEvent", "FinishPromptEvent"))?;
/// let mut call = TypeOverride::new("llm_call");
/// call.model = Some("/llm/name".into());
/// call.input_tokens = Some("/llm/in".into());
/// store.register_type(call)?;
///
/// let log = r#"{"type": "llm_call", "llm": {"name": "gpt-4o", "in": 12}}"#;
/// store.ingest_reader("calls", log.as_bytes(), &IngestOptions::default())?;
/// assert_eq!(store.query("SELECT * FROM usage WHERE input_tokens = 12").await?.num_rows(), 1);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TypeOverride {
    /// The type's name, which becomes `record_type`.
    pub name: String,
    /// Pointers, each with the text it must lead to, or `*` for any value.
    pub when: BTreeMap<String, String>,
    /// The known type to read it as, such as `Agent` or `FinishPromptEvent`. Excludes the pointers below.
    pub like: Option<String>,
    /// Pointer to the key.
    pub key: Option<String>,
    /// Pointer to the title.
    pub title: Option<String>,
    /// Pointer to the summary.
    pub summary: Option<String>,
    /// Pointer to the time.
    pub time: Option<String>,
    /// Pointer to the id of the run.
    pub run_id: Option<String>,
    /// Pointer to the id of the call. Records that share one are counted once.
    pub call_id: Option<String>,
    /// Pointer to the model's name.
    pub model: Option<String>,
    /// Pointer to the provider's name.
    pub provider: Option<String>,
    /// Pointer to the input count.
    pub input_tokens: Option<String>,
    /// Pointer to the output count, reasoning included.
    pub output_tokens: Option<String>,
    /// Pointer to the count of cache reads.
    pub cache_read_tokens: Option<String>,
    /// Pointer to the count of cache writes.
    pub cache_write_tokens: Option<String>,
    /// Pointer to the count of reasoning tokens.
    pub reasoning_tokens: Option<String>,
    /// Pointer to the cost that the log reports, in dollars.
    pub cost_usd: Option<String>,
    /// The input count leaves cache reads and writes out, as Anthropic's does.
    pub input_excludes_cache: bool,
}

impl TypeOverride {
    /// A type to be described by pointers.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A type that is read as the `known` one is.
    pub fn like(name: impl Into<String>, known: impl Into<String>) -> Self {
        Self { like: Some(known.into()), ..Self::new(name) }
    }

    fn pointers(&self) -> impl Iterator<Item = &String> {
        let about = [
            &self.key,
            &self.title,
            &self.summary,
            &self.time,
            &self.run_id,
            &self.call_id,
            &self.model,
            &self.provider,
        ];
        let counts = [
            &self.input_tokens,
            &self.output_tokens,
            &self.cache_read_tokens,
            &self.cache_write_tokens,
            &self.reasoning_tokens,
        ];
        about.into_iter().chain(counts).chain([&self.cost_usd]).flatten()
    }
}

impl Settings {
    pub(crate) fn parse(bytes: &[u8], origin: &str) -> Result<Self> {
        let problem = |problem: &dyn std::fmt::Display| Error::invalid(format!("{origin}: {problem}"));
        let mut text = String::new();
        let read = crate::input::decode(Box::new(bytes)).and_then(|mut reader| reader.read_to_string(&mut text));
        read.map_err(|error| problem(&error))?;
        let settings: Self = toml::from_str(&text).map_err(|error| problem(&error))?;
        settings.check().map_err(|error| problem(&error))?;
        Ok(settings)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let of_types = self.types.iter().flat_map(|custom| custom.pointers().chain(custom.when.keys()));
        if let Some(pointer) = self.labels.values().chain(of_types).find(|pointer| !pointer.starts_with('/')) {
            return Err(Error::invalid(format!(
                "`{pointer}` is not a JSON pointer; write it like /usage/input_tokens"
            )));
        }
        for custom in &self.types {
            let problem = match &custom.like {
                _ if custom.name.is_empty() => "has no name".into(),
                Some(_) if custom.pointers().next().is_some() => "has both `like` and pointers; choose one".into(),
                Some(like) if crate::formats::with_type(like).is_none() => {
                    format!(
                        "is like `{like}`, which is not a known type{}",
                        crate::text::suggest(like, crate::formats::known_types())
                    )
                }
                _ => continue,
            };
            return Err(Error::invalid(format!("the type `{}` {problem}", custom.name)));
        }
        for rate in &self.prices {
            let figures = [
                Some(rate.input),
                Some(rate.output),
                rate.cache_read,
                rate.cache_write,
                rate.cache_write_1h,
                rate.batch_factor,
            ];
            if figures.into_iter().flatten().any(|figure| !(0.0..1e9).contains(&figure)) {
                return Err(Error::invalid(format!("a price of `{}` is negative or not a number", rate.model)));
            }
        }
        Ok(())
    }

    /// Adds what `other` says and this does not.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        fn fill<T: Clone>(ours: &mut Vec<T>, theirs: &[T], same: impl Fn(&T, &T) -> bool) {
            let missing: Vec<T> = theirs.iter().filter(|new| !ours.iter().any(|old| same(old, new))).cloned().collect();
            ours.extend(missing);
        }
        fill(&mut self.types, &other.types, |a, b| a.name == b.name);
        fill(&mut self.prices, &other.prices, |a, b| {
            (&a.model, &a.provider, a.from) == (&b.model, &b.provider, b.from)
        });
        fill(&mut self.otlp.input_excludes_cache, &other.otlp.input_excludes_cache, |a, b| a == b);
        self.labels = other.labels.clone().into_iter().chain(std::mem::take(&mut self.labels)).collect();
        self.views = other.views.clone().into_iter().chain(std::mem::take(&mut self.views)).collect();
    }

    /// Changes whenever the same documents would give other rows.
    pub(crate) fn digest(&self) -> Id {
        let deriving = (READERS_VERSION, &self.labels, &self.types, &self.prices, &self.otlp);
        Id::of(serde_json::to_vec(&deriving).unwrap_or_default())
    }
}
