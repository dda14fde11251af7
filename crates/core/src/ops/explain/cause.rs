//! The causes of cost.

use std::ops::{Index, IndexMut};

/// What some dollars bought.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Prompt,
    History,
    ToolResults,
    CacheExpired,
    CacheRewritten,
    Uncached,
    Output,
    Reasoning,
    SubAgents,
    Searches,
    Other,
}

impl Cause {
    pub const ALL: [Self; 11] = [
        Self::Prompt,
        Self::History,
        Self::ToolResults,
        Self::CacheExpired,
        Self::CacheRewritten,
        Self::Uncached,
        Self::Output,
        Self::Reasoning,
        Self::SubAgents,
        Self::Searches,
        Self::Other,
    ];

    /// Its name for programs, and its words for people.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Prompt => ("prompt", "starting prompt"),
            Self::History => ("history", "history"),
            Self::ToolResults => ("tool_results", "tool results"),
            Self::CacheExpired => ("cache_expired", "cache expired"),
            Self::CacheRewritten => ("cache_rewritten", "cache invalidated"),
            Self::Uncached => ("uncached_input", "uncached input"),
            Self::Output => ("output", "output"),
            Self::Reasoning => ("reasoning", "reasoning"),
            Self::SubAgents => ("sub_agents", "sub-agents"),
            Self::Searches => ("searches", "web searches"),
            Self::Other => ("other", "other"),
        }
    }

    /// Whether its dollars rest on what a call's input is taken to hold. The others follow from the counts alone.
    pub(super) fn is_apportioned(self) -> bool {
        matches!(
            self,
            Self::Prompt
                | Self::History
                | Self::ToolResults
                | Self::CacheExpired
                | Self::CacheRewritten
        )
    }
}

/// Billionths of a dollar for each cause.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shares([f64; Cause::ALL.len()]);

impl Shares {
    pub fn add(&mut self, other: &Self) {
        for (sum, more) in self.0.iter_mut().zip(other.0) {
            *sum += more;
        }
    }
}

impl Index<Cause> for Shares {
    type Output = f64;

    fn index(&self, cause: Cause) -> &f64 {
        &self.0[cause as usize]
    }
}

impl IndexMut<Cause> for Shares {
    fn index_mut(&mut self, cause: Cause) -> &mut f64 {
        &mut self.0[cause as usize]
    }
}
