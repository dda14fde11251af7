//! The details of LangChain's `usage_metadata`, which LangSmith's runs and several kinds of spans pass on.

use runlake_json::json::Json;

use super::tokens::{Counts, Tokens, other_counts, sum};
use crate::text::Text;

/// On these tiers of OpenAI, a detail's name begins with the tier's.
pub(crate) const TIERS: [&str; 3] = ["priority", "flex", "ultrafast"];

/// The objects that may have the details of the input and of the output. The first that has one holds.
#[derive(Clone, Copy)]
pub(crate) struct Details<'a> {
    pub(crate) inputs: [Json<'a>; 2],
    pub(crate) outputs: [Json<'a>; 2],
}

impl<'a> Details<'a> {
    pub(crate) fn of_usage(usage: Json<'a>) -> Self {
        Self {
            inputs: [Json::default(), usage.get("input_token_details")],
            outputs: [Json::default(), usage.get("output_token_details")],
        }
    }

    /// OpenAI's realtime responses have objects of the same names, with other names inside.
    pub(crate) fn exist(&self) -> bool {
        let is_realtime = |details: &Json| {
            details
                .first_of(&["cached_tokens", "text_tokens", "audio_tokens"])
                .exists()
        };
        let mut all = self.inputs.iter().chain(&self.outputs);
        all.clone().any(|details| details.is_object()) && !all.any(is_realtime)
    }

    pub(crate) fn tier(&self) -> Option<&'static str> {
        TIERS.into_iter().find(|tier| {
            self.inputs
                .iter()
                .any(|details| details.get(tier).is_some())
        })
    }

    fn find(&self, side: [Json<'a>; 2], name: &str) -> Json<'a> {
        let on_tier = format!("{}_{name}", self.tier().unwrap_or_default());
        let [first, second] = side.map(|details| details.first_of(&[&on_tier, name]));
        first.or(second)
    }

    pub(crate) fn tokens(&self, input: Json<'a>, output: Json<'a>) -> Tokens {
        let of_input = |name| self.find(self.inputs, name);
        let counts = Counts {
            input,
            output,
            cache_read: of_input("cache_read"),
            cache_write: of_input("cache_creation").or(of_input("cache_write")),
            cache_write_1h: of_input("ephemeral_1h_input_tokens")
                .or(of_input("ephemeral_1hr_input_tokens")),
            reasoning: self.find(self.outputs, "reasoning"),
        };
        let mut tokens = counts.read();
        // Newer clients name the writes only by their lifetimes, and set the plain count to 0.
        let by_lifetime = sum(
            of_input("ephemeral_5m_input_tokens").count(),
            tokens.cache_write_1h,
        );
        tokens.cache_write = tokens.cache_write.max(by_lifetime);
        // LangSmith's wrapper for Gemini parts the reads where the long context begins.
        tokens.cache_read = sum(tokens.cache_read, of_input("cache_read_over_200k").count());
        tokens
    }

    /// The value of `other_counts`.
    pub(crate) fn media(&self) -> Option<Text> {
        other_counts([
            (
                "input_audio_tokens",
                self.find(self.inputs, "audio").count(),
            ),
            (
                "input_image_tokens",
                self.find(self.inputs, "image").count(),
            ),
            (
                "input_video_tokens",
                self.find(self.inputs, "video").count(),
            ),
            (
                "output_audio_tokens",
                self.find(self.outputs, "audio").count(),
            ),
            (
                "output_image_tokens",
                self.find(self.outputs, "image").count(),
            ),
        ])
    }
}
