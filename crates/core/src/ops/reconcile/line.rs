//! One line of a bill.

use chrono::NaiveDate;

/// What an amount may be off by if it was rounded, in billionths of a dollar.
pub(super) const HALF_A_CENT: i128 = 5_000_000;

/// In the order of the parts of a call's cost.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TokenKind {
    Input,
    CacheRead,
    CacheWrite,
    Output,
}

impl TokenKind {
    pub(super) fn named_in(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
        if has(&["output"]) {
            Some(Self::Output)
        } else if has(&["write", "creation"]) {
            Some(Self::CacheWrite)
        } else if has(&["cache"]) && !has(&["uncached", "no_cache"]) {
            Some(Self::CacheRead)
        } else {
            has(&["input"]).then_some(Self::Input)
        }
    }
}

#[derive(PartialEq)]
pub(super) struct Line {
    pub(super) day: NaiveDate,
    /// As the bill spells it.
    pub(super) model: Option<String>,
    /// The cloud that served it, if the line names one.
    pub(super) host: Option<&'static str>,
    /// What it is for, if not for tokens.
    pub(super) charge: Option<String>,
    pub(super) kind: Option<TokenKind>,
    /// In billionths of a dollar. A usage report has none.
    pub(super) amount: Option<i128>,
    pub(super) list_amount: Option<i128>,
    /// Of each kind.
    pub(super) tokens: Option<[f64; 4]>,
}
