//! Record types that users describe themselves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A record type of your own: either like one that runlake knows, or described by JSON pointers.
///
/// A record is of the type if its `type`, `record_type`, `message_type` or `object` is `name`, or,
/// when `when` is set, if every pointer there leads to the given text.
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
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// A type that is read as the `known` one is.
    pub fn like(name: impl Into<String>, known: impl Into<String>) -> Self {
        Self {
            like: Some(known.into()),
            ..Self::new(name)
        }
    }

    /// Every pointer that is set, apart from those of `when`.
    pub fn pointers(&self) -> impl Iterator<Item = &String> {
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
        about
            .into_iter()
            .chain(counts)
            .chain([&self.cost_usd])
            .flatten()
    }
}
