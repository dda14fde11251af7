//! The columns that have one of a few words, which mean the same in every format.

use serde::{Deserialize, Serialize};

macro_rules! words {
    ($($(#[doc = $about:literal])* $name:ident { $($variant:ident = $word:literal,)* })*) => {$(
        $(#[doc = $about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    )*};
}

words! {
    /// What a message is.
    Kind {
        Prompt = "prompt",
        Harness = "harness",
        System = "system",
        Reply = "reply",
        Thinking = "thinking",
        ToolCall = "tool_call",
        ToolResult = "tool_result",
    }

    /// How a run ended.
    Outcome {
        Completed = "completed",
        Failed = "failed",
        Interrupted = "interrupted",
    }
}

impl Kind {
    /// That of plain text from `role`. A role of the producer's own is mostly the name of an agent.
    pub(crate) fn from_role(role: &str) -> Self {
        match role {
            "user" | "human" => Self::Prompt,
            "system" | "developer" => Self::System,
            "tool" | "function" => Self::ToolResult,
            _ => Self::Reply,
        }
    }

    pub(crate) fn is_from_model(self) -> bool {
        matches!(self, Self::Reply | Self::Thinking | Self::ToolCall)
    }
}

impl Outcome {
    /// What a producer's word for a status means.
    pub(crate) fn from_status(status: &str) -> Option<Self> {
        let status = status.to_lowercase();
        let starts_like = |starts: &[&str]| starts.iter().any(|start| status.starts_with(start));
        let http_status = status.parse::<u16>().ok();
        if starts_like(&["err", "fail", "false", "timeout", "timed", "exception"])
            || http_status >= Some(400)
        {
            Some(Self::Failed)
        } else if starts_like(&["interrupt", "cancel", "abort", "halt"])
            || status.ends_with("paused")
        {
            Some(Self::Interrupted)
        } else if starts_like(&["ok", "complete", "succe", "done", "finish", "true"])
            || http_status >= Some(200)
        {
            Some(Self::Completed)
        } else {
            None
        }
    }
}
