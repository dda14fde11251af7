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
    /// Pointer to the output count.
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
    /// The output count leaves reasoning out, as Gemini's does.
    pub output_excludes_reasoning: bool,
    /// Pointer to the role of a message.
    pub role: Option<String>,
    /// Pointer to the text of a message. A record that has one is a row of `messages`.
    pub text: Option<String>,
    /// Pointer to the name of a tool. A record that has one is a row of `tool_calls`.
    pub tool: Option<String>,
    /// Pointer to the id of that tool call. Records that share one in a run are one row.
    pub tool_call_id: Option<String>,
    /// Pointer to the tool's arguments.
    pub tool_arguments: Option<String>,
    /// Pointer to the tool's result.
    pub tool_result: Option<String>,
    /// Pointer to the status of the tool call, or else of the call and the run.
    pub status: Option<String>,
    /// Pointer to what went wrong.
    pub error: Option<String>,
    /// Pointer to how long the tool call or call took, in milliseconds.
    pub duration_ms: Option<String>,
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
        let names = [
            &self.key,
            &self.time,
            &self.run_id,
            &self.call_id,
            &self.model,
            &self.provider,
            &self.role,
            &self.tool,
            &self.tool_call_id,
            &self.status,
        ];
        let figures = [
            &self.input_tokens,
            &self.output_tokens,
            &self.cache_read_tokens,
            &self.cache_write_tokens,
            &self.reasoning_tokens,
            &self.cost_usd,
            &self.duration_ms,
        ];
        names
            .into_iter()
            .chain(figures)
            .flatten()
            .chain(self.text_pointers())
    }

    /// Those of the pointers that lead to text, which `prune` removes.
    pub fn text_pointers(&self) -> impl Iterator<Item = &String> {
        [
            &self.title,
            &self.summary,
            &self.text,
            &self.tool_arguments,
            &self.tool_result,
            &self.error,
        ]
        .into_iter()
        .flatten()
    }
}
