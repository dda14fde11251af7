//! The changes that would have saved most.

use runlake_formats::text::grouped;

use super::cause::Cause;
use super::savings::{LONG_CONTEXT, LONG_RESULT};
use super::tally::Tally;
use crate::wording::printable;

/// The one or two changes that would have saved most, each with its saving.
pub(super) fn best_changes(tally: &Tally) -> Vec<(f64, String)> {
    let (savings, shares) = (&tally.savings, &tally.shares);
    // An hour's cache is a setting, and doing without pauses is not.
    let of_pauses = if savings.hour_cache >= savings.no_pauses / 2.0 {
        (
            savings.hour_cache,
            "writing the cache for an hour, to outlast pauses, net of its dearer writes".into(),
        )
    } else {
        (
            savings.no_pauses,
            "going on before the cache expires, or in a new session once it has".into(),
        )
    };
    let mut changes = vec![
        of_pauses,
        (
            savings.caching - savings.first_writes,
            "caching the input that was sent again in full".into(),
        ),
        (
            savings.no_rewrites,
            "keeping the model and the start of the input the same, so that the cache holds".into(),
        ),
        (
            savings.short_contexts,
            format!(
                "compacting, or starting a new session, at {} tokens",
                grouped(LONG_CONTEXT)
            ),
        ),
        (
            savings.no_repeats,
            "not repeating tool calls that gave the same result".into(),
        ),
        (
            shares[Cause::Prompt] / 2.0,
            "a starting prompt of half the size, such as with fewer tools".into(),
        ),
        (
            shares[Cause::Reasoning] / 2.0,
            "half as much reasoning".into(),
        ),
        (
            shares[Cause::SubAgents] / 2.0,
            "running the sub-agents on a model of half the price".into(),
        ),
    ];
    for (name, tool) in &tally.tools {
        let change = format!(
            "cutting each result of {} to {} tokens",
            printable(name),
            grouped(LONG_RESULT)
        );
        changes.push((tool.beyond_limit, change));
    }
    changes.retain(|(saved, _)| *saved > tally.cost as f64 / 100.0);
    changes.sort_by(|a, b| b.0.total_cmp(&a.0));
    changes.truncate(2);
    changes
}
