//! What a dataset is to hold.

use runlake_store::{Error, Result};

use crate::Progress;

/// The API whose requests a conversation is shaped like.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// Chat Completions.
    #[default]
    OpenAi,
    /// Messages.
    Anthropic,
}

impl std::str::FromStr for Api {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_lowercase() {
            "openai" => Ok(Self::OpenAi),
            "anthropic" => Ok(Self::Anthropic),
            _ => Err(Error::invalid("the shape must be `openai` or `anthropic`")),
        }
    }
}

/// Which runs become conversations, and what those hold.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct DatasetOptions {
    /// Whose shape they have.
    pub api: Api,
    /// Only the runs for which this SQL condition on the table `runs` holds.
    pub condition: Option<String>,
    /// Keep what the model thought.
    pub thinking: bool,
    /// Keep what an agent's tooling put in the user's place, such as reminders.
    pub harness: bool,
    /// Is told the rows read.
    pub progress: Progress,
}

impl DatasetOptions {
    crate::builders! {
        with_api: api = Api,
        with_condition: condition = Some(impl Into<String>),
        with_thinking: thinking = bool,
        with_harness: harness = bool,
        with_progress: progress = Progress,
    }
}
